// Applies the ops' derivative rules to a whole graph, backward or forward.
#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/interrupt.h"
#include "ops/builder.h"
#include "ops/einsum/greedy.h"
#include "ops/einsum/network.h"
#include "ops/rewrite.h"
#include "ops/transform.h"

namespace einjit {
namespace {

// Without sizes no one order of pairs suits every call, so each gradient stays one einsum for the
// optimiser to order. That is quadratic in the operands, hence this bound.
constexpr size_t kMaxUnsplitOperands = 16;

void check_indices(const Graph& graph, std::span<const int> indices, size_t count, const char* of) {
  for (const int index : indices) {
    if (index >= 0 && std::cmp_less(index, count)) continue;
    throw ValueError(concat("subgraph '", graph.name, "' has no ", of, ' ', index));
  }
}

// An einsum's graph as one node, which has no written order to differentiate.
Graph with_whole_einsum(const Graph& graph) {
  Graph result = graph;
  if (graph.einsum) result.outputs = {result.add(graph.einsum, graph.inputs)};
  result.equation.clear();
  result.einsum.reset();
  return simplify(result);
}

// Which values the chosen inputs move.
std::vector<bool> active_values(const Graph& graph, std::span<const ValueInfo> inputs,
                                std::span<const int> chosen) {
  const std::vector<ValueInfo> infos = infer_graph(graph, inputs);
  std::vector<bool> active(graph.nodes.size());
  for (const int input : chosen) active[graph.inputs[input]] = is_inexact(inputs[input].dtype);
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    const bool moved = active[id] || std::ranges::any_of(
                                         node.inputs, [&](ValueId input) { return active[input]; });
    active[id] = moved && is_inexact(infos[id].dtype) && node.op->kind() != OpKind::kStopGradient;
  }
  return active;
}

ValueId add_pairs(Graph& graph, const Equation& equation, std::vector<ValueId> values,
                  const ContractionPath& path) {
  Network network(equation);
  std::vector<Labels> terms = equation.operands;
  const std::vector<TermPair> steps = pairwise_steps(network.size(), &path);
  for (const TermPair& step : steps) {
    const auto [a, b] = step;
    const int joined = network.join(a, b);
    terms.push_back(&step == &steps.back() ? equation.output : network.labels(joined));
    const Equation pair = make_equation(std::vector{terms[a], terms[b]}, terms.back());
    values.push_back(graph.add(ops::make(ops::Einsum{to_string(pair)}), {values[a], values[b]}));
  }
  return values.back();
}

// Splits einsums with several moving operands into pairs, whose results the derivatives share.
Graph split_einsums(const Graph& graph, std::span<const ValueInfo> inputs,
                    std::span<const int> chosen, const PathFinder& find_path) {
  if (!splits_einsums(graph)) return graph;
  const std::vector<ValueInfo> infos = infer_graph(graph, inputs);
  const std::vector<bool> active = active_values(graph, inputs, chosen);
  return rewrite(graph, [&](Graph& result, ValueId id, std::vector<ValueId> operands) {
    const Node& node = graph.nodes[id];
    const auto* einsum = ops::as<ops::Einsum>(*node.op);
    std::vector<Dims> shapes;
    for (const ValueId input : node.inputs) shapes.push_back(infos[input].shape);
    const bool sized = std::ranges::all_of(shapes, all_known);
    if (einsum == nullptr || operands.size() < 3 ||
        (!sized && shapes.size() <= kMaxUnsplitOperands) ||
        std::ranges::count_if(node.inputs, [&](ValueId input) { return active[input]; }) < 2) {
      return result.add(node.op, std::move(operands), node.origin);
    }
    const Equation equation = bind_shapes(einsum->equation, shapes);
    const Dims extents = label_extents(equation, shapes);
    return add_pairs(
        result, equation, promote_inputs(result, node, operands, infos, infos[id].dtype),
        sized && find_path ? find_path(equation, extents) : greedy_path(equation, extents));
  });
}

// A graph being extended by the derivatives of the nodes that it starts with.
class Differentiator {
 public:
  Differentiator(const Graph& graph, std::span<const ValueInfo> inputs, std::span<const int> chosen,
                 const PathFinder& find_path)
      : primal_(split_einsums(with_whole_einsum(graph), inputs, chosen, find_path)),
        active_(active_values(primal_, inputs, chosen)),
        build_(primal_, inputs),
        derivatives_(primal_.nodes.size(), kNoValue) {}

  void seed_input(int input) {
    const ValueId value = primal_.inputs[input];
    accumulate(value, build_.add_input(value));
  }

  void seed_output(int output) {
    const ValueId value = primal_.outputs[output];
    const ValueId cotangent = build_.add_input(value);
    if (primal_.output_has_grad[output]) accumulate(value, cotangent);
  }

