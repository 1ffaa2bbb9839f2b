#pragma once

#include "ops/rules.h"
#include "ops/transform.h"

namespace einjit::ops {

// The identity on its first input. It marks an output of a subgraph with a gradient of its own,
// so that the gradient survives inlining. Its other inputs serve differentiation alone: they are
// the subgraph's inputs, then all of its outputs.
struct CustomGrad {
  GraphPtr backward;
  int output = 0;

  void fields(Fields& field) {
    field("backward", backward);
    field("output", output);
  }

  void validate() const {
    if (!backward || output < 0 || output + backward->outputs.size() >= backward->inputs.size()) {
      throw ValueError("CustomGrad needs a backward graph that takes its output's cotangent");
    }
  }

  ValueInfo infer(Infos inputs) const {
    expect_inputs(inputs, 1 + backward->inputs.size());
    return *inputs[0];
  }

  static Tensor evaluate(Tensors inputs, const ValueInfo& /*result*/) { return inputs[0]; }

  ValueId vjp(Derivation& node, ValueId /*cotangent*/, int input) const {
    if (input == 0 || input > std::ssize(backward->outputs) ||
        !backward->output_has_grad[input - 1]) {
      return kNoValue;
    }
    GraphBuilder& build = node.builder;
    if (node.shared.empty()) node.shared = build.call(*backward, backward_arguments(node));
    return fit(build, node.shared[input - 1], node.inputs[input], false);
  }

  // The backward graph is linear in the cotangent, and its transpose is the forward derivative.
  ValueId jvp(Derivation& node, Tangents tangents) const {
    GraphBuilder& build = node.builder;
    const auto input_count = static_cast<int>(backward->outputs.size());
    std::vector<ValueId> arguments = backward_arguments(node);
    std::vector<ValueInfo> given;
    for (const ValueId argument : arguments) given.push_back(build.info(argument));
    const std::vector<ValueId> gradients = build.call(*backward, arguments);
    std::vector<int> moved;
    for (int i = 0; i < input_count; ++i) {
      if (tangents[i + 1] == kNoValue || !backward->output_has_grad[i]) continue;
      moved.push_back(i);
      arguments.push_back(fit(build, tangents[i + 1], gradients[i], true));
    }
    const int wanted = input_count + output;
    return build.call(vjp_graph(*backward, given, {&wanted, 1}, moved), arguments)[0];
  }

  static ValueId batch(Batching& /*node*/) {
    throw TypeError("a subgraph with a gradient of its own is mapped item by item");
  }

 private:
  // With zeros for the cotangents that are absent.
  std::vector<ValueId> backward_arguments(Derivation& node) const {
    std::vector<ValueId> arguments(node.inputs.begin() + 1, node.inputs.end());
    const std::span outputs = std::span(arguments).subspan(backward->outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const bool given = i < node.cotangents.size() && node.cotangents[i] != kNoValue;
      outputs[i] = given ? node.cotangents[i] : node.builder.zeros_like(outputs[i]);
    }
    return arguments;
  }

  // A body may leave a gradient to be summed to its input's shape, or give one of lower rank.
  static ValueId fit(GraphBuilder& build, ValueId value, ValueId like, bool transposed) {
    const int excess = build.rank(value) - build.rank(like);
    const bool sums = transposed ? excess > 0 : excess >= 0;
    return sums ? build.sum_like(value, like) : build.broadcast_like(value, like);
  }
};

}  // namespace einjit::ops
