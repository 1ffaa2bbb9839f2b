#pragma once

#include "jit/ir/choices.h"
#include "jit/ir/program.h"
#include "jit/ir/request.h"
#include "jit/target/costs.h"

namespace einjit::jit {

// Splits each statement of many factors into statements of at most two, in the order that is
// fastest for the sizes or that the request gives.
void order_contractions(Program& program, const PlanRequest& request, const Costs& costs,
                        Choices& choices);

// Moves a pointwise statement into the one that reads it, where that saves a pass over memory.
// Only the temporaries from `first_buffer` on may go.
void inline_producers(Program& program, int first_buffer, const Costs& costs);

}  // namespace einjit::jit
