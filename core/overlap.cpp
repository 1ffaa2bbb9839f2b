#include "core/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace einjit {
namespace {

// The addresses [first, last) between which an array's elements lie.
std::pair<uintptr_t, uintptr_t> bounds_of(const View& view) {
  const Layout& layout = view.layout;
  auto first = reinterpret_cast<uintptr_t>(view.data);
  if (element_count(layout.shape) == 0) return {first, first};
  uintptr_t last = first + item_size(layout.dtype);
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    const int64_t reach = checked_mul(layout.shape[axis] - 1, layout.strides[axis]);
    (reach < 0 ? first : last) += reach;
  }
  return {first, last};
}

}  // namespace

bool may_overlap(const View& view, std::span<const View> others) {
  const auto own = bounds_of(view);
  return std::ranges::any_of(others, [&own](const View& other) {
    const auto [first, last] = bounds_of(other);
    return own.first < last && first < own.second;
  });
}

bool may_overlap_itself(const Layout& layout) {
  std::vector<std::pair<int64_t, int64_t>> steps;
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] == 0) return false;
    if (layout.shape[axis] > 1)
      steps.emplace_back(std::abs(layout.strides[axis]), layout.shape[axis]);
  }
  std::ranges::sort(steps);
  int64_t covered = item_size(layout.dtype);
  for (const auto& [stride, extent] : steps) {
    if (stride < covered) return true;
    covered += stride * (extent - 1);
  }
  return false;
}

}  // namespace einjit
