#pragma once

#include "jit/ir/choices.h"
#include "jit/ir/program.h"
#include "jit/ir/request.h"
#include "jit/target/costs.h"

namespace einjit::jit {

// Splits each statement of many factors into statements of at most two, in the order that is
// fastest for the sizes or that the request gives. From level 2, a product with no sum is
// evaluated in its reader where that saves a pass over memory.
void order_contractions(Program& program, const PlanRequest& request, const Costs& costs,
                        Choices& choices);

}  // namespace einjit::jit
