#pragma once

#include <optional>
#include <string>
#include <utility>

#include "ops/einsum/equation.h"

// What the parser and the binder both know of written labels.
namespace einjit {

inline constexpr char32_t kByteOrderMark = 0xfeff;

std::string encode_utf8(WrittenLabel code_point);

// "'i'", or "3" in the sublist form.
std::string quote_label(WrittenLabel label, bool sublist);

// The place in the output of the first label that cannot be there, and why.
std::optional<std::pair<size_t, std::string>> find_bad_output(const WrittenEquation& equation);

}  // namespace einjit
