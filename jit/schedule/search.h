#pragma once

#include <vector>

#include "jit/schedule/task.h"

namespace einjit::jit {

// Planning is paid on every new size, so searches stop when they have cost their share of the
// run time at stake. They count work, never the clock: the same call must give the same plan.
class Effort {
 public:
  explicit Effort(double cycles) : left_(cycles) {}

  void spend(double cycles) { left_ -= cycles; }
  double left() const { return left_; }

 private:
  double left_;
};

// Tiles' sums that single precision may add up before the total must be widened.
inline constexpr int64_t kTilesPerWidening = 128;

struct Resources {
  int threads = 1;
  double scratch_bytes = 1e18;  // Per thread.
  bool frugal = false;          // Take scratch memory only where nothing runs without it.
  bool onednn = false;          // Use it wherever it can run the step.
  bool may_use_onednn = false;
  double repeats = 1;  // How often the task runs per call.
};

// The schedules that the cost model likes best, the best first. There is always one.
std::vector<Schedule> find_schedules(const Task& task, Resources resources, Effort& effort,
                                     int wanted = 1);

// What the best schedule would take if the caches were perfect: far quicker to find.
double bound_cycles(const Task& task, Resources resources, Effort& effort);

// The cycles that no schedule can beat on one thread.
double least_cycles(const Task& task);

}  // namespace einjit::jit
