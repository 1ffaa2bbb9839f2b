#pragma once

#include <algorithm>

#include "ops/einsum/network.h"
#include "ops/einsum/reference.h"
#include "ops/primitives/reduce.h"
#include "ops/rules.h"

namespace einjit::ops {

// Its derivatives are einsums again, so that the optimiser sees one contraction.
struct Einsum {
  std::string equation;

  void fields(Fields& field) { field("equation", equation); }
  void validate() const { parse_equation(equation); }

  ValueInfo infer(Infos inputs) const {
    std::vector<Sizes> shapes;
    shapes.reserve(inputs.size());
    for (const ValueInfo* input : inputs) shapes.push_back(input->shape);
    const Equation bound = bind_shapes(equation, shapes);
    // The output's labels are numbered first.
    ValueInfo result{common_dtype(inputs), label_extents(bound, shapes)};
    result.shape.resize(bound.output.size());
    return result;
  }

  Tensor evaluate(Tensors inputs, const ValueInfo& result) const {
    std::vector<Dims> shapes;
    for (const Tensor& input : inputs) shapes.push_back(input.shape);
    return evaluate_einsum(bind_shapes(equation, shapes), inputs, result.dtype);
  }

  ValueId vjp(Derivation& node, ValueId cotangent, int input) const {
    GraphBuilder& build = node.builder;
    std::vector<Dims> shapes;
    for (const ValueId operand : node.inputs) shapes.push_back(build.info(operand).shape);
    const Equation bound = bind_shapes(equation, shapes);
    const ValueId operand = node.inputs[input];
    ValueId gradient =
        fit_to_operand(build, contract_others(bound, node, cotangent, input), operand);
    const Labels& own = bound.operands[input];
    for (int axis = 0; axis < std::ssize(own); ++axis) {
      const int first = axis_of(own, own[axis]);
      if (first != axis) gradient = build.keep_diagonal(gradient, operand, first, axis, 0);
    }
    return gradient;
  }

  static ValueId jvp(Derivation& node, Tangents tangents) {
    const OpPtr op = node.builder.op_of(node.result);
    ValueId total = kNoValue;
    for (size_t i = 0; i < tangents.size(); ++i) {
      if (tangents[i] == kNoValue) continue;
      std::vector<ValueId> factors = node.inputs;
      factors[i] = tangents[i];
      total = node.builder.sum(total, node.builder.add(op, factors));
    }
    return total;
  }

  ValueId batch(Batching& node) const {
    Equation bound = bind_shapes(equation, node.item_shapes);
    const int label = static_cast<int>(label_extents(bound, node.item_shapes).size());
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.is_batched[i]) bound.operands[i].insert(bound.operands[i].begin(), label);
    }
    bound.output.insert(bound.output.begin(), label);
    return node.builder.add(Einsum{to_string(make_equation(bound.operands, bound.output))},
                            node.inputs);
  }

 private:
  // The einsum of the cotangent and the other operands. It has an axis for each of the operand's,
  // of extent 1 where a label is repeated or is in none of them.
  static ValueId contract_others(const Equation& equation, Derivation& node, ValueId cotangent,
                                 int input) {
    GraphBuilder& build = node.builder;
    std::vector<Labels> terms = equation.operands;
    std::vector<ValueId> factors = node.inputs;
    for (int i = 0; i < std::ssize(factors); ++i) {
      factors[i] = i == input ? cotangent : build.conj(factors[i]);
    }
    terms[input] = equation.output;
    const Labels& own = equation.operands[input];
    Labels kept;
    std::vector<int> pattern;
    for (size_t axis = 0; axis < own.size(); ++axis) {
      const int label = own[axis];
      const bool keeps =
          build.info(node.inputs[input]).shape[axis] != 1 && !contains(kept, label) &&
          std::ranges::any_of(terms, [label](const Labels& term) { return contains(term, label); });
      pattern.push_back(keeps ? static_cast<int>(kept.size()) : -1);
      if (keeps) kept.push_back(label);
    }
    return build.shuffle(build.add(Einsum{to_string(make_equation(terms, kept))}, factors),
                         pattern);
  }

  // Where the operand was broadcast its gradient is summed; where the others were, it is broadcast.
  static ValueId fit_to_operand(GraphBuilder& build, ValueId gradient, ValueId operand) {
    if (!all_known(build.info(operand).shape)) {
      const ValueId one = build.integers({1});
      const ValueId stretched = build.apply(Pointwise::kEq, build.shape_of(operand), one);
      const ValueId shape =
          build.apply(Pointwise::kWhere, stretched, one, build.shape_of(gradient));
      gradient = build.add(Reduce{}, {gradient, shape});
    }
    return build.broadcast_like(gradient, operand);
  }
};

}  // namespace einjit::ops
