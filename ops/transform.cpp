#include "ops/transform.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "core/error.h"
#include "ops/bytes.h"
#include "ops/einsum/greedy.h"
#include "ops/indexing/index_items.h"
#include "ops/ops.h"
#include "ops/rewrite.h"

namespace einjit {
namespace {

// Equal for ops that are known to mean the same. Large ones are compared by address.
std::string identity_of(const Op& op) {
  const auto* constant = ops::as<ops::Constant>(op);
  const bool large = op.kind() == OpKind::kCustomGrad ||
                     (constant != nullptr && constant->value.size() > kMaxElements);
  return large ? concat('@', reinterpret_cast<uintptr_t>(&op)) : bytes_of(op);
}

}  // namespace

std::vector<bool> live_nodes(const Graph& graph) {
  std::vector<bool> live(graph.nodes.size());
  for (const ValueId output : graph.outputs) live[output] = true;
  for (size_t id = graph.nodes.size(); id-- > 0;) {
    if (!live[id]) continue;
    for (const ValueId input : graph.nodes[id].inputs) live[input] = true;
  }
  return live;
}

bool are_computed_alike(const Graph& graph, ValueId first, ValueId second) {
  std::set<std::pair<ValueId, ValueId>> seen;
  for (std::vector pending = {std::pair(first, second)}; !pending.empty();) {
    const auto pair = pending.back();
    pending.pop_back();
    if (pair.first == pair.second || !seen.insert(pair).second) continue;
    const Node& a = graph.nodes.at(pair.first);
    const Node& b = graph.nodes.at(pair.second);
    if (a.op->is_input() || a.inputs.size() != b.inputs.size() ||
        (a.op != b.op && identity_of(*a.op) != identity_of(*b.op)))
      return false;
    for (size_t i = 0; i < a.inputs.size(); ++i) pending.emplace_back(a.inputs[i], b.inputs[i]);
  }
  return true;
}

std::vector<ValueId> inline_graph(Graph& graph, const Graph& callee,
                                  std::span<const ValueId> arguments) {
  if (arguments.size() != callee.inputs.size()) {
    throw ValueError(concat("subgraph '", callee.name, "' takes ", callee.inputs.size(),
                            " inputs, not ", arguments.size()));
  }
  std::vector<ValueId> copies(callee.nodes.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::optional<DType> cast = ops::as<ops::Input>(*callee.nodes[callee.inputs[i]].op)->cast;
    copies[callee.inputs[i]] =
        cast ? graph.add(ops::make(ops::TypeCvt{*cast}), {arguments[i]}) : arguments[i];
  }
  if (callee.einsum) {
    // As one node it keeps its checks, and its derivatives do not depend on the written order.
    copies[callee.outputs[0]] = graph.add(callee.einsum, gather(copies, callee.inputs));
  } else {
    for (size_t id = 0; id < callee.nodes.size(); ++id) {
      const Node& node = callee.nodes[id];
      if (node.op->kind() == OpKind::kInput) continue;
      copies[id] = graph.add(node.op, gather(copies, node.inputs), node.origin);
    }
  }
  std::vector<ValueId> outputs = gather(copies, callee.outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (callee.output_has_grad[i]) continue;
    outputs[i] = graph.add(ops::make(ops::StopGradient{}), {outputs[i]});
  }
  return outputs;
}

Graph simplify(const Graph& graph) {
  const std::vector<bool> live = live_nodes(graph);
  std::unordered_map<std::string, ValueId> seen;
  return rewrite(graph, [&](Graph& result, ValueId id, std::vector<ValueId> inputs) {
    if (!live[id]) return kNoValue;
    const Node& node = graph.nodes[id];
    std::string key = identity_of(*node.op);
    for (const ValueId input : inputs) key += concat(',', input);
    const auto [entry, is_new] = seen.try_emplace(std::move(key));
    if (is_new) entry->second = result.add(node.op, std::move(inputs), node.origin);
    return entry->second;
  });
}

std::vector<int> shape_inputs(const Graph& graph) {
  std::vector<bool> decides(graph.nodes.size());
  for (size_t id = graph.nodes.size(); id-- > 0;) {
    const Node& node = graph.nodes[id];
    const OpKind kind = node.op->kind();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool passes_on = decides[id] && kind != OpKind::kGetVarShape;
      const bool is_shape = node.op->is_shape_input(i) && !ops::holds_index_item(*node.op, i);
      if (passes_on || is_shape) decides[node.inputs[i]] = true;
    }
  }
  std::vector<int> found;
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    if (decides[graph.inputs[i]]) found.push_back(i);
  }
  return found;
}

