#pragma once

#include "core/graph.h"
#include "jit/classes/pattern.h"
#include "jit/plan/plan.h"
#include "jit/target/target.h"

namespace einjit::jit {

// The plan of the request's class of sizes, from the cache or compiled now, with the request's own
// sizes. Null if the class has no others. Both follow from the arguments alone. The cache takes
// the rules and the target to follow from the others.
PlanPtr shared_plan(const GraphPtr& graph, const PlanRequest& request, const SizeRules& rules,
                    const Target& target);

}  // namespace einjit::jit
