#include "jit/schedule/candidate.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "jit/kernel/kernel.h"
#include "jit/schedule/cache_model.h"
#include "jit/schedule/loop_order.h"
#include "jit/schedule/tiling.h"

namespace einjit::jit {
namespace {

constexpr double kStageCycles = 15000;
// Below the first, a whole kernel is only a few instructions anyway.
constexpr double kTinyCycles = 2000;
constexpr double kBriefCycles = 1.5e6;
constexpr double kSpillingCycles = 1e7;

// Otherwise the kernel reads memory once and in order, and needs no help but to fetch ahead in
// it.
bool reuses_operands(const Task& task) {
  const auto is_reused = [&](const StridedFormula& factor) {
    return task.size(task.all_axes() & ~factor.axes) >= 4;
  };
  return task.is_sum_of_products() && std::ranges::all_of(task.factors, is_reused);
}

// Spreads a nest axis's register block over the task axes that were merged into it.
void spread_block(const Task& task, Candidate& candidate, const Stage& stage, const StageNest& nest,
                  int nest_axis, int64_t block) {
  std::vector<int> axes;
  for (int axis = 0; axis < task.rank(); ++axis) {
    if (nest.axis_of[axis] == nest_axis) axes.push_back(axis);
  }
  const auto mover = std::ranges::find_if(
      stage.operands, [&](const Source& source) { return source.strides[axes[0]] != 0; });
  if (mover != stage.operands.end())
    std::ranges::sort(axes, {}, [&](int axis) { return std::abs(mover->strides[axis]); });
  int64_t inner = 1;
  for (const int axis : axes) {
    const int64_t extent = task.extents[axis];
    candidate.block[axis] = std::min(extent, ceil_div(block, inner));
    candidate.unit[axis] = std::min(extent, block / std::gcd(block, inner));
    const bool wasteful = round_up(inner * extent, block) > inner * extent * 1.05;
    if (axis == axes.back() || !wasteful) break;
    candidate.unit[axis] = extent;
    inner *= extent;
  }
}

// Where a packed factor makes a few variants of each element of a large array, one tile makes them
// all, from one read of it.
void keep_variants_together(const Task& task, Candidate& candidate) {
  constexpr int64_t kFewVariants = 8;
  for (size_t i = 0; i < task.factors.size(); ++i) {
    const StridedFormula& factor = task.factors[i];
    const AxisSet variants = factor.axes & task.kept() & ~largest_input(task, factor).axes();
    if (!candidate.schedule.packed[i] || task.size(variants) > kFewVariants) continue;
    for_each_axis(variants, [&](int axis) { candidate.unit[axis] = task.extents[axis]; });
  }
}

// Under a tight memory limit, a cache tile may have to be smaller than a register tile.
void fit_unit(const Task& task, const Resources& resources, Candidate& candidate) {
  Schedule smallest = candidate.schedule;
  smallest.tile = candidate.unit;
  while (static_cast<double>(stages_of(task, smallest).scratch_bytes) >
         resources.scratch_bytes / 2) {
    int64_t& longest = *std::ranges::max_element(smallest.tile);
    if (longest == 1) break;
    longest = ceil_div(longest, 2);
  }
  candidate.unit = std::move(smallest.tile);
}

}  // namespace

Candidate cost_outline(const Task& task, Schedule outline, const Resources& resources,
                       Effort& effort) {
  const double cycles = least_cycles(task) * resources.repeats;
  Candidate candidate{
      .schedule = std::move(outline), .block = Dims(task.rank(), 1), .unit = Dims(task.rank(), 1)};
  Schedule& schedule = candidate.schedule;
  set_orders(task, streaming_options(task).front(), schedule);
  schedule.tile = task.extents;
  schedule.brief = cycles > kTinyCycles && cycles < kBriefCycles;
  schedule.looks_ahead = task.is_generated() && !schedule.onednn && cycles >= kBriefCycles &&
                         reuses_operands(task) && !resources.frugal;
  int factor = schedule.packed[0] ? 0 : 1;
  AxisSet whole = 0;
  for (const Stage& stage : stages_of(task, schedule).stages) {
    effort.spend(kStageCycles);
    const StageNest nest = nest_of(task, schedule, stage, task.extents, false);
    const AxisSet variants = variant_axes(nest.nest);
    for (int axis = 0; variants != 0 && axis < task.rank(); ++axis)
      whole |= nest.axis_of[axis] >= 0 && has(variants, nest.axis_of[axis]) ? only(axis) : 0;
    if (stage.role != Stage::Role::kCompute) {
      (stage.role == Stage::Role::kPack ? candidate.pack_cycles[factor++]
                                        : candidate.finish_cycles) = best_tiling(nest).cost.total();
      continue;
    }
    const TiledNest tiled =
        best_tiling(nest, schedule.vector_axis < 0 ? -1 : nest.axis_of[schedule.vector_axis]);
    candidate.vector_bytes = tiled.tiling.vector_bytes;
    candidate.fold_cycles = tiled.cost.folding;
    candidate.store_cycles = tiled.cost.storing;
    const bool folds_lanes = schedule.vector_axis >= 0 && has(task.folded, schedule.vector_axis);
    candidate.sums = tiled.tiling.partial_sums * (folds_lanes ? tiled.lanes : 1);
    for (int axis = 0; axis < nest.nest.rank(); ++axis)
      spread_block(task, candidate, stage, nest, axis, tiled.block(axis));
    schedule.onednn = schedule.onednn && has_onednn_form(nest.nest, *task.target);
  }
  keep_variants_together(task, candidate);
  for_each_axis(whole, [&](int axis) { candidate.unit[axis] = task.extents[axis]; });
  if (resources.frugal && task.rank() > 0) fit_unit(task, resources, candidate);
  candidate.least = CacheModel(task, candidate, {}).least_cycles();
  return candidate;
}

// Only a kernel that reads nothing but packed tiles keeps its speed there.
std::optional<Candidate> spilling_twin(const Task& task, const Candidate& candidate,
                                       const Resources& resources) {
  const bool is_packed = candidate.schedule.packed[0] && candidate.schedule.packed[1];
  if (!is_packed || !reuses_operands(task) || task.size(task.folded) < 16 || task.output.is_alias ||
      least_cycles(task) * resources.repeats < kSpillingCycles) {
    return std::nullopt;
  }
  Candidate twin = candidate;
  twin.schedule.spills = true;
  twin.schedule.looks_ahead = false;
  twin.least = CacheModel(task, twin, {}).least_cycles();
  return twin;
}

}  // namespace einjit::jit
