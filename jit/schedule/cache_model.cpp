#include "jit/schedule/cache_model.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "jit/schedule/stage.h"

namespace einjit::jit {
namespace {

// Stages 0 and 1 pack.
constexpr int kComputeStage = 2;
constexpr int kFinishStage = 3;

constexpr double kL1Period = 4096;
constexpr double kL2Period = 32768;
constexpr double kUsableL1 = 0.6;
constexpr double kUsableL2 = 0.7;
// Interrupts are heeded between tiles.
constexpr double kMaxTileCycles = 2e7;

bool needs_widening(const Task& task) {
  return task.fold == Fold::kSum && widened(task.dtype()) != task.dtype();
}

// Rounding errors grow with the number of terms that one accumulator adds in a row.
double longest_sum(const Task& task) {
  if (task.fold != Fold::kSum || !is_inexact(task.dtype())) return 1e18;
  return needs_widening(task) ? 512 : 2048;
}

}  // namespace

struct CacheModel::Tile {
  Box extents;
  Box counts;
  double tiles = 1;
  double fold_tiles = 1;

  double size(AxisSet axes) const {
    double product = 1;
    for_each_axis(axes, [&](int axis) { product *= extents[axis]; });
    return product;
  }
};

CacheModel::CacheModel(const Task& task, const Candidate& candidate, Resources resources)
    : task_(task),
      candidate_(candidate),
      schedule_(candidate.schedule),
      memory_(memory_model()),
      scratch_limit_(resources.scratch_bytes),
      kept_(task.all_axes() & ~task.folded) {
  const auto add_array = [&](const Source& source, int stage) {
    arrays_.push_back({FootprintModel(source), source.traits.locality == Locality::kFar, stage,
                       &source == &task.output});
  };
  for (int i = 0; i < std::ssize(task.factors); ++i) {
    const Term& factor = task.factors[i];
    for (const Source& input : factor.inputs) {
      add_array(input, schedule_.packed[i] ? i : kComputeStage);
      if (!schedule_.packed[i]) panels_.push_back({arrays_.back().model, false});
    }
    if (!schedule_.packed[i]) continue;
    const AxisSet inner =
        innermost_class(task, schedule_, factor.axes, largest_input(task, factor));
    panels_.push_back({FootprintModel(item_size(task.dtype()), factor.axes, inner), true});
  }
  add_array(task.output, schedule_.staged ? kFinishStage : kComputeStage);
  if (task.epilogue) {
    for (const Source& input : task.epilogue->inputs) add_array(input, kFinishStage);
  }
  threads_ = threads_worth(candidate.least, resources.threads);

  const std::vector<int>& order = schedule_.tile_order;
  if (!schedule_.staged && !order.empty() && task.folded != 0) {
    const AxisSet last = class_of(task, order.back());
    while (inner_class_loops_ < std::ssize(order) &&
           has(last, order[order.size() - 1 - inner_class_loops_]))
      ++inner_class_loops_;
  }
}

double CacheModel::moving_cycles(const Array& array, const Footprint& footprint) const {
  if (!array.far) return footprint.bytes() / memory_.l2_bytes_per_cycle;
  // A line is read before it is written.
  const double bytes = footprint.bytes() * (array.is_output ? 1.4 : 1);
  return (bytes / memory_.far_bytes_per_cycle) + (footprint.runs * memory_.far_cycles_per_run);
}

double CacheModel::least_cycles() const {
  Box whole{};
  std::ranges::copy(task_.extents, whole.begin());
  std::array<double, 4> moving{};
  for (const Array& array : arrays_)
    moving[array.stage] += moving_cycles(array, array.model.within(whole));
  double packing = 0;
  for (int i = 0; i < 2; ++i) {
    if (schedule_.packed[i] && !task_.factors[i].invariant())
      packing += overlap(candidate_.pack_cycles[i], moving[i]);
  }
  return packing +
         overlap(candidate_.fold_cycles + candidate_.store_cycles, moving[kComputeStage]) +
         overlap(candidate_.finish_cycles, moving[kFinishStage]);
}

// The tile's size as a share of what is allowed.
double CacheModel::room_needed(const Tile& tile) const {
  double scratch =
      schedule_.staged ? tile.size(kept_) * static_cast<double>(item_size(task_.dtype())) : 0;
  double arrays = 0;
  for (const Panel& panel : panels_) {
    const Footprint footprint = panel.model.within(tile.extents);
    const bool reused = panel.model.axes() != task_.all_axes();
    (panel.is_scratch ? scratch : arrays) +=
        reused ? footprint.room(kL2Period) : footprint.bytes() / 2;
  }
  // What is touched once only passes through the cache.
  for (const Array& array : arrays_) {
    if (array.stage != kComputeStage || array.is_output)
      arrays += array.model.within(tile.extents).bytes() / 4;
  }
  const double cycles = (candidate_.fold_cycles + candidate_.store_cycles) / tile.tiles;
  return std::max(
      {(scratch + arrays) / (kUsableL2 * memory_.l2_bytes), 4 * scratch / scratch_limit_,
       tile.size(task_.folded) / (candidate_.sums * longest_sum(task_)), cycles / kMaxTileCycles});
}

// What one tile's kernel draws from the second level for one operand. Each register tile reads a
// sliver of it, which the first level keeps if all that is read before its next use fits there.
double CacheModel::first_level_bytes(const Tile& tile, const Panel& panel) const {
  Box sliver = tile.extents;
  Box between_uses = tile.extents;
  double passes = 1;
  double reuses = 1;
  bool beyond_reuse = false;
  const std::vector<int>& order = schedule_.kernel_order;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (!has(kept_, *axis)) continue;
    sliver[*axis] = std::min(static_cast<double>(candidate_.block[*axis]), tile.extents[*axis]);
    const double trips = tile.extents[*axis] / sliver[*axis];
    if (trips <= 1) continue;
    passes *= trips;
    if (!has(panel.model.axes(), *axis)) {
      if (!beyond_reuse) reuses *= trips;
    } else if (reuses > 1) {
      beyond_reuse = true;
      between_uses[*axis] = sliver[*axis];
    }
  }
  const Footprint kept = panel.model.within(between_uses);
  if (reuses == 1) return kept.bytes();
  if (kept.room(kL1Period) <= kUsableL1 * memory_.l1_bytes)
    return panel.model.within(tile.extents).bytes();
  const Footprint read = panel.model.within(sliver);
  // The hardware fetches ahead along runs, but not across them.
  const double gaps = panel.is_scratch ? 0 : read.runs * 24;
  return passes * (read.runs * std::max<double>(read.run_bytes, kLineBytes) + gaps);
}

