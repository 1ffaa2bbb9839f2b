// Derivatives of the ops that only move elements. Each is linear in its tensor inputs.
#include <algorithm>

#include "ops/derivatives/builder.h"
#include "ops/geometry.h"
#include "ops/rules.h"

namespace einjit::ops {
namespace {

template <class Shuffle>
ValueId shuffle_back(const Shuffle& op, Derivation& node, ValueId cotangent) {
  std::vector<int> inverse(node.builder.rank(node.inputs[0]), -1);
  const std::vector<int> pattern = pattern_of(op, inverse.size());
  for (int axis = 0; axis < std::ssize(pattern); ++axis) {
    if (pattern[axis] >= 0) inverse[pattern[axis]] = axis;
  }
  return node.builder.shuffle(cotangent, inverse);
}

SliceItem range_on(int axis) { return {.axis = axis, .has_begin = true, .has_end = true}; }

// `tensors`, then the node's inputs from `first_value` on: the values of its slice.
std::vector<ValueId> with_values(std::vector<ValueId> tensors, const Derivation& node,
                                 int first_value) {
  tensors.insert(tensors.end(), node.inputs.begin() + first_value, node.inputs.end());
  return tensors;
}

ValueId or_zeros(Derivation& node, Tangents tangents, size_t input) {
  return tangents[input] != kNoValue ? tangents[input]
                                     : node.builder.zeros_like(node.inputs[input]);
}

// The cotangent, padded with zeros to the length of the diagonal's first axis.
ValueId pad_diagonal(const DiagonalGeometry& geometry, Derivation& node, ValueId cotangent) {
  GraphBuilder& build = node.builder;
  std::vector<ValueId> extents = {build.extent_of(node.inputs[0], geometry.axes[0])};
  for (const int axis : geometry.others) extents.push_back(build.extent_of(node.inputs[0], axis));
  const ValueId zero = build.add(Constant{Tensor::zeros(build.dtype(cotangent), {})}, {});
  const ValueId zeros = build.add(Broadcast{}, {zero, build.add(Concat{}, extents)});
  const ValueId begin = build.integers({geometry.starts[0]});
  const ValueId end = build.sum(begin, build.extent_of(cotangent, 0));
  return build.add(SetSubtensor{{range_on(0)}}, {zeros, cotangent, begin, end});
}

}  // namespace

template <>
ValueId OpOf<RemoveAxis>::vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
  return shuffle_back(parameters_, node, cotangent);
}

template <>
ValueId OpOf<AddAxis>::vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
  return shuffle_back(parameters_, node, cotangent);
}

template <>
ValueId OpOf<Dimshuffle>::vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
  return shuffle_back(parameters_, node, cotangent);
}

template <>
ValueId OpOf<Reshape>::vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
  return node.builder.add(Reshape{}, {cotangent, node.builder.shape_of(node.inputs[0])});
}

template <>
ValueId OpOf<Broadcast>::vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
  return node.builder.sum_like(cotangent, node.inputs[0]);
}

template <>
ValueId OpOf<Diagonal>::vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
  GraphBuilder& build = node.builder;
  const ValueId x = node.inputs[0];
  const DiagonalGeometry geometry = resolve_diagonal(parameters_, build.rank(x));
  const int first = geometry.axes[0];
  const int64_t length = build.info(node.result).shape[0];
  const bool spans_first_axis =
      (parameters_.strict && geometry.starts == Dims(geometry.axes.size())) ||
      (length >= 0 && length == build.info(x).shape[first]);
  std::vector<int> pattern(build.rank(x), -1);
  pattern[first] = 0;
  for (int i = 0; i < std::ssize(geometry.others); ++i) pattern[geometry.others[i]] = i + 1;
  ValueId gradient = build.shuffle(
      spans_first_axis ? cotangent : pad_diagonal(geometry, node, cotangent), pattern);
  for (const int axis : std::span(geometry.axes).subspan(1)) {
    gradient = build.keep_diagonal(gradient, x, first, axis, parameters_.offset);
  }
  return gradient;
}

template <>
ValueId OpOf<Subtensor>::vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
  const ValueId zeros = node.builder.zeros_like(node.inputs[0]);
  return node.builder.add(SetSubtensor{parameters_.items},
                          with_values({zeros, cotangent}, node, 1));
}

#define EINJIT_LINEAR_IN_FIRST_INPUT(Name)                             \
  template <>                                                          \
  ValueId OpOf<Name>::jvp(Derivation& node, Tangents tangents) const { \
    return node.reapply(tangents[0]);                                  \
  }
EINJIT_LINEAR_IN_FIRST_INPUT(RemoveAxis)
EINJIT_LINEAR_IN_FIRST_INPUT(AddAxis)
EINJIT_LINEAR_IN_FIRST_INPUT(Dimshuffle)
EINJIT_LINEAR_IN_FIRST_INPUT(Reshape)
EINJIT_LINEAR_IN_FIRST_INPUT(Broadcast)
EINJIT_LINEAR_IN_FIRST_INPUT(Diagonal)
EINJIT_LINEAR_IN_FIRST_INPUT(Subtensor)
#undef EINJIT_LINEAR_IN_FIRST_INPUT

template <>
ValueId OpOf<SetSubtensor>::vjp(Derivation& node, ValueId cotangent, int input) const {
  GraphBuilder& build = node.builder;
  if (input == 0) {
    return build.add(parameters_, with_values({cotangent, build.number(0, cotangent)}, node, 2));
  }
  const ValueId slice = build.add(Subtensor{parameters_.items}, with_values({cotangent}, node, 2));
  return build.sum_like(slice, node.inputs[1]);
}

template <>
ValueId OpOf<SetSubtensor>::jvp(Derivation& node, Tangents tangents) const {
  return node.builder.add(
      parameters_,
      with_values({or_zeros(node, tangents, 0), or_zeros(node, tangents, 1)}, node, 2));
}

template <>
ValueId OpOf<Concat>::vjp(Derivation& node, ValueId cotangent, int input) const {
  GraphBuilder& build = node.builder;
  const int axis = normalize_axis(parameters_.axis, build.rank(node.result));
  std::vector<ValueId>& bounds = node.shared;
  if (bounds.empty()) {
    bounds.push_back(build.integers({0}));
    for (const ValueId part : node.inputs) {
      const ValueId length =
          build.rank(part) == 0 ? build.integers({1}) : build.extent_of(part, axis);
      bounds.push_back(build.sum(bounds.back(), length));
    }
  }
  if (build.rank(node.inputs[input]) == 0) {
    return build.add(Subtensor{{{.has_index = true}}}, {cotangent, bounds[input]});
  }
  return build.add(Subtensor{{range_on(axis)}}, {cotangent, bounds[input], bounds[input + 1]});
}

template <>
ValueId OpOf<Concat>::jvp(Derivation& node, Tangents tangents) const {
  std::vector<ValueId> parts(tangents.size());
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = or_zeros(node, tangents, i);
  return node.builder.add(parameters_, parts);
}

}  // namespace einjit::ops
