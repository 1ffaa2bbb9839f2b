#pragma once

#include <span>
#include <vector>

#include "core/op.h"

// Axes, broadcasts and slices. All throw for parameters that do not fit.
namespace einjit::ops {

// The axis counted from the left.
int normalize_axis(int axis, size_t rank);
// The same, marking it, and refusing one that is marked already.
int claim_axis(int axis, std::vector<bool>& claimed);
std::vector<int> all_axes(size_t rank);

// NumPy's broadcasting, over extents that may be unknown.
void broadcast_with(Sizes& result, const Sizes& shape);

// The axes of `shape` that a Reduce folds to give `result`, but those of extent 1.
std::vector<int> reduced_axes(const Sizes& shape, const Sizes& result);

struct SliceItem {
  int axis = 0;
  bool has_begin = false;
  bool has_end = false;
  bool has_step = false;
  bool has_index = false;
};

inline SliceItem range_on(int axis) { return {.axis = axis, .has_begin = true, .has_end = true}; }

struct AxisSlice {
  Size start = 0;
  int64_t step = 1;
  Size count = 0;        // May be kUnknown; `start` and `step` then mean nothing.
  bool dropped = false;  // An index: the result lacks the axis.
};

// One slice per axis of `shape`. `values` are the inputs that hold the items' values.
std::vector<AxisSlice> resolve_slices(std::span<const SliceItem> items, const Sizes& shape,
                                      std::span<const ValueInfo* const> values);
Sizes shape_of(const std::vector<AxisSlice>& slices);
View slice_view(const Tensor& tensor, std::span<const SliceItem> items,
                std::span<const Tensor> values);

// An item's axis, or slice, as it is in a batch of items.
inline int past_batch(int axis) { return axis < 0 ? axis : axis + 1; }
std::vector<SliceItem> past_batch(std::vector<SliceItem> items);

}  // namespace einjit::ops
