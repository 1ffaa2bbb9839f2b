// Ops that bring a value into the graph, or pass one on unchanged.
#include <numeric>

#include "ops/geometry.h"
#include "ops/rules.h"

namespace einjit::ops {

// The walkers hand an Input its argument as if it were an input.
template <>
ValueInfo OpOf<Input>::infer(Infos inputs) const {
  expect_inputs(inputs, 1);
  const ValueInfo& given = *inputs[0];
  if (parameters_.ndim && *parameters_.ndim != std::ssize(given.shape)) {
    throw ValueError(
        concat("the input must have rank ", *parameters_.ndim, ", not ", given.shape.size()));
  }
  const DType dtype = parameters_.cast.value_or(given.dtype);
  return dtype == given.dtype ? given : ValueInfo{dtype, given.shape};
}

template <>
Tensor OpOf<Input>::evaluate(Tensors inputs, const ValueInfo& result) const {
  return inputs[0].as(result.dtype).as(carrier_of(result.dtype));
}

template <>
ValueInfo OpOf<Constant>::infer(Infos inputs) const {
  expect_inputs(inputs, 0);
  return info_of(parameters_.value);
}

template <>
Tensor OpOf<Constant>::evaluate(Tensors /*inputs*/, const ValueInfo& result) const {
  return parameters_.value.as(carrier_of(result.dtype));
}

namespace {

std::span<const int64_t> extents_asked(const GetVarShape& op, const Dims& shape) {
  if (!op.axis) return shape;
  return std::span(shape).subspan(normalize_axis(*op.axis, shape.size()), 1);
}

}  // namespace

template <>
ValueInfo OpOf<GetVarShape>::infer(Infos inputs) const {
  expect_inputs(inputs, 1);
  const std::span<const int64_t> extents = extents_asked(parameters_, inputs[0]->shape);
  ValueInfo result{DType::kInt64, {std::ssize(extents)}};
  auto& elements = result.elements.emplace(extents.size());
  for (size_t i = 0; i < extents.size(); ++i) {
    if (extents[i] >= 0) elements[i] = extents[i];
  }
  return result;
}

template <>
Tensor OpOf<GetVarShape>::evaluate(Tensors inputs, const ValueInfo& /*result*/) const {
  const std::span<const int64_t> extents = extents_asked(parameters_, inputs[0].shape);
  return Tensor::vector_of({extents.begin(), extents.end()});
}

template <>
ValueInfo OpOf<Iota>::infer(Infos inputs) const {
  expect_inputs(inputs, 1);
  ValueInfo result{parameters_.dtype, shape_from(*inputs[0])};
  normalize_axis(parameters_.axis, result.shape.size());
  return result;
}

template <>
Tensor OpOf<Iota>::evaluate(Tensors /*inputs*/, const ValueInfo& result) const {
  if (element_count(result.shape) == 0) {
    return Tensor::zeros(carrier_of(result.dtype), result.shape);
  }
  const int axis = normalize_axis(parameters_.axis, result.shape.size());
  Dims line(result.shape.size(), 1);
  line[axis] = result.shape[axis];
  const Tensor indices = Tensor::zeros(DType::kInt64, line);
  std::iota(indices.elements<int64_t>(), indices.elements<int64_t>() + line[axis], int64_t{0});
  return Tensor::copy_of(broadcast_view(indices.as(result.dtype), result.shape),
                         carrier_of(result.dtype));
}

template <>
ValueInfo OpOf<StopGradient>::infer(Infos inputs) const {
  expect_inputs(inputs, 1);
  return *inputs[0];
}

template <>
Tensor OpOf<StopGradient>::evaluate(Tensors inputs, const ValueInfo& /*result*/) const {
  return inputs[0];
}

template <>
ValueInfo OpOf<CustomGrad>::infer(Infos inputs) const {
  // The output itself, then the subgraph's inputs and all of its outputs.
  expect_inputs(inputs, 1 + parameters_.backward->inputs.size());
  return *inputs[0];
}

template <>
Tensor OpOf<CustomGrad>::evaluate(Tensors inputs, const ValueInfo& /*result*/) const {
  return inputs[0];
}

}  // namespace einjit::ops
