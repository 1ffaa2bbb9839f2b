// Ops that work element by element.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/strided.h"
#include "ops/geometry.h"
#include "ops/rules.h"

namespace einjit::ops {
namespace {

constexpr size_t kMaxArity = 4;

bool is_condition(Pointwise mode, size_t input) { return mode == Pointwise::kWhere && input == 0; }

template <class Result, class Argument>
Result apply(Pointwise mode, DType dtype, const std::array<Argument, kMaxArity>& arguments) {
  const std::array<const void*, kMaxArity> pointers = {arguments.data(), &arguments[1],
                                                       &arguments[2], &arguments[3]};
  Result result{};
  pointwise_loop(mode, dtype)(pointers.data(), &result, 1);
  return result;
}

// One element of int64 shape arithmetic, which must not wrap.
int64_t fold_element(Pointwise mode, DType result, const std::array<int64_t, kMaxArity>& values) {
  using enum Pointwise;
  if (mode == kWhere) return values[0] != 0 ? values[1] : values[2];
  if (result == DType::kBool) return apply<uint8_t>(mode, DType::kInt64, values);
  const auto wrapped = apply<int64_t>(mode, DType::kInt64, values);
  const bool may_grow = mode == kAdd || mode == kSub || mode == kMul || mode == kFma3 ||
                        mode == kFma4 || (mode == kPow && values[1] > 0);
  if (!may_grow) return wrapped;
  std::array<double, kMaxArity> floats{};
  std::ranges::copy(values, floats.begin());
  // Wrapping moves a value by 2^64, far more than rounding can.
  if (std::abs(apply<double>(mode, DType::kFloat64, floats) - static_cast<double>(wrapped)) >
      0x1p63) {
    throw LimitError("a size is too large: it overflows 64 bits");
  }
  return wrapped;
}

void fold_elements(Pointwise mode, Infos inputs, ValueInfo& result) {
  auto& elements = result.elements.emplace(element_count(result.shape));
  for (size_t i = 0; i < elements.size(); ++i) {
    std::array<int64_t, kMaxArity> values{};
    size_t known = 0;
    for (const ValueInfo* input : inputs) {
      if (!input->elements) break;
      const std::optional<int64_t>& value = (*input->elements)[input->elements->size() > 1 ? i : 0];
      if (!value) break;
      values[known++] = *value;
    }
    if (known == inputs.size()) elements[i] = fold_element(mode, result.dtype, values);
  }
}

}  // namespace

template <>
ValueInfo OpOf<Elemwise>::infer(Infos inputs) const {
  expect_inputs(inputs, arity_of(parameters_.mode));
  std::array<DType, kMaxArity> dtypes{};
  std::ranges::transform(inputs, dtypes.begin(), &ValueInfo::dtype);
  const PointwiseTypes types = resolve_types(parameters_.mode, {dtypes.data(), inputs.size()});
  ValueInfo result{types.result, broadcast_shapes(inputs)};
  if (types.argument == DType::kInt64 && may_have_elements(result.dtype, result.shape)) {
    fold_elements(parameters_.mode, inputs, result);
  }
  return result;
}

template <>
Tensor OpOf<Elemwise>::evaluate(Tensors inputs, const ValueInfo& result) const {
  const Pointwise mode = parameters_.mode;
  std::array<DType, kMaxArity> dtypes{};
  std::ranges::transform(inputs, dtypes.begin(), &Tensor::dtype);
  const DType argument = carrier_of(resolve_types(mode, {dtypes.data(), inputs.size()}).argument);
  Tensor output = Tensor::zeros(carrier_of(result.dtype), result.shape);

  // Each run of each input is gathered into a dense buffer of the argument type.
  std::array<Dims, kMaxArity> strides;
  strides.fill(Dims(result.shape.size()));
  std::array<Tensor, kMaxArity> buffers;
  std::array<const void*, kMaxArity> arguments{};
  for (size_t i = 0; i < inputs.size(); ++i) {
    strides[i] = broadcast_view(inputs[i], result.shape).layout.strides;
    buffers[i] = Tensor::zeros(is_condition(mode, i) ? DType::kBool : argument,
                               {std::min(kMaxRun, output.size())});
    arguments[i] = buffers[i].data.get();
  }
  const PointwiseLoop loop = pointwise_loop(mode, argument);
  char* next = output.data.get();
  for_each_run(result.shape, strides, [&](const auto& at, const auto& run) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      convert_loop(inputs[i].dtype, buffers[i].dtype)(inputs[i].data.get() + at[i], run.strides[i],
                                                      buffers[i].data.get(),
                                                      item_size(buffers[i].dtype), run.extent);
    }
    loop(arguments.data(), next, run.extent);
    next += run.extent * item_size(output.dtype);
  });
  return output;
}

template <>
ValueInfo OpOf<TypeCvt>::infer(Infos inputs) const {
  expect_inputs(inputs, 1);
  ValueInfo result{parameters_.dtype, inputs[0]->shape};
  if (!inputs[0]->elements || is_inexact(result.dtype)) return result;
  result.elements = inputs[0]->elements;
  for (std::optional<int64_t>& element : *result.elements) {
    if (element)
      element =
          Tensor::vector_of({*element}).as(result.dtype).as(DType::kInt64).elements<int64_t>()[0];
  }
  return result;
}

template <>
Tensor OpOf<TypeCvt>::evaluate(Tensors inputs, const ValueInfo& result) const {
  return inputs[0].as(result.dtype).as(carrier_of(result.dtype));
}

}  // namespace einjit::ops
