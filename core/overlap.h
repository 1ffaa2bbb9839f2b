#pragma once

#include <span>

#include "core/layout.h"

namespace einjit {

// Whether the range of addresses of `view` meets that of any of the others.
bool may_overlap(const View& view, std::span<const View> others);

// False only if no two indices lead to the same memory.
bool may_overlap_itself(const Layout& layout);

}  // namespace einjit