Graph bind_inputs(const Graph& graph, std::span<const int> inputs, std::span<const Tensor> values) {
  ensure(inputs.size() == values.size(), "each bound input needs one value");
  std::vector<OpPtr> constants(graph.nodes.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueId id = graph.inputs.at(inputs[i]);
    const std::optional<DType> cast = ops::as<ops::Input>(*graph.nodes[id].op)->cast;
    constants[id] = ops::make(ops::Constant{values[i].as(cast.value_or(values[i].dtype))});
  }
  return simplify(rewrite(graph, [&](Graph& result, ValueId id, std::vector<ValueId> arguments) {
    const Node& node = graph.nodes[id];
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (const OpPtr& constant = constants[node.inputs[i]])
        arguments[i] = result.add(constant, {});
    }
    return result.add(node.op, std::move(arguments), node.origin);
  }));
}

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

std::optional<Graph> decompose(const Graph& graph, std::span<const ValueInfo> infos) {
  std::map<ValueId, GraphPtr> replacements;
  std::vector<const ValueInfo*> arguments;
  for (ValueId id = 0; id < std::ssize(graph.nodes); ++id) {
    arguments.clear();
    for (const ValueId input : graph.nodes[id].inputs) arguments.push_back(&infos[input]);
    if (GraphPtr parts = graph.nodes[id].op->decomposition(arguments)) replacements[id] = parts;
  }
  if (replacements.empty()) return ops::with_index_items_as_data(graph, infos);
  return rewrite(graph, [&](Graph& result, ValueId id, std::vector<ValueId> inputs) {
    if (replacements.contains(id)) return inline_graph(result, *replacements[id], inputs)[0];
    return result.add(graph.nodes[id].op, std::move(inputs), graph.nodes[id].origin);
  });
}

Graph expand_einsums(const Graph& graph, std::span<const ValueInfo> inputs) {
  const std::vector<ValueInfo> infos = infer_graph(graph, inputs);
  return rewrite(graph, [&](Graph& result, ValueId id, std::vector<ValueId> operands) {
    const Node& node = graph.nodes[id];
    const auto* einsum = ops::as<ops::Einsum>(*node.op);
    if (einsum == nullptr) return result.add(node.op, std::move(operands), node.origin);
    std::vector<Dims> shapes;
    for (const ValueId input : node.inputs) shapes.push_back(infos[input].shape);
    operands = promote_inputs(result, node, operands, infos, infos[id].dtype);
    const Equation equation = bind_shapes(einsum->equation, shapes);
    const ContractionPath path = greedy_path(equation, label_extents(equation, shapes));
    return expand_einsum(result, equation, operands, Strategy::kMatmul, &path);
  });
}

int64_t bytes_of(const Graph& graph) {
  constexpr int64_t kBytesPerNode = 192;
  int64_t bytes = (kBytesPerNode * std::ssize(graph.nodes)) + std::ssize(graph.equation);
  for (const Node& node : graph.nodes) {
    if (const auto* constant = ops::as<ops::Constant>(*node.op))
      bytes += constant->value.size() * item_size(constant->value.dtype);
    if (const auto* repeat = ops::as<ops::Repeat>(*node.op)) bytes += bytes_of(*repeat->body);
  }
  return bytes;
}

}  // namespace einjit
