#include "jit/schedule/scatter.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "jit/ir/indexing.h"
#include "jit/schedule/tiling.h"

namespace einjit::jit {
namespace {

// Interrupts are heeded between tiles.
constexpr double kMostScatteredPoints = 1e7;
// Threads that share a row must each have a few cache lines of it.
constexpr int64_t kLeastRunBytes = 4 * kLineBytes;

// So few tables are walked side by side, so that each hides the others' waits for their stores.
constexpr int64_t kMostInterleaved = 8;

// The repeating axes keep their order, inside the axes that pick a table and outside the rows.
std::vector<int> loop_order(const Task& task) {
  const Source& output = task.output;
  std::vector<int> order;
  for_each_axis(task.all_axes(), [&](int axis) { order.push_back(axis); });
  std::ranges::stable_sort(order, {}, [&](int axis) {
    const int64_t stride = std::abs(output.strides[axis]);
    const auto is_finer = [&](const Operand::Lookup& lookup) {
      return std::abs(lookup.stride) < stride;
    };
    const bool is_outer = has(output.looked_up, axis)
                              ? task.extents[axis] > kMostInterleaved
                              : std::ranges::all_of(output.lookups, is_finer);
    return stride == 0 ? std::pair(1, stride) : std::pair(is_outer ? 0 : 2, -stride);
  });
  return order;
}

void share_out(const Task& task, int threads, Schedule& schedule) {
  int64_t wanted = threads;
  int64_t tasks = 1;
  for (const int axis : schedule.tile_order) {
    const int64_t stride = std::abs(task.output.strides[axis]);
    if (stride == 0 || wanted == 1) continue;
    const int64_t unit = ceil_div(kLeastRunBytes, stride);
    const int64_t extent = task.extents[axis];
    schedule.tile[axis] = std::min(extent, round_up(ceil_div(extent, wanted), unit));
    tasks *= ceil_div(extent, schedule.tile[axis]);
    wanted = ceil_div(int64_t{threads}, tasks);
  }
  schedule.threads = static_cast<int>(std::min<int64_t>(threads, tasks));
}

void bound_tile(Schedule& schedule) {
  for (const int axis : schedule.kernel_order) {
    const double points = volume(schedule.tile);
    const auto pieces = static_cast<int64_t>(std::ceil(points / kMostScatteredPoints));
    if (pieces <= 1) return;
    schedule.tile[axis] = std::max<int64_t>(1, schedule.tile[axis] / pieces);
  }
}

}  // namespace

Schedule schedule_scatter(const Task& task, const Resources& resources) {
  const AxisSet repeating = task.output.repeating_axes();
  Schedule schedule = {.kernel_order = loop_order(task), .tile = task.extents};
  schedule.tile_order = schedule.kernel_order;
  std::stable_partition(schedule.tile_order.begin(), schedule.tile_order.end(),
                        [&](int axis) { return !has(repeating, axis); });
  schedule.inner_tile_loops = std::popcount(repeating);

  const Stage stage = stages_of(task, schedule).stages.front();
  const StageNest nest = nest_of(task, schedule, stage, task.extents, task.accumulates);
  double cycles = best_tiling(nest, -1).cost.total();
  const int row_axis = finest_axis(task.output, task.all_axes() & ~task.output.looked_up);
  if (row_axis >= 0) {
    const double in_vectors = best_tiling(nest, nest.axis_of[row_axis]).cost.total();
    if (in_vectors < cycles) schedule.vector_axis = row_axis;
    cycles = std::min(cycles, in_vectors);
  }
  cycles = task.target->overlap(cycles, least_cycles(task));

  // Its table and its destination must also move to the other cores.
  share_out(task, task.target->threads_worth(cycles / 2, resources.threads), schedule);
  bound_tile(schedule);
  schedule.cycles = (cycles / schedule.threads) + task.costs().call_cycles +
                    (schedule.threads > 1 ? task.costs().fork_cycles : 0);
  return schedule;
}

}  // namespace einjit::jit
