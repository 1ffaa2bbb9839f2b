#pragma once

#include "jit/ir/request.h"
#include "jit/schedule/planning.h"

namespace einjit::jit {

// Lays out the results as asked, and notes where each buffer is likely to be.
void place_buffers(Program& program, const PlanRequest& request, const Target& target);

// Gives each temporary the axis order in which writing and reading it cost least together, and
// reorders the results that allow it where that is much faster.
void choose_layouts(Program& program, const Planning& planning);

}  // namespace einjit::jit
