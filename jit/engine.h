#pragma once

#include "jit/ir/request.h"
#include "jit/plan/plan.h"
#include "ops/einsum/build.h"

// The cached entry points that the bindings and the C++ API share.
namespace einjit::jit {

// Spellings of one equation share one graph.
GraphPtr einsum_graph(const Equation& equation, DType dtype, Strategy strategy = Strategy::kMatmul);

// The plan for any gopt level: tuned at 3, checked against the interpreter when negative.
PlanPtr plan_for(const GraphPtr& graph, const PlanRequest& request);
// The same in one look-up, for a caller that keeps no table of its calls.
PlanPtr plan_for_call(const GraphPtr& graph, const PlanRequest& request);
// The same for a caller that keeps it. Only what it shares with other sizes is in the cache.
PlanPtr new_plan(const GraphPtr& graph, const PlanRequest& request);

}  // namespace einjit::jit
