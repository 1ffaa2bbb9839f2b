#pragma once

#include <vector>

#include "jit/schedule/footprint.h"
#include "jit/schedule/schedule.h"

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

// Fills in `least`.
void bound_cycles(const Task& task, Candidate& candidate);

// The candidate's schedule with the cache tile and the split across threads that cost least.
// Its cycles are infinite when no tile will do.
Schedule choose_blocking(const Task& task, const Candidate& candidate, Resources resources,
                         Effort& effort);

}  // namespace einjit::jit
