// Ops with no derivative, and the one that brings its own.
#include "ops/derivatives/builder.h"
#include "ops/rules.h"
#include "ops/transform.h"

namespace einjit {
namespace ops {
namespace {

// A CustomGrad's inputs are its own output, the subgraph's inputs, then all the subgraph's outputs.
// This gives the backward graph's arguments, with zeros for the cotangents that are absent.
std::vector<ValueId> backward_arguments(const CustomGrad& op, Derivation& node) {
  std::vector<ValueId> arguments(node.inputs.begin() + 1, node.inputs.end());
  const std::span outputs = std::span(arguments).subspan(op.backward->outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const bool given = i < node.cotangents.size() && node.cotangents[i] != kNoValue;
    outputs[i] = given ? node.cotangents[i] : node.builder.zeros_like(outputs[i]);
  }
  return arguments;
}

// A body may leave a gradient to be summed to its input's shape, or give one of lower rank.
ValueId fit(GraphBuilder& build, ValueId value, ValueId like, bool transposed) {
  const int excess = build.rank(value) - build.rank(like);
  const bool sums = transposed ? excess > 0 : excess >= 0;
  return sums ? build.sum_like(value, like) : build.broadcast_like(value, like);
}

}  // namespace

#define EINJIT_NO_DERIVATIVE(Name)                                                            \
  template <>                                                                                 \
  ValueId OpOf<Name>::vjp(Derivation& /*node*/, ValueId /*cotangent*/, int /*input*/) const { \
    return kNoValue;                                                                          \
  }                                                                                           \
  template <>                                                                                 \
  ValueId OpOf<Name>::jvp(Derivation& /*node*/, Tangents /*tangents*/) const {                \
    return kNoValue;                                                                          \
  }
EINJIT_NO_DERIVATIVE(Input)
EINJIT_NO_DERIVATIVE(Constant)
EINJIT_NO_DERIVATIVE(GetVarShape)
EINJIT_NO_DERIVATIVE(Iota)
EINJIT_NO_DERIVATIVE(StopGradient)
#undef EINJIT_NO_DERIVATIVE

template <>
ValueId OpOf<CustomGrad>::vjp(Derivation& node, ValueId /*cotangent*/, int input) const {
  const Graph& backward = *parameters_.backward;
  if (input == 0 || input > std::ssize(backward.outputs) || !backward.output_has_grad[input - 1]) {
    return kNoValue;
  }
  GraphBuilder& build = node.builder;
  if (node.shared.empty())
    node.shared = build.call(backward, backward_arguments(parameters_, node));
  return fit(build, node.shared[input - 1], node.inputs[input], false);
}

// The backward graph is linear in the cotangent, and its transpose is the forward derivative.
template <>
ValueId OpOf<CustomGrad>::jvp(Derivation& node, Tangents tangents) const {
  GraphBuilder& build = node.builder;
  const Graph& backward = *parameters_.backward;
  const auto input_count = static_cast<int>(backward.outputs.size());
  std::vector<ValueId> arguments = backward_arguments(parameters_, node);
  std::vector<ValueInfo> given;
  for (const ValueId argument : arguments) given.push_back(build.info(argument));
  const std::vector<ValueId> gradients = build.call(backward, arguments);
  std::vector<int> moved;
  for (int i = 0; i < input_count; ++i) {
    if (tangents[i + 1] == kNoValue || !backward.output_has_grad[i]) continue;
    moved.push_back(i);
    arguments.push_back(fit(build, tangents[i + 1], gradients[i], true));
  }
  const int wanted = input_count + parameters_.output;
  return build.call(vjp_graph(backward, given, {&wanted, 1}, moved), arguments)[0];
}

}  // namespace ops

Graph with_custom_grad(const Graph& forward, GraphPtr backward) {
  if (backward->inputs.size() != forward.inputs.size() + forward.outputs.size() ||
      backward->outputs.size() != forward.inputs.size()) {
    throw ValueError(concat("the gradient of subgraph '", forward.name,
                            "' must take its inputs and a cotangent per output, and give a "
                            "gradient per input"));
  }
  Graph graph = forward;
  graph.equation.clear();
  graph.einsum.reset();
  std::vector<ValueId> arguments = {kNoValue};
  arguments.insert(arguments.end(), forward.inputs.begin(), forward.inputs.end());
  arguments.insert(arguments.end(), forward.outputs.begin(), forward.outputs.end());
  for (int i = 0; i < std::ssize(forward.outputs); ++i) {
    arguments[0] = forward.outputs[i];
    graph.outputs[i] = graph.add(ops::make(ops::CustomGrad{backward, i}), arguments);
  }
  return graph;
}

}  // namespace einjit
