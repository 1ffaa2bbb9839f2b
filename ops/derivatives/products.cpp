// Derivatives of the ops that multiply and sum. Each is again such an op, so that the optimiser
// sees one contraction.
#include "ops/derivatives/builder.h"
#include "ops/einsum/network.h"
#include "ops/rules.h"

namespace einjit::ops {
namespace {

ValueId product_rule(Derivation& node, Tangents tangents) {
  const OpPtr op = node.builder.graph().nodes[node.result].op;
  ValueId total = kNoValue;
  for (size_t i = 0; i < tangents.size(); ++i) {
    if (tangents[i] == kNoValue) continue;
    std::vector<ValueId> factors = node.inputs;
    factors[i] = tangents[i];
    total = node.builder.sum(total, node.builder.add(op, factors));
  }
  return total;
}

template <class Product>
ValueId matrix_gradient(const Product& op, Derivation& node, ValueId cotangent, int input) {
  GraphBuilder& build = node.builder;
  const ValueId other = build.conj(node.inputs[1 - input]);
  if (input == 0) {
    return op.transpose_a ? build.add(Product{op.transpose_b, true}, {other, cotangent})
                          : build.add(Product{false, !op.transpose_b}, {cotangent, other});
  }
  return op.transpose_b ? build.add(Product{true, op.transpose_a}, {cotangent, other})
                        : build.add(Product{!op.transpose_a, false}, {other, cotangent});
}

// The einsum of the cotangent and the other operands. It has an axis for each of the operand's,
// of extent 1 where a label is repeated or is in none of them.
ValueId contract_others(const Equation& equation, Derivation& node, ValueId cotangent, int input) {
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
  return build.shuffle(build.add(Einsum{to_string(make_equation(terms, kept))}, factors), pattern);
}

// Where the operand was broadcast its gradient is summed; where the others were, it is broadcast.
ValueId fit_to_operand(GraphBuilder& build, ValueId gradient, ValueId operand) {
  if (!all_known(build.info(operand).shape)) {
    const ValueId one = build.integers({1});
    const ValueId stretched = build.apply(Pointwise::kEq, build.shape_of(operand), one);
    const ValueId shape = build.apply(Pointwise::kWhere, stretched, one, build.shape_of(gradient));
    gradient = build.add(Reduce{}, {gradient, shape});
  }
  return build.broadcast_like(gradient, operand);
}

}  // namespace

template <>
ValueId OpOf<MatrixMul>::vjp(Derivation& node, ValueId cotangent, int input) const {
  return matrix_gradient(parameters_, node, cotangent, input);
}

template <>
ValueId OpOf<MatrixMul>::jvp(Derivation& node, Tangents tangents) const {
  return product_rule(node, tangents);
}

template <>
ValueId OpOf<BatchedMatrixMul>::vjp(Derivation& node, ValueId cotangent, int input) const {
  return matrix_gradient(parameters_, node, cotangent, input);
}

template <>
ValueId OpOf<BatchedMatrixMul>::jvp(Derivation& node, Tangents tangents) const {
  return product_rule(node, tangents);
}

template <>
ValueId OpOf<Einsum>::vjp(Derivation& node, ValueId cotangent, int input) const {
  GraphBuilder& build = node.builder;
  std::vector<Dims> shapes;
  for (const ValueId operand : node.inputs) shapes.push_back(build.info(operand).shape);
  const Equation equation = bind_shapes(parameters_.equation, shapes);
  const ValueId operand = node.inputs[input];
  ValueId gradient =
      fit_to_operand(build, contract_others(equation, node, cotangent, input), operand);
  const Labels& own = equation.operands[input];
  for (int axis = 0; axis < std::ssize(own); ++axis) {
    const int first = axis_of(own, own[axis]);
    if (first != axis) gradient = build.keep_diagonal(gradient, operand, first, axis, 0);
  }
  return gradient;
}

template <>
ValueId OpOf<Einsum>::jvp(Derivation& node, Tangents tangents) const {
  return product_rule(node, tangents);
}

}  // namespace einjit::ops