double CacheModel::compute_cycles(const Tile& tile) const {
  double bytes = 0;
  for (const Panel& panel : panels_) bytes += first_level_bytes(tile, panel);
  // Sums after the first are added to what the output holds.
  const double storing = candidate_.store_cycles * (1 + 1.5 * (tile.fold_tiles - 1));
  const double share = tile.size(task_.all_axes()) * tile.tiles / task_.size(task_.all_axes());
  return overlap(candidate_.fold_cycles + storing,
                 bytes * tile.tiles / share / memory_.l2_bytes_per_cycle);
}

// How often each element of an operand enters the cache, which holds it while the tile loops
// that do not move it are the innermost.
double CacheModel::visits(const Tile& tile, AxisSet axes, int inner_loops, double parts) const {
  double count = 1;
  bool moved = false;
  const auto pass = [&](int axis) {
    if (tile.counts[axis] <= 1) return;
    if (has(axes, axis)) {
      moved = true;
    } else if (moved) {
      count *= tile.counts[axis];
    }
  };
  const std::vector<int>& order = schedule_.tile_order;
  const int outer_loops = static_cast<int>(order.size()) - inner_loops;
  for (int i = static_cast<int>(order.size()) - 1; i >= outer_loops; --i) pass(order[i]);
  if (!moved && inner_loops > 0) count *= parts;
  for_each_axis(task_.folded & axes, pass);
  for_each_axis(task_.folded & ~axes, pass);
  for (int i = outer_loops - 1; i >= 0; --i) pass(order[i]);
  return moved ? count : threads_;
}

