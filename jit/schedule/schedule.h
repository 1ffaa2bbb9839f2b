#pragma once

#include <array>
#include <vector>

#include "jit/plan/choices.h"
#include "jit/schedule/machine.h"
#include "jit/schedule/task.h"

namespace einjit::jit {

// How a task runs: it is cut into cache tiles, and on each tile up to five kernels run.
//
//   pack, pack   a factor is evaluated into scratch memory, in the layout that suits the vectors
//   compute      the products are folded, into the output or into scratch memory
//   widen        now and then, a very long single-precision sum moves on into double precision
//   finish       the epilogue, the conversion, and the move into the output's layout
struct Schedule {
  int vector_axis = -1;
  std::array<bool, 2> packed = {false, false};
  bool staged = false;  // Whether `compute` writes to scratch memory.
  bool widened = false;
  bool onednn = false;
  bool spills = false;       // Whether scratch memory may outgrow the second-level cache.
  bool brief = false;        // So short that generating its code would be felt beside running it.
  bool looks_ahead = false;  // Whether `compute` fetches the next tile from memory.

  std::vector<int> kernel_order;  // All axes, outermost first, the folded ones last.
  std::vector<int> tile_order;    // The axes that are not folded, outermost first.
  int inner_tile_loops = 0;       // How many of those run inside the folded axes' tile loops.
  Dims tile;

  int threads = 1;
  int64_t parts = 1;   // Shares of the inner tile loops that run as tasks of their own.
  int64_t splits = 1;  // Shares of the folded tile loops, each with a partial result.
  double cycles = 0;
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
