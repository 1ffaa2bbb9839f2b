#include "core/graph.h"

#include <algorithm>
#include <utility>

#include "core/error.h"

namespace einjit {

ValueId Graph::add(OpPtr op, std::vector<ValueId> arguments, std::string origin) {
  nodes.push_back({std::move(op), std::move(arguments), std::move(origin)});
  return static_cast<ValueId>(nodes.size() - 1);
}

void verify(const Graph& graph) {
  const auto require = [&graph](bool condition, const char* problem) {
    if (!condition) throw ValueError(concat("subgraph '", graph.name, "' is malformed: ", problem));
  };
  const auto all_below = [](const std::vector<ValueId>& values, size_t end) {
    return std::ranges::all_of(
        values, [end](ValueId value) { return value >= 0 && std::cmp_less(value, end); });
  };
  std::vector<ValueId> input_nodes;
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    require(node.op != nullptr, "a node has no op");
    require(all_below(node.inputs, id), "a node reads a value that is not an earlier node");
    if (!node.op->is_input()) continue;
    require(node.inputs.empty(), "an Input node reads a value");
    input_nodes.push_back(static_cast<ValueId>(id));
  }
  std::vector<ValueId> listed = graph.inputs;
  std::ranges::sort(listed);
  require(listed == input_nodes, "its inputs are not its Input nodes");
  require(all_below(graph.outputs, graph.nodes.size()), "an output is not one of its values");
  require(graph.output_has_grad.size() == graph.outputs.size(),
          "it needs one gradient flag per output");
}

}  // namespace einjit