double CacheModel::total_cycles(const Tile& tile, double compute, const Estimate& shape) const {
  const auto parts = static_cast<double>(shape.parts);
  std::array<double, 4> moving{};
  for (const Array& array : arrays_) {
    const AxisSet axes = array.model.axes();
    const double tiles = task_.size(axes) / tile.size(axes);
    const AxisSet moved_by = array.stage < kComputeStage ? task_.factors[array.stage].axes : axes;
    const double count =
        array.stage == kFinishStage ? 1 : visits(tile, moved_by, shape.inner_tile_loops, parts);
    moving[array.stage] += count * tiles * moving_cycles(array, array.model.within(tile.extents));
  }
  double cycles = overlap(compute, moving[kComputeStage]) +
                  overlap(candidate_.finish_cycles, moving[kFinishStage]);
  double calls = schedule_.staged ? 2 : 1;
  for (int i = 0; i < 2; ++i) {
    if (!schedule_.packed[i]) continue;
    const Term& factor = task_.factors[i];
    if (factor.invariant() && tile.size(factor.axes) == task_.size(factor.axes)) continue;
    cycles += overlap(candidate_.pack_cycles[i] *
                          visits(tile, task_.factors[i].axes, shape.inner_tile_loops, parts),
                      moving[i]);
    ++calls;
  }
  return cycles + (tile.tiles * calls * kCallCycles * (tile.tiles > 1 ? 3 : 1));
}

CacheModel::Estimate CacheModel::share_out(const Tile& tile, double compute, int inner_loops,
                                           bool split) const {
  Estimate shape{.inner_tile_loops = inner_loops};
  const std::vector<int>& order = schedule_.tile_order;
  double inner_tiles = 1;
  for (int i = 0; i < inner_loops; ++i) inner_tiles *= tile.counts[order[order.size() - 1 - i]];
  double tasks = tile.tiles / tile.fold_tiles / inner_tiles;
  if (tasks < 6.0 * threads_) {
    const double shares = threads_ / std::gcd(static_cast<int64_t>(tasks), int64_t{threads_});
    (split ? shape.splits : shape.parts) =
        static_cast<int64_t>(std::min(shares, split ? tile.fold_tiles : inner_tiles));
  }
  tasks *= static_cast<double>(shape.parts * shape.splits);
  shape.widened = needs_widening(task_) &&
                  tile.fold_tiles > static_cast<double>(kTilesPerWidening * shape.splits);
  if (shape.widened && !schedule_.staged)
    return {.cycles = std::numeric_limits<double>::infinity()};

  shape.cycles = total_cycles(tile, compute, shape);
  if (threads_ == 1) return shape;
  const double pieces = split ? tile.fold_tiles : inner_tiles;
  const auto shares = static_cast<double>(shape.parts * shape.splits);
  const double unevenness = std::ceil(pieces / shares) * shares / pieces;
  // Threads seldom run at one speed, and small tasks even that out.
  shape.cycles =
      (shape.cycles / tasks * (std::ceil(tasks / threads_) + 0.05) * unevenness) + kForkCycles;
  if (shape.splits > 1)
    shape.cycles += kCallCycles + (task_.size(kept_) *
                                   static_cast<double>(item_size(task_.dtype()) * shape.splits) /
                                   memory_.far_bytes_per_cycle);
  return shape;
}

CacheModel::Estimate CacheModel::estimate(const Dims& extents) const {
  Tile tile;
  for (int axis = 0; axis < task_.rank(); ++axis) {
    tile.extents[axis] = static_cast<double>(extents[axis]);
    tile.counts[axis] = std::ceil(static_cast<double>(task_.extents[axis]) / tile.extents[axis]);
    tile.tiles *= tile.counts[axis];
    if (has(task_.folded, axis)) tile.fold_tiles *= tile.counts[axis];
  }
  const double compute = compute_cycles(tile);
  Estimate best = share_out(tile, compute, 0, false);
  const auto consider = [&](const Estimate& other) {
    if (other.cycles < best.cycles) best = other;
  };
  if (tile.fold_tiles > 1) {
    if (inner_class_loops_ > 0) consider(share_out(tile, compute, inner_class_loops_, false));
    const double partial_bytes = task_.size(kept_) * static_cast<double>(item_size(task_.dtype()));
    if (threads_ > 1 && partial_bytes <= std::min(memory_.l2_bytes, scratch_limit_ / 4))
      consider(share_out(tile, compute, 0, true));
  }
  best.excess = room_needed(tile);
  return best;
}

}  // namespace einjit::jit
