#pragma once

#include <optional>
#include <vector>

#include "jit/passes/slice/group_loops.h"

namespace einjit::jit::slicing {

struct SlicedLoop {
  int loop = 0;
  int64_t step = 1;
  std::vector<Effect> effects;
};

// Where a statement's partial results are gathered.
struct Accumulator {
  DType dtype = DType::kFloat64;
  bool is_output = false;  // The statement's own output serves.
};

struct GroupPlan {
  std::vector<SlicedLoop> loops;                         // Empty where the group fits as it is.
  std::vector<std::optional<Accumulator>> accumulators;  // Per statement.
  double seconds = 0;
};

// The fastest slicing found under which the group's own temporaries take at most `bytes`.
std::optional<GroupPlan> plan_group(const GroupLoops& group, double bytes);

// Appends the group's statements and their slicing to `program`, which has the original's buffers.
void append_group(const GroupLoops& group, const GroupPlan& plan, Program& program);

}  // namespace einjit::jit::slicing