  void run_backward() {
    for (auto id = static_cast<ValueId>(derivatives_.size()); id-- > 0;) {
      if (derivatives_[id] == kNoValue) continue;
      check_interrupt();
      const Op& op = *primal_.nodes[id].op;
      const ValueId cotangent = derivatives_[id];
      Derivation node(build_, id);
      if (op.kind() == OpKind::kCustomGrad) node.cotangents = take_cotangents_of_call(id);
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        if (active_[node.inputs[i]]) accumulate(node.inputs[i], op.vjp(node, cotangent, i));
      }
    }
  }

  void run_forward() {
    for (ValueId id = 0; id < std::ssize(derivatives_); ++id) {
      const std::vector<ValueId> tangents = gather(derivatives_, primal_.nodes[id].inputs);
      if (!active_[id] || std::ranges::count(tangents, kNoValue) == std::ssize(tangents)) continue;
      check_interrupt();
      Derivation node(build_, id);
      accumulate(id, primal_.nodes[id].op->jvp(node, tangents));
    }
  }

  ValueId gradient_of(int input, DType dtype) {
    return build_.cast(derivative_of(primal_.inputs[input], true), dtype);
  }

  ValueId tangent_of(size_t output) {
    const ValueId value = primal_.outputs[output];
    return build_.cast(derivative_of(value, primal_.output_has_grad[output]), build_.dtype(value));
  }

  Graph finish(const char* suffix, std::vector<ValueId> outputs) {
    Graph& graph = build_.graph();
    graph.name += suffix;
    graph.output_has_grad.assign(outputs.size(), true);
    graph.outputs = std::move(outputs);
    return simplify(graph);
  }

 private:
  void accumulate(ValueId value, ValueId term) {
    if (!active_[value] || term == kNoValue) return;
    // A cast to a half type would round, and intermediates are not rounded.
    const DType dtype = build_.dtype(value);
    if (build_.dtype(term) != dtype) term = build_.cast(term, carrier_of(dtype));
    derivatives_[value] = build_.sum(derivatives_[value], term);
  }

  ValueId derivative_of(ValueId value, bool flows) {
    return flows && derivatives_[value] != kNoValue ? derivatives_[value]
                                                    : build_.zeros_like(value);
  }

  // A custom gradient runs once for all outputs of a call, whose markers are adjacent.
  std::vector<ValueId> take_cotangents_of_call(ValueId last) {
    const std::span<const ValueId> call = std::span(primal_.nodes[last].inputs).subspan(1);
    int bound = ops::as<ops::CustomGrad>(*primal_.nodes[last].op)->output + 1;
    std::vector<ValueId> cotangents(bound, kNoValue);
    for (ValueId id = last; id >= 0; --id) {
      const Node& node = primal_.nodes[id];
      const auto* marker = ops::as<ops::CustomGrad>(*node.op);
      if (marker == nullptr || marker->output >= bound ||
          !std::ranges::equal(std::span(node.inputs).subspan(1), call)) {
        break;
      }
      bound = marker->output;
      cotangents[bound] = std::exchange(derivatives_[id], kNoValue);
    }
    return cotangents;
  }

  Graph primal_;
  std::vector<bool> active_;
  GraphBuilder build_;
  std::vector<ValueId> derivatives_;  // Each primal value's cotangent or tangent.
};

}  // namespace

bool splits_einsums(const Graph& graph) {
  if (graph.einsum) return graph.inputs.size() >= 3;
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.op->kind() == OpKind::kEinsum && node.inputs.size() >= 3;
  });
}

Graph vjp_graph(const Graph& graph, std::span<const ValueInfo> inputs, std::span<const int> wanted,
                std::span<const int> outputs, const PathFinder& find_path) {
  check_indices(graph, wanted, graph.inputs.size(), "input");
  check_indices(graph, outputs, graph.outputs.size(), "output");
  Differentiator differentiator(graph, inputs, wanted, find_path);
  for (const int output : outputs) differentiator.seed_output(output);
  differentiator.run_backward();
  std::vector<ValueId> gradients;
  for (const int input : wanted)
    gradients.push_back(differentiator.gradient_of(input, inputs[input].dtype));
  return differentiator.finish(".vjp", std::move(gradients));
}

Graph jvp_graph(const Graph& graph, std::span<const ValueInfo> inputs, std::span<const int> moved,
                const PathFinder& find_path) {
  check_indices(graph, moved, graph.inputs.size(), "input");
  Differentiator differentiator(graph, inputs, moved, find_path);
  for (const int input : moved) differentiator.seed_input(input);
  differentiator.run_forward();
  std::vector<ValueId> tangents(graph.outputs.size());
  for (size_t i = 0; i < tangents.size(); ++i) tangents[i] = differentiator.tangent_of(i);
  return differentiator.finish(".jvp", std::move(tangents));
}

}  // namespace einjit
