#pragma once

#include <vector>

#include "jit/ir/buffer_uses.h"
#include "jit/schedule/draft.h"

namespace einjit::jit {

struct SliceGroup {
  std::vector<int> statements;  // In order.
  std::vector<Slicing::Axis> axes;
  int threads = 1;  // That share out the slices. With one, each slice has all the threads.
};

// Drafts the body for a whole slice.
StepDraft draft_slices(const Scope& scope, const BufferUses& uses, const SliceGroup& group,
                       const Planning& planning);

// Drafts the bodies for the slices at the axes' ends, in the same layouts.
void add_remainders(StepDraft& step, const Planning& planning);

// Whether only these statements, which are in order, use the temporary.
bool is_private_to(const std::vector<int>& statements, const Program& program,
                   const BufferUses& uses, int buffer);

}  // namespace einjit::jit
