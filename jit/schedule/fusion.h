#pragma once

#include <vector>

#include "jit/schedule/draft.h"

namespace einjit::jit {

// Joins steps that share an axis into one that runs them all on each slice of it, so that what
// passes between them stays in cache. `steps` has one per statement.
std::vector<StepDraft> fuse_steps(const Scope& scope, std::vector<StepDraft> steps,
                                  const Planning& planning);

}  // namespace einjit::jit
