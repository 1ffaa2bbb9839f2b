#include <algorithm>

#include "ops/accumulate.h"
#include "ops/geometry.h"
#include "ops/rules.h"

namespace einjit::ops {
namespace {

using enum ReduceMode;

bool picks_an_element(ReduceMode mode) { return mode == kMax || mode == kMin; }

DType result_dtype(const Reduce& op, DType input) {
  if (is_inexact(input) || picks_an_element(op.mode)) return input;
  if (op.mode == kMean) return DType::kFloat64;
  if (op.keep_dtype) return input;
  return input >= DType::kUInt8 ? DType::kUInt64 : DType::kInt64;
}

Dims result_shape(const Reduce& op, Infos inputs) {
  if (!op.axis && inputs.size() == 1) {
    throw ValueError("it needs an axis, or the shape to reduce to as a second input");
  }
  expect_inputs(inputs, op.axis ? 1 : 2);
  const Dims& from = inputs[0]->shape;
  Dims shape = op.axis ? from : shape_from(*inputs[1]);
  if (op.axis) {
    shape[normalize_axis(*op.axis, from.size())] = 1;
  } else if (!broadcasts_to(shape, from)) {
    throw ValueError(concat("cannot reduce ", format_shape(from), " to ", format_shape(shape)));
  }
  return shape;
}

// A count of elements, which must not wrap.
std::optional<int64_t> fold_product(const ValueInfo& input) {
  const std::optional<Dims> extents = known_elements(input);
  if (!extents) return std::nullopt;
  return element_count(*extents);
}

// Where each total starts: the identity, or for max and min the first of its elements.
Tensor initial_totals(ReduceMode mode, const Tensor& input, const Dims& shape) {
  if (!picks_an_element(mode)) {
    return Tensor::copy_of(
        broadcast_view(Tensor::scalar(mode == kProduct ? 1 : 0, input.dtype), shape), input.dtype);
  }
  View corner = input.view();
  std::fill(corner.layout.shape.begin(), corner.layout.shape.end(), 1);
  std::ranges::copy_backward(shape, corner.layout.shape.end());
  return reshaped(Tensor::copy_of(corner, input.dtype), shape);
}

template <class T>
void fold_into(ReduceMode mode, const Tensor& input, const Tensor& totals) {
  const auto run_with = [&](auto fold, bool squared) {
    for_each_run<2>(
        input.shape,
        {input.view().layout.strides, broadcast_view(totals, input.shape).layout.strides},
        [&](const auto& at, const auto& run) {
          constexpr int64_t kSize = sizeof(T);
          const T* values = input.elements<T>() + at[0] / kSize;
          accumulate_run(
              totals.elements<T>() + at[1] / kSize, run.strides[1] / kSize, run.extent, fold,
              [&](int64_t i) { return squared ? scalar::mul(values[i], values[i]) : values[i]; });
        });
  };
  switch (mode) {
    case kProduct:
      return run_with([](T a, T b) { return scalar::mul(a, b); }, false);
    case kMax:
      return run_with([](T a, T b) { return scalar::max(a, b); }, false);
    case kMin:
      return run_with([](T a, T b) { return scalar::min(a, b); }, false);
    default:
      return run_with([](T a, T b) { return scalar::add(a, b); }, mode == kSumSqr);
  }
}

void divide(const Tensor& totals, int64_t count) {
  const int64_t parts = totals.size() * (is_complex(totals.dtype) ? 2 : 1);
  for (double& part : std::span(totals.elements<double>(), parts))
    part /= static_cast<double>(count);
}

}  // namespace

template <>
ValueInfo OpOf<Reduce>::infer(Infos inputs) const {
  expect_at_least(inputs, 1);
  const ValueInfo& input = *inputs[0];
  ValueInfo result{result_dtype(parameters_, input.dtype), result_shape(parameters_, inputs)};
  if (picks_an_element(parameters_.mode)) {
    for (const int axis : reduced_axes(input.shape, result.shape)) {
      if (input.shape[axis] != 0) continue;
      throw ValueError(concat("axis ", axis, " is empty, so it has no maximum or minimum"));
    }
  }
  if (parameters_.mode == kProduct && parameters_.axis && input.elements &&
      result.dtype == DType::kInt64) {
    result.elements.emplace(1, fold_product(input));
  }
  return result;
}

template <>
Tensor OpOf<Reduce>::evaluate(Tensors inputs, const ValueInfo& result) const {
  const Tensor input = inputs[0].as(accumulator_of(result.dtype));
  const Tensor totals = initial_totals(parameters_.mode, input, result.shape);
  visit_accumulator(input.dtype,
                    [&]<class T>(T) { fold_into<T>(parameters_.mode, input, totals); });
  if (parameters_.mode == kMean && totals.size() != 0) divide(totals, input.size() / totals.size());
  return totals.as(carrier_of(result.dtype));
}

}  // namespace einjit::ops
