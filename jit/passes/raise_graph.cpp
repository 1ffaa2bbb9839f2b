#include <algorithm>

#include "core/error.h"
#include "jit/passes/passes.h"
#include "jit/passes/raise/formulas.h"
#include "jit/passes/raise/indexing.h"
#include "jit/passes/raise/steps.h"
#include "ops/transform.h"

namespace einjit::jit {
namespace {

Program raise_as_written(const Graph& graph, const PlanRequest& request) {
  std::vector<ValueInfo> inputs;
  inputs.reserve(request.inputs.size());
  for (const Layout& layout : request.inputs) inputs.push_back({layout.dtype, layout.shape});
  const std::vector<ValueInfo> infos = infer_graph(graph, inputs);
  if (const auto parts = decompose(graph, infos)) return raise_as_written(*parts, request);
  TermGraph terms = lower_to_terms(graph, infos, request);
  Program program = fuse_terms(std::move(terms), request.gopt_level >= 2);
  refine_temporaries(program);
  narrow_masks(program);
  drop_unused_buffers(program);
  for (Statement& statement : program.statements) pad_starts(statement, program.buffers);
  return program;
}

Program raise_as_einsum_node(const Graph& graph, const PlanRequest& request) {
  const Equation equation = bind_ranks(parse_equation(graph.equation), std::nullopt);
  return raise_as_written(build_einsum_node(equation, graph.dtype), request);
}

Program raise_einsum(const Graph& graph, const PlanRequest& request) {
  // Below level 2 the written order would be kept, and the requested one could not be followed.
  if (request.path && request.gopt_level < 2) return raise_as_einsum_node(graph, request);
  // The written order would multiply an empty sum by the other operands, which may be infinite.
  const auto is_empty = [](const Layout& input) { return volume(input.shape) == 0; };
  if (std::ranges::any_of(request.inputs, is_empty)) return raise_as_einsum_node(graph, request);
  try {
    return raise_as_written(graph, request);
  } catch (const LimitError&) {
    return raise_as_einsum_node(graph, request);
  }
}

}  // namespace

Program raise_graph(const Graph& graph, const PlanRequest& request) {
  ensure(request.gopt_level >= 0, "a checked level reached the passes");
  if (graph.equation.empty()) {
    if (request.gopt_level == 0) return raise_as_written(graph, request);
    return raise_as_written(simplify(graph), request);
  }
  Program program = raise_einsum(graph, request);
  if (program.statements.size() == 1) {
    std::ranges::sort(program.statements[0].factors, {}, [](const Formula& factor) {
      return factor.inputs.empty() ? -1 : factor.inputs[0].buffer;
    });
  }
  return program;
}

}  // namespace einjit::jit
