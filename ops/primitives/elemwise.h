#pragma once

#include <algorithm>
#include <cmath>

#include "core/pointwise_table.h"
#include "ops/primitives/constant.h"
#include "ops/primitives/input.h"
#include "ops/rules.h"

namespace einjit::ops {

// One of the modes of core/pointwise_table.cpp, with NumPy's broadcasting and promotion.
struct Elemwise {
  Pointwise mode = Pointwise::kAdd;

  void fields(Fields& field) { field("mode", mode); }

  ValueInfo infer(Infos inputs) const {
    expect_inputs(inputs, arity_of(mode));
    std::array<DType, kMaxArity> dtypes{};
    for (size_t i = 0; i < inputs.size(); ++i) dtypes[i] = inputs[i]->dtype;
    const PointwiseTypes types = resolve_types(mode, {dtypes.data(), inputs.size()});
    ValueInfo result{types.result};
    for (const ValueInfo* input : inputs) broadcast_with(result.shape, input->shape);
    if (types.argument == DType::kInt64 && may_have_elements(result.dtype, result.shape)) {
      fold_elements(inputs, result);
    }
    return result;
  }

  Tensor evaluate(Tensors inputs, const ValueInfo& /*result*/) const {
    if (inputs.size() != 2 || !mixes_signs(inputs[0].dtype, inputs[1].dtype))
      return apply_mode(mode, inputs);
    return interpret(*exact_comparison(inputs[0].dtype, inputs[1].dtype),
                     std::array{inputs[0].view(), inputs[1].view()})[0];
  }

  ValueId vjp(Derivation& node, ValueId cotangent, int input) const {
    const ValueId gradient = derivative(node, input, cotangent, true);
    return node.inputs.size() == 1 ? gradient : node.builder.sum_like(gradient, node.inputs[input]);
  }

  ValueId jvp(Derivation& node, Tangents tangents) const {
    ValueId total = kNoValue;
    for (int input = 0; input < std::ssize(tangents); ++input) {
      if (tangents[input] == kNoValue) continue;
      total = node.builder.sum(total, derivative(node, input, tangents[input], false));
    }
    return node.inputs.size() == 1 ? total : node.builder.broadcast_like(total, node.result);
  }

  static ValueId batch(Batching& node) { return node.element_by_element(); }

  GraphPtr decomposition(Infos inputs) const {
    if (inputs.size() != 2 || !mixes_signs(inputs[0]->dtype, inputs[1]->dtype)) return nullptr;
    return exact_comparison(inputs[0]->dtype, inputs[1]->dtype);
  }

  // The mode's formula, on inputs that are cast to a float type, or null for a mode that has none.
  GraphPtr formula(DType dtype) const {
    if (!row_of(mode).formula) return nullptr;
    GraphBuilder build(std::vector(arity_of(mode), ValueInfo{dtype}));
    GraphAlgebra algebra(build, dtype);
    std::vector<Symbol> arguments;
    for (ValueId input = 0; input < arity_of(mode); ++input) {
      build.graph().nodes[input].op = make(Input{dtype});
      arguments.emplace_back(algebra, input);
    }
    return build.returning(row_of(mode).formula(arguments).value());
  }

 private:
  // Promotion would compare these as doubles, which hold neither.
  bool mixes_signs(DType a, DType b) const {
    return std::min(a, b) == DType::kInt64 && std::max(a, b) == DType::kUInt64 &&
           resolve_types(mode, std::array{a, b}).result == DType::kBool;
  }

  // A negative number compares with any unsigned one as it does with 0.
  GraphPtr exact_comparison(DType a, DType b) const {
    GraphBuilder build(std::vector<ValueInfo>{{a}, {b}});
    const ValueId zero = build.zero(DType::kInt64);
    const ValueId with_sign = a == DType::kInt64 ? 0 : 1;
    const ValueId if_negative =
        with_sign == 0 ? build.apply(mode, with_sign, zero) : build.apply(mode, zero, with_sign);
    const ValueId otherwise =
        build.apply(mode, build.cast(0, DType::kUInt64), build.cast(1, DType::kUInt64));
    const ValueId is_negative = build.apply(Pointwise::kLt, with_sign, zero);
    return build.returning(build.apply(Pointwise::kWhere, is_negative, if_negative, otherwise));
  }

