#pragma once

#include <span>
#include <utility>
#include <vector>

#include "ops/ops.h"

namespace einjit {

inline std::vector<ValueId> gather(std::span<const ValueId> table, std::span<const ValueId> ids) {
  std::vector<ValueId> values;
  values.reserve(ids.size());
  for (const ValueId id : ids) values.push_back(table[id]);
  return values;
}

// `inputs`, the replacements of the node's, cast to its dtype. An op that is split into several
// must promote before the first of them.
inline std::vector<ValueId> promote_inputs(Graph& result, const Node& node,
                                           std::vector<ValueId> inputs,
                                           std::span<const ValueInfo> infos, DType dtype) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (infos[node.inputs[i]].dtype == dtype) continue;
    inputs[i] = result.add(ops::make(ops::TypeCvt{dtype}), {inputs[i]});
  }
  return inputs;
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
  for (const ValueId id : graph.inputs) {
    replacements[id] = result.add(graph.nodes[id].op, {}, graph.nodes[id].origin);
  }
  for (ValueId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    if (node.op->kind() == OpKind::kInput) continue;
    replacements[id] = replace(result, id, gather(replacements, node.inputs));
  }
  result.inputs = gather(replacements, graph.inputs);
  result.outputs = gather(replacements, graph.outputs);
  return result;
}

}  // namespace einjit
