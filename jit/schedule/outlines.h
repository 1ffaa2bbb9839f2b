#pragma once

#include <array>
#include <vector>

#include "jit/schedule/search.h"

namespace einjit::jit {

// The first choices of a schedule: the vector axis, and what passes through scratch memory.
struct Outline {
  int vector_axis = -1;
  std::array<bool, 2> packed = {false, false};
  bool staged = false;
  double suspicion = 0;  // Its cycles, very roughly.
};

// All that are worth costing, the most promising first. There is always one.
std::vector<Outline> outlines_of(const Task& task, const Resources& resources);

}  // namespace einjit::jit
