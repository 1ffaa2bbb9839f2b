#pragma once

#include <span>
#include <vector>

#include "ops/ops.h"

// How each op maps its input's axes to its result's. All throw for parameters that do not fit.
namespace einjit::ops {

// The axis counted from the left.
int normalize_axis(int axis, size_t rank);

// The same op as a Dimshuffle's pattern: per axis of the result, the input's axis or -1.
std::vector<int> pattern_of(const RemoveAxis& op, size_t rank);
std::vector<int> pattern_of(const AddAxis& op, size_t rank);
std::vector<int> pattern_of(const Dimshuffle& op, size_t rank);

// NumPy's broadcasting, over extents that may be unknown.
Dims broadcast_shapes(std::span<const ValueInfo* const> inputs);

// The axes of `shape` that a Reduce folds to give `result`, but those of extent 1.
std::vector<int> reduced_axes(const Dims& shape, const Dims& result);

struct AxisSlice {
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 0;     // May be kUnknown; `start` and `step` then mean nothing.
  bool dropped = false;  // An index: the result lacks the axis.
};

// One slice per axis of `shape`. `values` are the inputs that hold the items' values.
std::vector<AxisSlice> resolve_slices(std::span<const SliceItem> items, const Dims& shape,
                                      std::span<const ValueInfo* const> values);

struct DiagonalGeometry {
  std::vector<int> axes;    // Those of the diagonal, counted from the left.
  Dims starts;              // Where the diagonal starts on each of them.
  std::vector<int> others;  // The input's axis for each of the result's but the first.
};
DiagonalGeometry resolve_diagonal(const Diagonal& op, size_t rank);

}  // namespace einjit::ops
