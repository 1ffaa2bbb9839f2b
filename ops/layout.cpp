// Ops that show one tensor's elements in another arrangement.
#include <algorithm>
#include <utility>

#include "ops/geometry.h"
#include "ops/rules.h"

namespace einjit::ops {
namespace {

// The result of an op that keeps the elements in their order, whenever there are few enough.
ValueInfo rearranged(const ValueInfo& input, Dims shape) {
  ValueInfo result{input.dtype, std::move(shape)};
  if (input.elements && may_have_elements(result.dtype, result.shape) &&
      element_count(result.shape) == std::ssize(*input.elements)) {
    result.elements = input.elements;
  }
  return result;
}

template <class Shuffle>
ValueInfo infer_shuffle(const Shuffle& op, Infos inputs) {
  expect_inputs(inputs, 1);
  Dims left = inputs[0]->shape;
  Dims shape;
  for (const int axis : pattern_of(op, left.size())) {
    shape.push_back(axis < 0 ? 1 : std::exchange(left[axis], 1));
  }
  for (size_t axis = 0; axis < left.size(); ++axis) {
    if (!unify(left[axis], 1)) {
      throw ValueError(concat("axis ", axis, " cannot be removed: its size is ", left[axis]));
    }
  }
  return rearranged(*inputs[0], std::move(shape));
}

std::string format_target(const std::vector<std::optional<int64_t>>& target) {
  std::string text;
  for (const auto& extent : target) {
    text += concat(text.empty() ? "" : ", ", extent ? std::to_string(*extent) : "?");
  }
  return concat('(', text, target.size() == 1 ? ",)" : ")");
}

Dims resolve_reshape(const Dims& from, const std::vector<std::optional<int64_t>>& target) {
  const auto refuse = [&](const std::string& why) {
    throw ValueError(
        concat("cannot reshape ", format_shape(from), " to ", format_target(target), ": ", why));
  };
  Dims shape;
  shape.reserve(target.size());
  std::optional<size_t> free_axis;
  for (const std::optional<int64_t>& extent : target) {
    if (extent && *extent < 0) {
      if (*extent != -1 || free_axis) refuse("one size may be -1, and no other negative");
      free_axis = shape.size();
    }
    shape.push_back(extent == -1 ? 1 : extent.value_or(kUnknown));
  }
  if (!all_known(from) || !all_known(shape)) {
    if (free_axis) shape[*free_axis] = kUnknown;
    return shape;
  }
  const int64_t count = element_count(from);
  const int64_t given = element_count(shape);
  if (free_axis ? given == 0 || count % given != 0 : given != count) {
    refuse(concat("it has ", count, " elements"));
  }
  if (free_axis) shape[*free_axis] = count / given;
  return shape;
}

int64_t diagonal_length(const DiagonalGeometry& geometry, const Dims& shape, bool strict) {
  int64_t length = shape[geometry.axes[0]];
  if (strict) {
    for (const int axis : geometry.axes) {
      const std::optional<int64_t> common = unify(length, shape[axis]);
      if (!common) {
        throw ValueError(concat("the diagonal's sizes ", length, " and ", shape[axis], " differ"));
      }
      length = *common;
    }
  }
  const int64_t common = length;
  for (size_t i = 0; i < geometry.axes.size(); ++i) {
    const int64_t extent = strict ? common : shape[geometry.axes[i]];
    if (extent < 0) return kUnknown;
    length = std::clamp<int64_t>(extent - geometry.starts[i], 0, length);
  }
  return length;
}

}  // namespace

template <>
ValueInfo OpOf<RemoveAxis>::infer(Infos inputs) const {
  return infer_shuffle(parameters_, inputs);
}

template <>
Tensor OpOf<RemoveAxis>::evaluate(Tensors inputs, const ValueInfo& result) const {
  return reshaped(inputs[0], result.shape);
}

template <>
ValueInfo OpOf<AddAxis>::infer(Infos inputs) const {
  return infer_shuffle(parameters_, inputs);
}

template <>
Tensor OpOf<AddAxis>::evaluate(Tensors inputs, const ValueInfo& result) const {
  return reshaped(inputs[0], result.shape);
}

template <>
ValueInfo OpOf<Dimshuffle>::infer(Infos inputs) const {
  return infer_shuffle(parameters_, inputs);
}

template <>
Tensor OpOf<Dimshuffle>::evaluate(Tensors inputs, const ValueInfo& result) const {
  const View source = inputs[0].view();
  View shuffled{source.data, {source.layout.dtype, result.shape}};
  for (const int axis : parameters_.pattern) {
    shuffled.layout.strides.push_back(axis < 0 ? 0 : source.layout.strides[axis]);
  }
  return Tensor::copy_of(shuffled, inputs[0].dtype);
}

template <>
ValueInfo OpOf<Reshape>::infer(Infos inputs) const {
  expect_inputs(inputs, 2);
  return rearranged(*inputs[0], resolve_reshape(inputs[0]->shape, shape_elements(*inputs[1])));
}

template <>
Tensor OpOf<Reshape>::evaluate(Tensors inputs, const ValueInfo& result) const {
  return reshaped(inputs[0], result.shape);
}

template <>
ValueInfo OpOf<Broadcast>::infer(Infos inputs) const {
  expect_inputs(inputs, 2);
  const Dims& from = inputs[0]->shape;
  Dims shape = shape_from(*inputs[1]);
  expect_broadcast(from, shape);
  auto extent = shape.end() - std::ssize(from);
  for (const int64_t given : from) {
    if (given >= 0 && given != 1) *extent = given;
    ++extent;
  }
  return rearranged(*inputs[0], std::move(shape));
}

template <>
Tensor OpOf<Broadcast>::evaluate(Tensors inputs, const ValueInfo& result) const {
  if (inputs[0].shape == result.shape) return inputs[0];
  return Tensor::copy_of(broadcast_view(inputs[0], result.shape), inputs[0].dtype);
}

template <>
ValueInfo OpOf<Diagonal>::infer(Infos inputs) const {
  expect_inputs(inputs, 1);
  const Dims& from = inputs[0]->shape;
  const DiagonalGeometry geometry = resolve_diagonal(parameters_, from.size());
  ValueInfo result{inputs[0]->dtype, {diagonal_length(geometry, from, parameters_.strict)}};
  for (const int axis : geometry.others) result.shape.push_back(from[axis]);
  return result;
}

template <>
Tensor OpOf<Diagonal>::evaluate(Tensors inputs, const ValueInfo& result) const {
  if (element_count(result.shape) == 0) return Tensor::zeros(inputs[0].dtype, result.shape);
  const View source = inputs[0].view();
  const Dims& strides = source.layout.strides;
  const DiagonalGeometry geometry = resolve_diagonal(parameters_, strides.size());
  View diagonal{source.data, {source.layout.dtype, result.shape, {0}}};
  for (size_t i = 0; i < geometry.axes.size(); ++i) {
    diagonal.data += geometry.starts[i] * strides[geometry.axes[i]];
    diagonal.layout.strides[0] += strides[geometry.axes[i]];
  }
  for (const int axis : geometry.others) diagonal.layout.strides.push_back(strides[axis]);
  return Tensor::copy_of(diagonal, inputs[0].dtype);
}

}  // namespace einjit::ops
