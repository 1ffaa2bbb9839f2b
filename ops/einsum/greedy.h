#pragma once

#include "ops/einsum/build.h"

namespace einjit {

// An order of pairs that keeps the intermediates small, found in about linear time, for the uses
// that must do without the JIT's search. `extents` is per label; unknown ones count as equal.
ContractionPath greedy_path(const Equation& equation, const Dims& extents);

}  // namespace einjit
