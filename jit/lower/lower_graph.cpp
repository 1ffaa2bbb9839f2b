#include "jit/lower/lower_graph.h"

#include <algorithm>

#include "core/error.h"
#include "jit/ir/buffer_uses.h"
#include "jit/ir/indexing.h"
#include "jit/lower/phases.h"
#include "ops/transform.h"

namespace einjit::jit {
namespace {

Program lower_as_written(const Graph& graph, const PlanRequest& request, const Costs& costs) {
  std::vector<ValueInfo> inputs;
  inputs.reserve(request.inputs.size());
  for (const OpenLayout& layout : request.inputs) inputs.push_back({layout.dtype, layout.shape});
  for (const auto& [input, elements] : request.elements)
    inputs[input].elements.emplace(elements.begin(), elements.end());
  const std::vector<ValueInfo> infos = infer_graph(graph, inputs);
  if (const auto parts = decompose(graph, infos)) return lower_as_written(*parts, request, costs);
  TermGraph terms = lower_to_terms(graph, infos, request);
  Fusion fusion = graph.equation.empty() ? Fusion::kBounded : Fusion::kWhole;
  if (request.gopt_level < 2) fusion = Fusion::kNone;
  Program program = fuse_terms(std::move(terms), fusion, costs);
  trim_sorts(program);
  if (fusion == Fusion::kBounded) {
    read_through_pieces(program);
    write_in_place(program);
  }
  bypass_call_copies(program, request);
  update_inputs(program, request);
  if (fusion == Fusion::kBounded && request.allows_winograd) apply_winograd(program, costs);
  if (fusion == Fusion::kBounded) trim_overwritten(program);
  refine_temporaries(program);
  narrow_integers(program);
  drop_unused_buffers(program);
  for_each_statement(program, [&](Statement& each) { pad_starts(each, program.buffers); });
  return program;
}

Program lower_as_einsum_node(const Graph& graph, const PlanRequest& request, const Costs& costs) {
  const Equation equation = bind_ranks(parse_equation(graph.equation), std::nullopt);
  return lower_as_written(build_einsum_node(equation, graph.dtype), request, costs);
}

Program lower_einsum(const Graph& graph, const PlanRequest& request, const Costs& costs) {
  // Below level 2 the written order would be kept, and the requested one could not be followed.
  if (request.path && request.gopt_level < 2) return lower_as_einsum_node(graph, request, costs);
  // The written order would multiply an empty sum by the other operands, which may be infinite.
  const auto is_empty = [](const OpenLayout& input) { return volume(input.shape) == 0; };
  if (std::ranges::any_of(request.inputs, is_empty))
    return lower_as_einsum_node(graph, request, costs);
  try {
    return lower_as_written(graph, request, costs);
  } catch (const LimitError&) {
    return lower_as_einsum_node(graph, request, costs);
  }
}

}  // namespace

Program lower_graph(const Graph& graph, const PlanRequest& request, const Costs& costs) {
  ensure(request.gopt_level >= 0, "a checked level reached the passes");
  if (graph.equation.empty()) {
    if (request.gopt_level == 0) return lower_as_written(graph, request, costs);
    return lower_as_written(simplify(graph), request, costs);
  }
  Program program = lower_einsum(graph, request, costs);
  if (program.steps.size() == 1) {
    std::ranges::sort(program.statement(0).factors, {}, [](const Formula& factor) {
      return factor.inputs.empty() ? -1 : factor.inputs[0].buffer;
    });
  }
  return program;
}

}  // namespace einjit::jit