  ValueId derivative(Derivation& node, int input, ValueId seed, bool is_adjoint) const {
    GraphBuilder& build = node.builder;
    std::vector<DType> dtypes;
    for (const ValueId argument : node.inputs) dtypes.push_back(build.dtype(argument));
    const DType dtype = resolve_types(mode, dtypes).argument;
    GraphAlgebra algebra(build, dtype);
    Point at{.result = {algebra, node.result},
             .seed = {algebra, seed},
             .by = input,
             .is_adjoint = is_adjoint,
             .is_complex = is_complex(dtype)};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      at.arguments[i] = {
          algebra, is_condition(mode, i) ? node.inputs[i] : build.cast(node.inputs[i], dtype)};
    }
    if (node.inputs.size() > 1) at.second_constant = real_constant(build.op_of(node.inputs[1]));
    if (at.is_complex) {
      const Tensor unit = Tensor::zeros(DType::kComplex128, {});
      unit.elements<double>()[1] = 1;
      at.imaginary_unit = {algebra, build.add(Constant{unit.as(dtype)}, {})};
    }
    return row_of(mode).derivative(at).value();
  }

  static std::optional<double> real_constant(const OpPtr& op) {
    const auto* constant = as<Constant>(*op);
    if (constant == nullptr || constant->value.size() != 1) return std::nullopt;
    const Tensor number = constant->value.as(DType::kComplex128);
    const double* parts = number.elements<double>();
    return parts[1] == 0 ? std::optional(parts[0]) : std::nullopt;
  }

  template <class Result, class Argument>
  Result apply(DType dtype, const std::array<Argument, kMaxArity>& arguments) const {
    const std::array<const void*, kMaxArity> pointers = {arguments.data(), &arguments[1],
                                                         &arguments[2], &arguments[3]};
    Result result{};
    pointwise_loop(mode, dtype)(pointers.data(), &result, 1);
    return result;
  }

  // One element of int64 shape arithmetic, which must not wrap.
  int64_t fold_element(DType result, const std::array<int64_t, kMaxArity>& values) const {
    using enum Pointwise;
    if (mode == kWhere) return values[0] != 0 ? values[1] : values[2];
    if (result == DType::kBool) return apply<uint8_t>(DType::kInt64, values);
    const auto wrapped = apply<int64_t>(DType::kInt64, values);
    const bool may_grow = mode == kAdd || mode == kSub || mode == kMul || mode == kFma3 ||
                          mode == kFma4 || (mode == kPow && values[1] > 0);
    if (!may_grow) return wrapped;
    std::array<double, kMaxArity> floats{};
    std::ranges::copy(values, floats.begin());
    // Wrapping moves a value by 2^64, far more than rounding can.
    if (std::abs(apply<double>(DType::kFloat64, floats) - static_cast<double>(wrapped)) > 0x1p63) {
      throw LimitError("a size is too large: it overflows 64 bits");
    }
    return wrapped;
  }

  // What is left unknown here is computed when the plan runs, and cannot be a shape.
  std::optional<Size> fold_open_element(const std::array<Size, kMaxArity>& values) const {
    using enum Pointwise;
    const auto [a, b, c, d] = values;
    const bool is_positive_ratio = a.least() >= 0 && b.least() > 0;
    if (mode == kAdd) return a + b;
    if (mode == kSub) return a - b;
    if (mode == kMul) return a * b;
    if (mode == kNeg) return -a;
    if (mode == kFloorDiv && is_positive_ratio) return a / b;
    if (mode == kMod && is_positive_ratio) return a % b;
    if (mode == kWhere) return a != 0 ? b : c;
    if (mode == kMin) return smaller(a, b);
    if (mode == kMax) return larger(a, b);
    if (mode == kLt || mode == kGe) return (a < b) == (mode == kLt);
    if (mode == kGt || mode == kLe) return (a > b) == (mode == kGt);
    if (mode == kEq || mode == kNe) return (a - b == 0) == (mode == kEq);
    return std::nullopt;
  }

  void fold_elements(Infos inputs, ValueInfo& result) const {
    auto& elements = result.elements.emplace(element_count(result.shape));
    for (size_t i = 0; i < elements.size(); ++i) {
      std::array<Size, kMaxArity> values{};
      size_t known = 0;
      for (const ValueInfo* input : inputs) {
        if (!input->elements) break;
        const std::optional<Size>& value = (*input->elements)[input->elements->size() > 1 ? i : 0];
        if (!value) break;
        values[known++] = *value;
      }
      if (known < inputs.size()) continue;
      elements[i] = std::ranges::any_of(values, &Size::is_open)
                        ? fold_open_element(values)
                        : fold_element(result.dtype, {values[0], values[1], values[2], values[3]});
    }
  }
};

}  // namespace einjit::ops
