#include "jit/engine.h"

#include <cstdlib>
#include <memory>
#include <string>
#include <utility>

#include "core/error.h"
#include "jit/classes/shared_plans.h"
#include "jit/compile.h"
#include "jit/plan/checked_plan.h"
#include "jit/runtime/cache.h"
#include "jit/runtime/float_mode.h"
#include "jit/tuning/tuning.h"
#include "ops/transform.h"

namespace einjit::jit {
namespace {

// A plan's key has its graph's address, so the entry keeps that address from being reused.
struct PlanEntry {
  GraphPtr graph;
  PlanPtr plan;
};

int unchecked_level(const PlanRequest& request) {
  const int level = request.gopt_level;
  if (level < -3 || level > 3)
    throw ValueError(concat("gopt_level must be from -3 to 3, not ", level));
  return std::abs(level);
}

// Null where the sizes have a plan of their own: when it is tuned, must fit a limit or is oneDNN's.
PlanPtr plan_of_class(const GraphPtr& graph, const PlanRequest& request) {
  const Target target = host_target(request.threads);
  if (unchecked_level(request) == 3 || request.memory_limit || target.backend == Backend::kOneDnn)
    return nullptr;
  if (request.gopt_level < 0) {
    PlanRequest unchecked = request;
    unchecked.gopt_level = -request.gopt_level;
    const PlanPtr plan = plan_of_class(graph, unchecked);
    return plan ? with_checks(plan, graph, unchecked) : nullptr;
  }
  SizeRules rules;
  if (request.varying_axes)
    rules = {.least_open = 4,
             .keeps_round = false,
             .least_in_half_octaves = 128,
             .narrows_long_work = false};
  // Among many axes, few vary, and open strides would take the registers.
  if (!graph->equation.empty()) rules.most_variables = 3;
  return shared_plan(graph, request, rules, target);
}

GraphPtr with_elements_bound(const Graph& graph, const PlanRequest& request) {
  std::vector<int> inputs;
  std::vector<Tensor> values;
  for (const auto& [input, elements] : request.elements) {
    const OpenLayout& layout = request.inputs[input];
    inputs.push_back(input);
    values.push_back(
        {layout.dtype, layout.shape, Tensor::vector_of(elements).as(layout.dtype).data});
  }
  return std::make_shared<const Graph>(bind_inputs(graph, inputs, values));
}

PlanPtr exact_plan(GraphPtr graph, PlanRequest request) {
  const FloatModeScope standard(FE_DFL_ENV);  // The folded constants serve callers in any mode.
  if (!request.elements.empty()) graph = with_elements_bound(*graph, request);
  request.elements.clear();
  const bool is_checked = request.gopt_level < 0;
  request.gopt_level = unchecked_level(request);
  const Target target = host_target(request.threads);
  Choices choices;
  PlanPtr plan = request.gopt_level == 3 ? compile_tuned(*graph, request, target)
                                         : compile(*graph, request, target, choices);
  return is_checked ? with_checks(std::move(plan), graph, request) : plan;
}

template <class Find>
PlanPtr cached(CacheKind kind, const GraphPtr& graph, const PlanRequest& request, Find find) {
  std::string key = "request";  // Unlike any key of the bindings' calls.
  append_key(key, reinterpret_cast<uintptr_t>(graph.get()));
  append_request(key, request);
  std::shared_ptr<const void> entry = cache_find(kind, key);
  if (!entry) {
    const auto made = std::make_shared<const PlanEntry>(PlanEntry{graph, find(graph, request)});
    entry = cache_insert(kind, std::move(key), made,
                         made->plan->summary().cached_bytes + bytes_of(*graph));
  }
  return std::static_pointer_cast<const PlanEntry>(entry)->plan;
}

}  // namespace

GraphPtr einsum_graph(const Equation& equation, DType dtype, Strategy strategy) {
  std::string key;
  append_key(key, dtype);
  append_key(key, strategy);
  append_key(key, equation.output);
  for (const std::vector<int>& labels : equation.operands) append_key(key, labels);
  std::shared_ptr<const void> entry = cache_find(CacheKind::kGraph, key);
  if (!entry) {
    const auto graph = std::make_shared<const Graph>(build_einsum_graph(equation, dtype, strategy));
    entry = cache_insert(CacheKind::kGraph, std::move(key), graph, bytes_of(*graph));
  }
  return std::static_pointer_cast<const Graph>(entry);
}

PlanPtr plan_for(const GraphPtr& graph, const PlanRequest& request) {
  const PlanPtr plan = plan_of_class(graph, request);
  return plan ? plan : cached(CacheKind::kPlan, graph, request, exact_plan);
}

PlanPtr plan_for_call(const GraphPtr& graph, const PlanRequest& request) {
  return cached(CacheKind::kCall, graph, request, plan_for);
}

PlanPtr new_plan(const GraphPtr& graph, const PlanRequest& request) {
  const PlanPtr plan = plan_of_class(graph, request);
  return plan ? plan : exact_plan(graph, request);
}

}  // namespace einjit::jit
