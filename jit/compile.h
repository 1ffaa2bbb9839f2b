#pragma once

#include <functional>

#include "core/graph.h"
#include "jit/ir/choices.h"
#include "jit/ir/request.h"
#include "jit/plan/plan.h"
#include "jit/target/target.h"

namespace einjit::jit {

// Compiles at level 0, 1 or 2; higher levels compile as 2 does. The plan follows from the arguments
// alone, and may be run only on a machine that has the target's instructions.
PlanPtr compile(const Graph& graph, const PlanRequest& request, const Target& target,
                Choices& choices);

// The same, for many compilations with one target: the memo only makes the later ones sooner.
struct Memo;
PlanPtr compile(const Graph& graph, const PlanRequest& request, const Target& target,
                Choices& choices, Memo& memo);

// For a request with open sizes. Throws ClassTooWide. `review` sees the program once it is ordered.
struct ClassPlan;
struct Program;
std::shared_ptr<ClassPlan> compile_class(const Graph& graph, const PlanRequest& request,
                                         const Target& target,
                                         const std::function<void(const Program&)>& review);

}  // namespace einjit::jit
