#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "core/interrupt.h"
#include "core/layout.h"

namespace einjit {

// One loop over N arrays at once.
template <size_t N>
struct StridedAxis {
  int64_t extent = 1;
  std::array<int64_t, N> strides{};
};

// The loops of `shape`, outermost first, with extent-1 axes dropped and contiguous ones merged.
// There is always at least one.
template <size_t N>
std::vector<StridedAxis<N>> merged_axes(const Dims& shape, const std::array<Dims, N>& strides) {
  std::vector<StridedAxis<N>> axes;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] == 1) continue;
    StridedAxis<N> axis{shape[dim]};
    bool merges = !axes.empty();
    for (size_t n = 0; n < N; ++n) {
      axis.strides[n] = strides[n][dim];
      merges = merges && axes.back().strides[n] == axis.strides[n] * axis.extent;
    }
    if (merges) {
      axis.extent *= axes.back().extent;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  if (axes.empty()) axes.emplace_back();
  return axes;
}

inline constexpr int64_t kMaxRun = 1024;

// Walks N arrays of one shape in C order, calling visit(offsets, run) for runs of at most kMaxRun
// elements. Offsets are in the strides' unit.
template <size_t N, class Visitor>
void for_each_run(const Dims& shape, const std::array<Dims, N>& strides, Visitor visit) {
  if (element_count(shape) == 0) return;
  const std::vector<StridedAxis<N>> axes = merged_axes(shape, strides);
  const size_t inner = axes.size() - 1;
  Dims index(axes.size());
  std::array<int64_t, N> offsets{};
  const auto move = [&](size_t axis, int64_t steps) {
    index[axis] += steps;
    for (size_t n = 0; n < N; ++n) offsets[n] += steps * axes[axis].strides[n];
  };
  for (;;) {
    check_interrupt();
    const int64_t count = std::min(kMaxRun, axes[inner].extent - index[inner]);
    visit(offsets, StridedAxis<N>{count, axes[inner].strides});
    move(inner, count);
    for (size_t axis = inner; index[axis] == axes[axis].extent; move(--axis, 1)) {
      if (axis == 0) return;
      move(axis, -index[axis]);
    }
  }
}

}  // namespace einjit
