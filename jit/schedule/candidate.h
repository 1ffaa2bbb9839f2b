#pragma once

#include <array>
#include <optional>

#include "jit/schedule/search.h"

namespace einjit::jit {

// A schedule with its stages chosen and their kernels costed, but no cache tile yet.
struct Candidate {
  Schedule schedule;
  std::array<double, 2> pack_cycles = {0, 0};  // For packing each element once.
  double fold_cycles = 0;
  double store_cycles = 0;
  double finish_cycles = 0;
  Dims block;       // The register tile.
  Dims unit;        // Cache tiles are multiples of this, or the whole axis.
  double sums = 1;  // How many accumulators share one output's sum.
  int vector_bytes = 16;
  double least = 0;  // Cycles on one thread, if the caches were perfect.
};

// Costs a schedule of which only the outline is set.
Candidate cost_outline(const Task& task, Schedule outline, const Resources& resources,
                       Effort& effort);

// The same kernels on tiles in the third-level cache, where the task can afford them.
std::optional<Candidate> spilling_twin(const Task& task, const Candidate& candidate,
                                       const Resources& resources);

}  // namespace einjit::jit
