#include "ops/indexing/indices.h"

#include <algorithm>

#include "core/interrupt.h"
#include "ops/primitives/iota.h"

namespace einjit::ops {
namespace {

// The indices as int64, counted from the start.
Tensor checked_positions(const Tensor& indices, bool wraps, int axis, int64_t extent) {
  Tensor positions = Tensor::copy_of(indices.view(), DType::kInt64);
  wrap_indices(std::span(positions.elements<int64_t>(), positions.size()), indices.dtype, wraps,
               axis, extent);
  return positions;
}

// Each of `offsets`, moved to each position along an axis.
Dims spread_along(const Dims& offsets, int64_t extent, int64_t stride) {
  Dims spread;
  spread.reserve(offsets.size() * extent);
  for (const int64_t offset : offsets) {
    for (int64_t i = 0; i < extent; ++i) spread.push_back(offset + i * stride);
  }
  return spread;
}

Dims picked_offsets(const IndexPlacement& place, Tensors positions, const Dims& strides) {
  Dims offsets(element_count(place.index_shape));
  for (size_t i = 0; i < positions.size(); ++i) {
    const Tensor all =
        Tensor::copy_of(broadcast_view(positions[i], place.index_shape), DType::kInt64);
    for (size_t n = 0; n < offsets.size(); ++n) {
      offsets[n] += all.elements<int64_t>()[n] * strides[place.axes[i]];
    }
  }
  return offsets;
}

}  // namespace

IndexPlacement infer_placement(const std::vector<int>& axes, const ValueInfo& tensor,
                               Infos indices) {
  std::vector<Sizes> shapes;
  for (const ValueInfo* index : indices) {
    if (!is_integer(index->dtype)) {
      throw TypeError(concat("an index must be an integer, not ", name_of(index->dtype)));
    }
    shapes.push_back(index->shape);
  }
  return place_indices(axes, tensor.shape, shapes);
}

void for_each_picked_run(const std::vector<int>& axes, bool wraps, const Tensor& tensor,
                         Tensors indices, const std::function<void(char*, int64_t)>& visit) {
  std::vector<Sizes> shapes;
  for (const Tensor& index : indices) shapes.push_back(index.shape);
  const IndexPlacement place = place_indices(axes, tensor.shape, shapes);
  // As in NumPy, indices that broadcast to nothing are not checked.
  if (element_count(place.index_shape) == 0) return;
  std::vector<Tensor> positions;
  for (size_t i = 0; i < indices.size(); ++i) {
    const int axis = place.axes[i];
    positions.push_back(checked_positions(indices[i], wraps, axis, tensor.shape[axis]));
  }
  if (element_count(place.shape) == 0) return;

  const Dims strides = tensor.view().layout.strides;
  const int last = std::ranges::max(place.axes);
  Dims before = {0};
  Dims after = {0};
  for (int axis = 0; axis < last; ++axis) {
    if (std::ranges::count(place.axes, axis) > 0) continue;
    Dims& offsets = axis < place.first ? before : after;
    offsets = spread_along(offsets, tensor.shape[axis], strides[axis]);
  }
  const Dims picked = picked_offsets(place, positions, strides);
  const int64_t run = element_count(std::span(tensor.shape).subspan(last + 1));
  for (const int64_t outer : before) {
    for (const int64_t middle : picked) {
      check_interrupt();
      for (const int64_t inner : after) visit(tensor.data.get() + outer + middle + inner, run);
    }
  }
}

BatchedIndices batch_indices(const Batching& node, const std::vector<int>& axes, size_t first_index,
                             bool tensor_is_batched) {
  const IndexPlacement item =
      place_indices(axes, node.item_shapes[0], std::span(node.item_shapes).subspan(first_index));
  const auto index_rank = static_cast<int>(item.index_shape.size());
  BatchedIndices batch{item.axes};
  bool indices_are_batched = false;
  for (size_t i = first_index; i < node.inputs.size(); ++i) {
    batch.indices.push_back(node.aligned(i, index_rank));
    indices_are_batched = indices_are_batched || node.is_batched[i];
  }
  for (int& axis : batch.axes) axis += tensor_is_batched ? 1 : 0;
  if (tensor_is_batched && indices_are_batched) {
    batch.axes.push_back(0);
    batch.indices.push_back(node.builder.add(Iota{}, {node.shape_of_batch(Dims(index_rank, 1))}));
  }

  // Where the batch and an item's index axes land. The other axes keep their order.
  const std::vector<Sizes> scalars(batch.axes.size());
  const Dims tensor_shape(node.item_rank(0) + (tensor_is_batched ? 1 : 0));
  const int first = place_indices(batch.axes, tensor_shape, scalars).first;
  const int batch_axis = indices_are_batched ? first : (first == 0 ? index_rank : 0);
  const int index_axis = indices_are_batched ? first + 1 : first;
  std::vector<int>& pattern = batch.batch_first = all_axes(item.shape.size() + 1);
  std::erase_if(pattern, [&](int axis) {
    return axis == batch_axis || (axis >= index_axis && axis < index_axis + index_rank);
  });
  for (int i = 0; i < index_rank; ++i) {
    pattern.insert(pattern.begin() + item.first + i, index_axis + i);
  }
  pattern.insert(pattern.begin(), batch_axis);
  return batch;
}

}  // namespace einjit::ops
