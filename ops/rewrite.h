#pragma once

#include <span>
#include <utility>
#include <vector>

#include "core/graph.h"

namespace einjit {

inline std::vector<ValueId> gather(std::span<const ValueId> table, std::span<const ValueId> ids) {
  std::vector<ValueId> values;
  values.reserve(ids.size());
  for (const ValueId id : ids) values.push_back(table[id]);
  return values;
}

// A graph with the same inputs and outputs, in which replace(result, id, inputs) stands for each
// other node. It is given the replacements of that node's inputs.
template <class Replace>
Graph rewrite(const Graph& graph, Replace replace) {
  Graph result{.name = graph.name,
               .dtype = graph.dtype,
               .output_has_grad = graph.output_has_grad,
               .equation = graph.equation,
               .einsum = graph.einsum};
  std::vector<ValueId> replacements(graph.nodes.size(), kNoValue);
  for (ValueId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    replacements[id] = node.op->kind() == OpKind::kInput
                           ? result.add(node.op, {}, node.origin)
                           : replace(result, id, gather(replacements, node.inputs));
  }
  result.inputs = gather(replacements, graph.inputs);
  result.outputs = gather(replacements, graph.outputs);
  return result;
}

}  // namespace einjit
