#include "ops/geometry.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/error.h"

namespace einjit::ops {
namespace {

// Hands out the items' values in order. One that is not known yet reads as absent.
class SliceValues {
 public:
  explicit SliceValues(std::span<const ValueInfo* const> values) : rest_(values) {}

  std::optional<Size> take(bool present) {
    if (!present) return std::nullopt;
    if (rest_.empty()) throw ValueError("the items need more values than the inputs give");
    const ValueInfo& value = *rest_.front();
    rest_ = rest_.subspan(1);
    if (!is_integer(value.dtype)) {
      throw TypeError(concat("an index must be an integer, not ", name_of(value.dtype)));
    }
    if (!value.shape.empty() && value.shape != Sizes{1}) {
      throw ValueError(concat("an index has one element, not shape ", format_shape(value.shape)));
    }
    const std::optional<Size> known = value.elements ? value.elements->front() : std::nullopt;
    unknowns_ += known ? 0 : 1;
    return known;
  }

  int unknowns() const { return unknowns_; }
  bool exhausted() const { return rest_.empty(); }

 private:
  std::span<const ValueInfo* const> rest_;
  int unknowns_ = 0;
};

AxisSlice resolve_index(int axis, Size extent, SliceValues& values) {
  const std::optional<Size> index = values.take(true);
  if (!index || extent < 0) return {.count = kUnknown, .dropped = true};
  if (*index < -extent || *index >= extent) {
    throw IndexError(
        concat("index ", *index, " is out of bounds for axis ", axis, " with size ", extent));
  }
  return {.start = *index < 0 ? *index + extent : *index, .count = 1, .dropped = true};
}

// Python's rules for a slice.
AxisSlice resolve_range(const SliceItem& item, Size extent, SliceValues& values) {
  const int unknowns = values.unknowns();
  const std::optional<Size> begin = values.take(item.has_begin);
  const std::optional<Size> end = values.take(item.has_end);
  const int64_t step = std::max<int64_t>(values.take(item.has_step).value_or(1),
                                         -std::numeric_limits<int64_t>::max());
  if (step == 0) throw ValueError("a slice's step cannot be zero");
  if (extent < 0 || values.unknowns() != unknowns) return {.count = kUnknown};
  const Size lowest = step > 0 ? 0 : -1;
  const Size highest = step > 0 ? extent : extent - 1;
  const auto place = [&](std::optional<Size> index, Size fallback) {
    if (index && is_surely_below(*index, -extent)) return lowest;
    return index ? smaller(larger(*index < 0 ? *index + extent : *index, lowest), highest)
                 : fallback;
  };
  const Size start = place(begin, step > 0 ? lowest : highest);
  const Size stop = place(end, step > 0 ? highest : lowest);
  const Size distance = step > 0 ? stop - start : start - stop;
  if (distance <= 0) return {};
  const Size count = (distance - 1) / std::abs(step) + 1;
  return {start, count == 1 ? 1 : step, count};
}

}  // namespace

int normalize_axis(int axis, size_t rank) {
  const auto count = static_cast<int>(rank);
  if (axis < -count || axis >= count) {
    throw ValueError(concat("axis ", axis, " is out of bounds for rank ", rank));
  }
  return axis < 0 ? axis + count : axis;
}

std::vector<int> all_axes(size_t rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

int claim_axis(int axis, std::vector<bool>& claimed) {
  const int normal = normalize_axis(axis, claimed.size());
  if (claimed[normal]) throw ValueError(concat("axis ", axis, " is given twice"));
  claimed[normal] = true;
  return normal;
}

void broadcast_with(Sizes& result, const Sizes& shape) {
  if (shape.size() > result.size()) result.insert(result.begin(), shape.size() - result.size(), 1);
  auto merged = result.end() - std::ssize(shape);
  for (const Size extent : shape) {
    if (*merged == 1 || (*merged < 0 && extent != 1)) {
      *merged = extent;
    } else if (extent >= 0 && extent != 1 && !agree(extent, *merged)) {
      throw ValueError(
          concat("the shapes do not broadcast: sizes ", *merged, " and ", extent, " differ"));
    }
    ++merged;
  }
}

std::vector<int> reduced_axes(const Sizes& shape, const Sizes& result) {
  const auto leading = std::ssize(shape) - std::ssize(result);
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1 && (axis < leading || result[axis - leading] == 1)) axes.push_back(axis);
  }
  return axes;
}

std::vector<AxisSlice> resolve_slices(std::span<const SliceItem> items, const Sizes& shape,
                                      std::span<const ValueInfo* const> values) {
  std::vector<AxisSlice> slices;
  for (const Size extent : shape) slices.push_back({.count = extent});
  std::vector<bool> claimed(shape.size());
  SliceValues reader(values);
  for (const SliceItem& item : items) {
    const int axis = claim_axis(item.axis, claimed);
    if (item.has_index && (item.has_begin || item.has_end || item.has_step)) {
      throw ValueError(concat("axis ", item.axis, " has both an index and a slice"));
    }
    slices[axis] = item.has_index ? resolve_index(axis, shape[axis], reader)
                                  : resolve_range(item, shape[axis], reader);
  }
  if (!reader.exhausted()) throw ValueError("the inputs give more values than the items need");
  return slices;
}

Sizes shape_of(const std::vector<AxisSlice>& slices) {
  Sizes shape;
  for (const AxisSlice& slice : slices) {
    if (!slice.dropped) shape.push_back(slice.count);
  }
  return shape;
}

View slice_view(const Tensor& tensor, std::span<const SliceItem> items,
                std::span<const Tensor> values) {
  std::vector<ValueInfo> infos(values.size());
  std::vector<const ValueInfo*> pointers(values.size());
  for (size_t i = 0; i < values.size(); ++i) pointers[i] = &(infos[i] = info_of(values[i]));
  const std::vector<AxisSlice> slices = resolve_slices(items, tensor.shape, pointers);
  const Dims strides = tensor.view().layout.strides;
  View view{tensor.data.get(), {tensor.dtype, shape_of(slices)}};
  const bool empty = element_count(view.layout.shape) == 0;
  for (size_t axis = 0; axis < slices.size(); ++axis) {
    if (!empty) view.data += slices[axis].start * strides[axis];
    if (!slices[axis].dropped) view.layout.strides.push_back(slices[axis].step * strides[axis]);
  }
  return view;
}

std::vector<SliceItem> past_batch(std::vector<SliceItem> items) {
  for (SliceItem& item : items) item.axis = past_batch(item.axis);
  return items;
}

}  // namespace einjit::ops
