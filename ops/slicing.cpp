// Ops that cut tensors apart and put them together.
#include <algorithm>

#include "ops/geometry.h"
#include "ops/rules.h"

namespace einjit::ops {
namespace {

Dims shape_of(const std::vector<AxisSlice>& slices) {
  Dims shape;
  for (const AxisSlice& slice : slices) {
    if (!slice.dropped) shape.push_back(slice.count);
  }
  return shape;
}

View slice_view(const Tensor& tensor, std::span<const SliceItem> items, Tensors values) {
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

// A 0-d value counts as one element.
const Dims& shape_as_part(const Dims& shape) {
  static const Dims kOneElement{1};
  return shape.empty() ? kOneElement : shape;
}

void append_part(Dims& whole, const Dims& part, size_t joined) {
  if (part.size() != whole.size()) {
    throw ValueError(concat("the ranks ", whole.size(), " and ", part.size(), " differ"));
  }
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if (axis == joined) continue;
    const std::optional<int64_t> extent = unify(whole[axis], part[axis]);
    if (!extent) {
      throw ValueError(
          concat("the sizes ", whole[axis], " and ", part[axis], " differ on axis ", axis));
    }
    whole[axis] = *extent;
  }
  if (whole[joined] < 0 || part[joined] < 0) {
    whole[joined] = kUnknown;
  } else if (__builtin_add_overflow(whole[joined], part[joined], &whole[joined])) {
    throw LimitError("the joined size overflows 64 bits");
  }
}

}  // namespace

template <>
ValueInfo OpOf<Concat>::infer(Infos inputs) const {
  expect_at_least(inputs, 1);
  ValueInfo result{common_dtype(inputs), shape_as_part(inputs[0]->shape)};
  const int joined = normalize_axis(parameters_.axis, result.shape.size());
  for (const ValueInfo* part : inputs.subspan(1)) {
    append_part(result.shape, shape_as_part(part->shape), joined);
  }
  if (!may_have_elements(result.dtype, result.shape)) return result;
  auto next = result.elements.emplace(result.shape[0]).begin();
  for (const ValueInfo* part : inputs) {
    if (part->elements) std::ranges::copy(*part->elements, next);
    next += shape_as_part(part->shape)[0];
  }
  return result;
}

template <>
Tensor OpOf<Concat>::evaluate(Tensors inputs, const ValueInfo& result) const {
  Tensor whole = Tensor::zeros(carrier_of(result.dtype), result.shape);
  if (whole.size() == 0) return whole;
  const int joined = normalize_axis(parameters_.axis, result.shape.size());
  View place = whole.view();
  for (const Tensor& part : inputs) {
    place.layout.shape = shape_as_part(part.shape);
    copy_view(reshaped(part, place.layout.shape).view(), place);
    place.data += place.layout.shape[joined] * place.layout.strides[joined];
  }
  return whole;
}

template <>
ValueInfo OpOf<Subtensor>::infer(Infos inputs) const {
  expect_at_least(inputs, 1);
  const ValueInfo& source = *inputs[0];
  const std::vector<AxisSlice> slices =
      resolve_slices(parameters_.items, source.shape, inputs.subspan(1));
  ValueInfo result{source.dtype, shape_of(slices)};
  if (!source.elements || slices.empty() || slices[0].count < 0) return result;
  auto& elements = result.elements.emplace();
  for (int64_t i = 0; i < slices[0].count; ++i) {
    elements.push_back((*source.elements)[slices[0].start + i * slices[0].step]);
  }
  return result;
}

template <>
Tensor OpOf<Subtensor>::evaluate(Tensors inputs, const ValueInfo& /*result*/) const {
  return Tensor::copy_of(slice_view(inputs[0], parameters_.items, inputs.subspan(1)),
                         inputs[0].dtype);
}

template <>
ValueInfo OpOf<SetSubtensor>::infer(Infos inputs) const {
  expect_at_least(inputs, 2);
  const ValueInfo& base = *inputs[0];
  expect_broadcast(inputs[1]->shape,
                   shape_of(resolve_slices(parameters_.items, base.shape, inputs.subspan(2))));
  return {base.dtype, base.shape};
}

template <>
Tensor OpOf<SetSubtensor>::evaluate(Tensors inputs, const ValueInfo& /*result*/) const {
  Tensor copy = Tensor::copy_of(inputs[0].view(), inputs[0].dtype);
  const View place = slice_view(copy, parameters_.items, inputs.subspan(2));
  copy_view(broadcast_view(inputs[1], place.layout.shape), place);
  return copy;
}

}  // namespace einjit::ops
