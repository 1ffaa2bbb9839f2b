#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/layout.h"

namespace einjit {

inline constexpr int kMaxOperands = 100'000;

// A label as the user wrote it: a code point, or an integer of the sublist form.
using WrittenLabel = int64_t;
inline constexpr WrittenLabel kEllipsis = -1;

struct WrittenEquation {
  std::vector<std::vector<WrittenLabel>> operands;
  std::optional<std::vector<WrittenLabel>> output;
  bool sublist = false;  // Errors quote labels as numbers.
};

// Throws ValueError, pointing at the offending character. The text is UTF-8.
WrittenEquation parse_equation(std::string_view text);

// An equation for known ranks: ellipses expanded, the output explicit, and labels numbered from 0
// in order of appearance, the output's first.
struct Equation {
  std::vector<std::vector<int>> operands;
  std::vector<int> output;
  // Per label, what the user wrote; for an ellipsis's axis, minus its place from the right (-1 is
  // the last).
  std::vector<WrittenLabel> written;
  bool sublist = false;

  int label_count() const { return static_cast<int>(written.size()); }
};

// `ndims` may be absent when there is no ellipsis. Throws ValueError for a wrong count or rank.
Equation bind_ranks(const WrittenEquation& written, const std::optional<std::vector<int>>& ndims);

template <class Shape>
Equation bind_shapes(std::string_view text, const std::vector<Shape>& shapes);

// The equation over any non-negative labels.
Equation make_equation(std::span<const std::vector<int>> operands, const std::vector<int>& output);

// The canonical spelling, which `parse_equation` reads back.
std::string to_string(const Equation& equation);

std::string normalize(std::string_view text, const std::optional<std::vector<int>>& ndims,
                      bool short_form);

// Each label's extent after extent-1 broadcasting; negative extents are unknown. Throws ValueError
// naming the label, the operands and both sizes.
template <class Shape>
Shape label_extents(const Equation& equation, const std::vector<Shape>& shapes);

// The same check over extents that may be unknown or named.
using SymbolicExtent = std::variant<std::monostate, int64_t, std::string>;
std::vector<SymbolicExtent> einsum_shape(const Equation& equation,
                                         std::span<const std::vector<SymbolicExtent>> shapes);

}  // namespace einjit
