#pragma once

#include <algorithm>
#include <array>

#include "ops/primitives/reshape.h"
#include "ops/primitives/unit_axes.h"
#include "ops/rules.h"

namespace einjit::ops {

enum class ReduceMode : uint8_t { kSum, kSumSqr, kProduct, kMean, kMax, kMin };

// With no axis, a second input is the shape to reduce to; it may have fewer axes.
// The result's dtype is NumPy's, unless `keep_dtype`: then integers wrap and a bool sum is "or".
struct Reduce {
  ReduceMode mode = ReduceMode::kSum;
  std::optional<int> axis;
  bool keep_dtype = false;

  static constexpr size_t kFirstShapeInput = 1;

  void fields(Fields& field) {
    constexpr std::string_view kModes[] = {"sum", "sum_sqr", "product", "mean", "max", "min"};
    field("mode", mode, kModes);
    field("axis", axis);
    field("keep_dtype", keep_dtype);
  }

  ValueInfo infer(Infos inputs) const {
    expect_at_least(inputs, 1);
    const ValueInfo& input = *inputs[0];
    ValueInfo result{result_dtype(input.dtype), result_shape(inputs)};
    if (picks_an_element()) {
      for (const int folded : reduced_axes(input.shape, result.shape)) {
        if (input.shape[folded] != 0) continue;
        throw ValueError(concat("axis ", folded, " is empty, so it has no maximum or minimum"));
      }
    }
    if (mode == ReduceMode::kProduct && axis && input.elements && result.dtype == DType::kInt64) {
      // A count of elements, which must not wrap.
      const std::optional<Sizes> extents = known_elements(input);
      result.elements.emplace(1, extents ? std::optional(element_count(*extents)) : std::nullopt);
    }
    return result;
  }

  Tensor evaluate(Tensors inputs, const ValueInfo& result) const {
    Tensor input = inputs[0].as(accumulator_of(result.dtype));
    if (mode == ReduceMode::kSumSqr) input = apply_mode(Pointwise::kMul, std::array{input, input});
    const Tensor totals = initial_totals(input, result.shape);
    constexpr std::array kFolds = {Pointwise::kAdd, Pointwise::kAdd, Pointwise::kMul,
                                   Pointwise::kAdd, Pointwise::kMax, Pointwise::kMin};
    fold_into(kFolds.at(static_cast<size_t>(mode)), input, totals);
    if (mode == ReduceMode::kMean && totals.size() != 0)
      divide(totals, input.size() / totals.size());
    return totals.as(carrier_of(result.dtype));
  }

  ValueId vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
    GraphBuilder& build = node.builder;
    if (!is_linear()) return build.apply(Pointwise::kMul, cotangent, build.conj(slopes(node)));
    if (mode == ReduceMode::kMean)
      cotangent = build.apply(Pointwise::kDiv, cotangent, count_folded(node));
    return build.broadcast_like(cotangent, node.inputs[0]);
  }

  ValueId jvp(Derivation& node, Tangents tangents) const {
    if (is_linear()) return node.reapply(tangents[0]);
    return reduce_alike(node, ReduceMode::kSum,
                        node.builder.apply(Pointwise::kMul, tangents[0], slopes(node)));
  }

  ValueId batch(Batching& node) const {
    if (axis) return node.builder.add(Reduce{mode, past_batch(*axis), keep_dtype}, node.inputs);
    Dims padded = node.shape;
    padded.insert(padded.begin(), node.item_rank(0) - padded.size(), 1);
    const ValueId reduced = node.builder.add(*this, {node.inputs[0], node.shape_of_batch(padded)});
    return node.builder.add(Reshape{}, {reduced, node.shape_of_batch(node.shape)});
  }

 private:
  bool picks_an_element() const { return mode == ReduceMode::kMax || mode == ReduceMode::kMin; }
  bool is_linear() const { return mode == ReduceMode::kSum || mode == ReduceMode::kMean; }

  DType result_dtype(DType input) const {
    if (is_inexact(input) || picks_an_element()) return input;
    if (mode == ReduceMode::kMean) return DType::kFloat64;
    if (keep_dtype) return input;
    return input >= DType::kUInt8 ? DType::kUInt64 : DType::kInt64;
  }

