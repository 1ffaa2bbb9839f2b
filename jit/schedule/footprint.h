#pragma once

#include <array>
#include <vector>

#include "jit/schedule/task.h"

namespace einjit::jit {

using Box = std::array<double, 64>;  // An extent per axis.

// The memory that an operand covers within a box of its axes.
struct Footprint {
  double runs = 1;
  double run_bytes = 0;
  double pages = 1;
  double alignment = 1e18;  // The largest power of two that divides all distances between runs.

  double bytes() const { return runs * run_bytes; }
  // The room it takes in a cache whose sets repeat every `period` bytes: runs that are a multiple
  // of the period apart crowd into the same few sets.
  double room(double period) const {
    const double sets_used = std::min(1.0, run_bytes / std::min(alignment, period));
    return runs > 4 ? bytes() / sets_used : bytes();
  }
};

class FootprintModel {
 public:
  explicit FootprintModel(const Source& source);
  // Scratch memory, which is dense in `inner` for whatever tile is chosen.
  FootprintModel(int64_t item_bytes, AxisSet axes, AxisSet inner);

  AxisSet axes() const { return axes_; }
  Footprint within(const Box& box) const;

 private:
  struct Step {
    int axis = 0;
    double stride = 0;
    double alignment = 0;
  };

  double item_bytes_;
  AxisSet axes_;
  AxisSet inner_ = 0;
  std::vector<Step> steps_;  // The finest first. Empty for scratch memory.
};

}  // namespace einjit::jit
