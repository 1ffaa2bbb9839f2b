#pragma once

#include <span>

#include "jit/kernel/nest.h"

namespace einjit::jit {

// Calls `visit` on each open size of a nest and its tiling, in the order of `Kernel::with_sizes`.
template <class SomeNest, class SomeTiling, class Visit>
void for_each_open_size(SomeNest& nest, SomeTiling& tiling, const Visit& visit) {
  for_each_axis(nest.open_extents, [&](int axis) { visit(nest.extents[axis]); });
  const auto visit_operand = [&](auto& operand) {
    for_each_axis(operand.open_strides, [&](int axis) { visit(operand.strides[axis]); });
    for (auto& lookup : operand.lookups) {
      if (lookup.is_open) visit(lookup.stride);
    }
  };
  for (auto& input : nest.inputs) visit_operand(input);
  visit_operand(nest.output);
  for_each_axis(tiling.open_prefetch, [&](int operand) { visit(tiling.prefetch[operand]); });
}

bool has_open_sizes(const Nest& nest, const Tiling& tiling = {});

// The values that they hold.
Dims open_sizes_of(const Nest& nest, const Tiling& tiling);

// Gives them all one value, for work that must not depend on what they held.
void forget_open_sizes(Nest& nest, Tiling& tiling);

// Makes them constants.
void close_sizes(Nest& nest, Tiling& tiling, std::span<const int64_t> sizes);

}  // namespace einjit::jit
