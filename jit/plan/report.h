#pragma once

#include <string>
#include <vector>

#include "jit/plan/plan.h"
#include "jit/schedule/draft.h"
#include "jit/schedule/tiling.h"

// Plans in words and figures.
namespace einjit::jit {

class Sequence;

double flops_of(const Statement& statement);

// The program and the statements of each step are all that a report needs of a draft.
struct StepOutline {
  std::vector<int> statements;
  std::vector<double> cycles;  // Of each statement, over all slices.
  bool sliced = false;
  double total_cycles = 0;
  double flops = 0;
};
std::vector<StepOutline> outline_of(const Draft& draft);
std::vector<StepReport> report_steps(const Program& program,
                                     const std::vector<StepOutline>& outlines,
                                     const Sequence& sequence);

std::string describe_schedule(const Task& task, const Schedule& schedule, const Nest& nest,
                              const TiledNest& tiled);
std::string describe_nest(const Nest& nest, const TiledNest& tiled);

}  // namespace einjit::jit
