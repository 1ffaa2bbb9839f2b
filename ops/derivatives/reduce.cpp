#include "ops/derivatives/builder.h"
#include "ops/geometry.h"
#include "ops/rules.h"

namespace einjit::ops {
namespace {

using enum Pointwise;

// Another reduction over the node's axes.
ValueId reduce_alike(const Reduce& op, Derivation& node, ReduceMode mode, ValueId value) {
  std::vector<ValueId> arguments = node.inputs;
  arguments[0] = value;
  return node.builder.add(Reduce{mode, op.axis}, arguments);
}

// How many elements go into each of the result's, as a scalar.
ValueId count_folded(const Reduce& op, Derivation& node) {
  GraphBuilder& build = node.builder;
  const ValueId x = node.inputs[0];
  const auto size_of = [&build](ValueId value) {
    return build.add(Reduce{ReduceMode::kProduct, 0}, {build.shape_of(value)});
  };
  const ValueId count = op.axis ? build.extent_of(x, normalize_axis(*op.axis, build.rank(x)))
                                : build.apply(kFloorDiv, size_of(x), size_of(node.result));
  return build.cast(build.add(RemoveAxis{{0}}, {count}), carrier_of(real_of(build.dtype(x))));
}

// Ties share the derivative equally.
ValueId share_of_extreme(const Reduce& op, Derivation& node) {
  GraphBuilder& build = node.builder;
  const ValueId x = node.inputs[0];
  const ValueId chosen =
      build.cast(build.apply(kEq, x, node.result), carrier_of(real_of(build.dtype(x))));
  return build.apply(kDiv, chosen, reduce_alike(op, node, ReduceMode::kSum, chosen));
}

// For each element, the product of the others, with no division by zero.
ValueId product_of_others(const Reduce& op, Derivation& node) {
  GraphBuilder& build = node.builder;
  const ValueId x = node.inputs[0];
  const ValueId zero = build.number(0, x);
  const ValueId one = build.number(1, x);
  const auto sum_of_others = [&](ValueId value) {
    return build.apply(kSub, reduce_alike(op, node, ReduceMode::kSum, value), value);
  };
  const ValueId is_zero = build.apply(kEq, x, zero);
  const ValueId nonzero = build.apply(kWhere, is_zero, one, x);
  const ValueId rest =
      build.apply(kDiv, reduce_alike(op, node, ReduceMode::kProduct, nonzero), nonzero);
  const ValueId other_zeros = sum_of_others(build.cast(is_zero, build.dtype(one)));
  // A lone other zero is kept as a factor, since the second derivative depends on it.
  const ValueId lone_zero = build.apply(kWhere, build.apply(kEq, other_zeros, one),
                                        sum_of_others(build.apply(kWhere, is_zero, x, zero)), zero);
  return build.apply(kMul, rest,
                     build.apply(kWhere, build.apply(kEq, other_zeros, zero), one, lone_zero));
}

bool is_linear(ReduceMode mode) { return mode == ReduceMode::kSum || mode == ReduceMode::kMean; }

// The result's derivative by each element.
ValueId slopes(const Reduce& op, Derivation& node) {
  if (op.mode == ReduceMode::kSumSqr) return node.builder.sum(node.inputs[0], node.inputs[0]);
  return op.mode == ReduceMode::kProduct ? product_of_others(op, node) : share_of_extreme(op, node);
}

}  // namespace

template <>
ValueId OpOf<Reduce>::vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
  GraphBuilder& build = node.builder;
  if (!is_linear(parameters_.mode)) {
    return build.apply(kMul, cotangent, build.conj(slopes(parameters_, node)));
  }
  if (parameters_.mode == ReduceMode::kMean) {
    cotangent = build.apply(kDiv, cotangent, count_folded(parameters_, node));
  }
  return build.broadcast_like(cotangent, node.inputs[0]);
}

template <>
ValueId OpOf<Reduce>::jvp(Derivation& node, Tangents tangents) const {
  if (is_linear(parameters_.mode)) return node.reapply(tangents[0]);
  const ValueId terms = node.builder.apply(kMul, tangents[0], slopes(parameters_, node));
  return reduce_alike(parameters_, node, ReduceMode::kSum, terms);
}

}  // namespace einjit::ops
