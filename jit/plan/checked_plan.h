#pragma once

#include "core/graph.h"
#include "jit/ir/request.h"
#include "jit/plan/plan.h"

namespace einjit::jit {

// The same plan, with each run checked against the interpreter. A difference is an InternalError.
PlanPtr with_checks(PlanPtr plan, GraphPtr graph, const PlanRequest& request);

}  // namespace einjit::jit
