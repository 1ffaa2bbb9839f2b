#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "jit/ir/work.h"
#include "jit/plan/plan.h"
#include "jit/plan/sequence.h"

namespace einjit::jit {

// A scheduled program with its kernels and the layout of its memory. It serves a class of sizes,
// which may be a single one.
struct ClassPlan {
  ClassPlan(Program scheduled, const Target& target, OpenFlops naive_flops);

  std::shared_ptr<const SizeClass> sizes;  // The owner of its open sizes.
  CompiledSequence sequence;
  Program program;
  OpenFlops flops;
  OpenFlops naive_flops;
  double repeated_flops = 0;     // Of the turns of each Repeat, which the two above leave out.
  int64_t turn_bytes = 0;        // The largest workspace of one turn.
  double estimated_seconds = 0;  // At the largest sizes.
  int64_t cached_bytes = 0;

  size_t inputs = 0;
  size_t outputs = 0;
  std::vector<std::pair<size_t, char*>> constants;
  std::vector<size_t> open_constants;
};

// Generates no code, except for a line's routine.
PlanPtr plan_of(std::shared_ptr<const ClassPlan> compiled, SizeValues values);

}  // namespace einjit::jit
