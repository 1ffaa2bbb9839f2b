#pragma once

#include <span>
#include <vector>

#include "core/layout.h"

namespace einjit::ops {

// How arrays of indices on some axes shape what they gather. As in NumPy, their common shape
// stands in place of those axes if they are adjacent, and else first. Extents may be unknown.
struct IndexPlacement {
  std::vector<int> axes;  // Counted from the left, in the order of the index inputs.
  Sizes index_shape;
  int first = 0;  // The result's axis where `index_shape` starts.
  Sizes shape;    // Of the gathered result.
};

IndexPlacement place_indices(const std::vector<int>& axes, const Sizes& tensor_shape,
                             std::span<const Sizes> index_shapes);

// Makes indices of `dtype`, which have been cast to int64, count from the start of their axis.
// Throws IndexError at the first that is out of range.
void wrap_indices(std::span<int64_t> indices, DType dtype, bool wraps, int axis, int64_t extent);

}  // namespace einjit::ops
