#pragma once

#include <string>

#include "core/op.h"

namespace einjit {

// The op as `serialize` writes it. Ops with equal bytes mean the same.
std::string bytes_of(const Op& op);

// Appends the checksum with which a serialised graph ends.
std::string with_checksum(std::string bytes);

}  // namespace einjit
