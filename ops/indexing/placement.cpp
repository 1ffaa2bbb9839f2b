#include "ops/indexing/placement.h"

#include <algorithm>

#include "core/error.h"
#include "ops/geometry.h"

namespace einjit::ops {
namespace {

Sizes common_index_shape(std::span<const Sizes> index_shapes) {
  Sizes common;
  try {
    for (const Sizes& shape : index_shapes) broadcast_with(common, shape);
  } catch (const ValueError&) {
    std::string text =
        "shape mismatch: indexing arrays could not be broadcast together with shapes";
    for (const Sizes& shape : index_shapes) text += concat(' ', format_shape(shape));
    throw IndexError(text);
  }
  return common;
}

}  // namespace

IndexPlacement place_indices(const std::vector<int>& axes, const Sizes& tensor_shape,
                             std::span<const Sizes> index_shapes) {
  if (axes.empty()) throw ValueError("it needs an axis to index");
  IndexPlacement place{.index_shape = common_index_shape(index_shapes)};
  std::vector<bool> is_indexed(tensor_shape.size());
  for (const int axis : axes) place.axes.push_back(claim_axis(axis, is_indexed));
  const auto [lowest, highest] = std::ranges::minmax(place.axes);
  place.first = highest - lowest + 1 == std::ssize(axes) ? lowest : 0;
  for (size_t axis = 0; axis < tensor_shape.size(); ++axis) {
    if (!is_indexed[axis]) place.shape.push_back(tensor_shape[axis]);
  }
  place.shape.insert(place.shape.begin() + place.first, place.index_shape.begin(),
                     place.index_shape.end());
  return place;
}

void wrap_indices(std::span<int64_t> indices, DType dtype, bool wraps, int axis, int64_t extent) {
  const bool is_unsigned = dtype == DType::kUInt64;
  const int64_t lowest = wraps && !is_unsigned ? -extent : 0;
  for (int64_t& index : indices) {
    if (index < lowest || index >= extent) {
      throw IndexError(concat("index ",
                              is_unsigned ? concat(static_cast<uint64_t>(index)) : concat(index),
                              " is out of bounds for axis ", axis, " with size ", extent));
    }
    if (index < 0) index += extent;
  }
}

}  // namespace einjit::ops
