#pragma once

#include "jit/compile.h"

namespace einjit::jit {

// The plan of gopt level 3: the one remembered on disk, else the fastest that a search finds. It
// times plans on buffers of its own, and gives level 2's unless another clearly beats it.
PlanPtr compile_tuned(const Graph& graph, const PlanRequest& request, const Target& target);

}  // namespace einjit::jit
