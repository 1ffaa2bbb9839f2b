#pragma once

#include <vector>

#include "ops/windows/sliding.h"

namespace einjit::jit {

// Elements of an axis that windows reach alike. Element `first + i * stride + phase` is tap
// `first_tap + phase - u * tap_step` of the window at `first_position + i + u * position_step`, for
// each u below `taps`. Some of those windows may lie beyond either end.
struct Comb {
  Size first = 0;
  Size count = 0;
  int64_t phases = 1;
  int64_t taps = 0;
  int64_t first_tap = 0;
  int64_t tap_step = 1;
  Size first_position = 0;
  int64_t position_step = 1;

  Size last_position() const { return first_position + count - 1 + ((taps - 1) * position_step); }
};

// They cover the axis once. One with no taps is of elements that no window reaches.
std::vector<Comb> combs_of(const ops::WindowAxis& axis, Size extent, Size positions);

}  // namespace einjit::jit
