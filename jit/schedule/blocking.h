#pragma once

#include "jit/schedule/candidate.h"

namespace einjit::jit {

// The candidate's schedule with the cache tile and the split across threads that cost least.
// Its cycles are infinite when no tile will do.
Schedule choose_blocking(const Task& task, const Candidate& candidate, Resources resources,
                         Effort& effort);

}  // namespace einjit::jit
