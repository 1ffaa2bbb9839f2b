#pragma once

#include "jit/schedule/draft.h"

namespace einjit::jit {

// Gives each temporary the axis order in which writing and reading it cost least together, and
// reorders the results that allow it where that is much faster.
void choose_layouts(Scope& scope, const Planning& planning);

}  // namespace einjit::jit