  Sizes result_shape(Infos inputs) const {
    if (!axis && inputs.size() == 1) {
      throw ValueError("it needs an axis, or the shape to reduce to as a second input");
    }
    expect_inputs(inputs, axis ? 1 : 2);
    const Sizes& from = inputs[0]->shape;
    Sizes shape = axis ? from : shape_from(*inputs[1]);
    if (axis) {
      shape[normalize_axis(*axis, from.size())] = 1;
    } else if (!broadcasts_to(shape, from)) {
      throw ValueError(concat("cannot reduce ", format_shape(from), " to ", format_shape(shape)));
    }
    return shape;
  }

  // Where each total starts: the identity, or for max and min the first of its elements.
  Tensor initial_totals(const Tensor& input, const Dims& shape) const {
    if (!picks_an_element()) {
      return Tensor::copy_of(
          broadcast_view(Tensor::scalar(mode == ReduceMode::kProduct ? 1 : 0, input.dtype), shape),
          input.dtype);
    }
    View corner = input.view();
    std::fill(corner.layout.shape.begin(), corner.layout.shape.end(), 1);
    std::ranges::copy_backward(shape, corner.layout.shape.end());
    return reshaped(Tensor::copy_of(corner, input.dtype), shape);
  }

  static void divide(const Tensor& totals, int64_t count) {
    const int64_t parts = totals.size() * (is_complex(totals.dtype) ? 2 : 1);
    for (double& part : std::span(totals.elements<double>(), parts))
      part /= static_cast<double>(count);
  }

  // Another reduction over the node's axes.
  ValueId reduce_alike(Derivation& node, ReduceMode other, ValueId value) const {
    std::vector<ValueId> arguments = node.inputs;
    arguments[0] = value;
    return node.builder.add(Reduce{other, axis}, arguments);
  }

  // How many elements go into each of the result's, as a scalar.
  ValueId count_folded(Derivation& node) const {
    GraphBuilder& build = node.builder;
    const ValueId x = node.inputs[0];
    const auto size_of = [&build](ValueId value) {
      return build.add(Reduce{ReduceMode::kProduct, 0}, {build.shape_of(value)});
    };
    const ValueId count = axis
                              ? build.extent_of(x, normalize_axis(*axis, build.rank(x)))
                              : build.apply(Pointwise::kFloorDiv, size_of(x), size_of(node.result));
    return build.cast(build.add(RemoveAxis{{0}}, {count}), carrier_of(real_of(build.dtype(x))));
  }

  // Ties share the derivative equally.
  ValueId share_of_extreme(Derivation& node) const {
    GraphBuilder& build = node.builder;
    const ValueId x = node.inputs[0];
    const ValueId chosen = build.cast(build.apply(Pointwise::kEq, x, node.result),
                                      carrier_of(real_of(build.dtype(x))));
    return build.apply(Pointwise::kDiv, chosen, reduce_alike(node, ReduceMode::kSum, chosen));
  }

  // For each element, the product of the others, with no division by zero.
  ValueId product_of_others(Derivation& node) const {
    GraphBuilder& build = node.builder;
    GraphAlgebra algebra(build, build.dtype(node.inputs[0]));
    const Symbol x(algebra, node.inputs[0]);
    const auto fold = [&](ReduceMode other, Symbol value) {
      return Symbol(algebra, reduce_alike(node, other, value.value()));
    };
    const auto sum_of_others = [&](Symbol value) { return fold(ReduceMode::kSum, value) - value; };
    const Symbol nonzero = where(x == 0, 1, x);
    const Symbol other_zeros = sum_of_others(where(x == 0, 1, 0));
    // A lone other zero is kept as a factor, since the second derivative depends on it.
    const Symbol lone_zero = where(other_zeros == 1, sum_of_others(where(x == 0, x, 0)), 0);
    return (fold(ReduceMode::kProduct, nonzero) / nonzero * where(other_zeros == 0, 1, lone_zero))
        .value();
  }

  // The result's derivative by each element.
  ValueId slopes(Derivation& node) const {
    if (mode == ReduceMode::kSumSqr) return node.builder.sum(node.inputs[0], node.inputs[0]);
    return mode == ReduceMode::kProduct ? product_of_others(node) : share_of_extreme(node);
  }
};

}  // namespace einjit::ops
