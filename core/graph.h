#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/op.h"

namespace einjit {

struct Node {
  OpPtr op;
  std::vector<ValueId> inputs;  // Earlier nodes.
  std::string origin;           // The line of the user's code that added it, for errors.
};

// A flat value: node i computes value i. It holds no sizes, and ranks and dtypes only where an
// op states them, so one graph serves every call.
struct Graph {
  std::string name;
  DType dtype = DType::kFloat32;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<bool> output_has_grad;
  // Set when the whole graph is one einsum of its inputs: the canonical spelling, with no ellipsis.
  std::string equation;
  // That einsum as one op. It checks the inputs first, so that a size error names a label.
  OpPtr einsum;

  // An Input node must also be listed in `inputs`.
  ValueId add(OpPtr op, std::vector<ValueId> arguments, std::string origin = {});
};

using GraphPtr = std::shared_ptr<const Graph>;

// What is known of every value. An error names the graph, the op, its inputs' shapes and origin.
std::vector<ValueInfo> infer_graph(const Graph& graph, std::span<const ValueInfo> inputs);

// Runs the ops one at a time through their references. Outputs have their declared dtypes.
std::vector<Tensor> interpret(const Graph& graph, std::span<const View> inputs);

// Throws ValueError for a malformed graph.
void verify(const Graph& graph);

std::string to_string(const Graph& graph);

}  // namespace einjit
