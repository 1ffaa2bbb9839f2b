#pragma once

#include "jit/ir/program.h"
#include "jit/ir/request.h"
#include "jit/target/target.h"

namespace einjit::jit {

// Compiles the body of each Repeat that the program calls.
void plan_turns(Program& program, const PlanRequest& request, const Target& target);

}  // namespace einjit::jit
