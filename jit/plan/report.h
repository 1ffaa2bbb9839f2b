#pragma once

#include <string>
#include <vector>

#include "jit/plan/plan.h"
#include "jit/schedule/tiling.h"

// Plans in words and figures.
namespace einjit::jit {

class Sequence;

// The schedules' estimates are scaled by `share`.
std::vector<StepReport> report_steps(const Program& program, const Sequence& sequence,
                                     double share);

std::string describe_schedule(const Task& task, const Schedule& schedule, const Nest& nest,
                              const TiledNest& tiled);
std::string describe_nest(const Nest& nest, const TiledNest& tiled);

}  // namespace einjit::jit
