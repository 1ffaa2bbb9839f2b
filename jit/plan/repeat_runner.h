#pragma once

#include <vector>

#include "jit/plan/plan.h"
#include "jit/plan/runner.h"
#include "ops/traced/repeat.h"

namespace einjit::jit {

// The body of a Repeat, compiled.
struct TurnPlan {
  PlanPtr plan;
  ops::Repeat::Form form;
  std::vector<bool> is_in_place;  // Per state: its next value takes the memory of its last.
  double flops = 0;               // Of all turns.
};

RunnerPtr make_repeat_runner(const Call& call);

}  // namespace einjit::jit
