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
constexpr int kLookahead = 4;

// Beyond a page, where a line lands in a cache is up to the operating system.
constexpr double kSetPeriod = 4096;
constexpr double kUsableL1 = 0.6;
// What one operand may take of the first-level translation buffer.
constexpr double kMappedPages = 48;
constexpr double kUsableL2 = 0.8;
// Fitted to the times of 3,200 schedules of 58 contractions on two Ice Lake cores: what moving data
// between the first two cache levels adds to a kernel's arithmetic.
constexpr double kScratchByteCycles = 0.002;
constexpr double kScratchRunCycles = 0.6;
constexpr double kArrayByteCycles = 0.02;
constexpr double kArrayRunCycles = 1.4;
constexpr double kArrayVectorRunCycles = 4;
constexpr double kWrittenByteCycles = 0.05;
constexpr double kWrittenRunCycles = 3.8;
constexpr double kUnalignedShare = 0.15;
constexpr double kCrowdingShare = 0.3;
constexpr double kPackedByteCycles = 0.07;
constexpr double kFinishedByteCycles = 0.11;
constexpr double kPackSlowdown = 1.3;
constexpr double kFetchSlowdown = 1.4;
constexpr double kOneDnnCallCycles = 8000;
constexpr double kTileCycles = 550;
constexpr double kSpillingByteCycles = 0.35;
constexpr double kSpilledByteCycles = 0.05;
constexpr double kSpillingSlowdown = 0.22;
// The share of the shorter that arithmetic and the lookahead fail to hide of each other.
constexpr double kExposedShare = 0.43;

constexpr double kMaxSpilledBytes = 8 << 20;

// Interrupts are heeded between tiles.
constexpr double kMaxTileCycles = 5e7;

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
  Box sliver;  // What one register tile covers.
  double tiles = 1;
  double fold_tiles = 1;
  double refill_cycles = 0;  // Over all tiles.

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
  const auto holds_vectors = [&](AxisSet axes) {
    return schedule_.vector_axis >= 0 && has(axes, schedule_.vector_axis);
  };
  const auto is_aligned = [&](const Source& source) {
    return source.traits.aligned && std::ranges::all_of(source.strides, [&](int64_t stride) {
             return stride < kLineBytes || stride % kLineBytes == 0;
           });
  };
  const auto add_array = [&](const Source& source, int stage) {
    arrays_.push_back({FootprintModel(source), source.traits.locality == Locality::kFar, stage,
                       &source == &task.output});
  };
  for (int i = 0; i < std::ssize(task.factors); ++i) {
    const Term& factor = task.factors[i];
    for (const Source& input : factor.inputs) {
      add_array(input, schedule_.packed[i] ? i : kComputeStage);
      if (!schedule_.packed[i])
        panels_.push_back(
            {arrays_.back().model, false, holds_vectors(input.axes()), is_aligned(input)});
    }
    if (!schedule_.packed[i]) continue;
    const AxisSet inner =
        innermost_class(task, schedule_, factor.axes, largest_input(task, factor));
    panels_.push_back({FootprintModel(item_size(task.dtype()), factor.axes, inner), true,
                       holds_vectors(factor.axes), true});
  }
  add_array(task.output, schedule_.staged ? kFinishStage : kComputeStage);
  if (task.epilogue) {
    for (const Source& input : task.epilogue->inputs) add_array(input, kFinishStage);
  }
  threads_ = threads_worth(candidate.least, resources.threads);
  const int finest = finest_axis(task.output, kept_);
  streams_ = task.output.traits.bypasses_cache && is_aligned(task.output) && finest >= 0 &&
             task.extents[finest] * item_size(task.output.dtype) % kLineBytes == 0 &&
             (schedule_.staged || finest == schedule_.vector_axis);
  if (schedule_.spills)
    scratch_limit_ =
        std::min({scratch_limit_, 4 * kMaxSpilledBytes, 2 * memory_.l3_bytes / threads_});

  const std::vector<int>& order = schedule_.tile_order;
  if (!schedule_.staged && !order.empty() && task.folded != 0) {
    const AxisSet last = class_of(task, order.back());
    while (inner_class_loops_ < std::ssize(order) &&
           has(last, order[order.size() - 1 - inner_class_loops_]))
      ++inner_class_loops_;
  }
}

void CacheModel::add_traffic(Traffic& traffic, const Array& array, const Footprint& footprint,
                             double times) const {
  const bool is_fetched = !array.far || schedule_.looks_ahead;
  if (is_fetched && array.stage != kComputeStage)
    traffic[array.stage] +=
        times * footprint.bytes() * (array.is_output ? kFinishedByteCycles : kPackedByteCycles);
  if (!array.far) return;
  // A line is read before it is written, unless the store goes around the cache.
  const bool bypasses =
      streams_ && times * footprint.bytes() <
                      1.1 * task_.size(kept_) * static_cast<double>(item_size(task_.output.dtype));
  const double bytes =
      footprint.bytes() * (array.is_output ? (bypasses ? 0.6 : 1.1)
                                           : (is_fetched || schedule_.spills ? kFetchSlowdown : 1));
  traffic[is_fetched ? kLookahead : array.stage] +=
      times *
      ((bytes / memory_.far_bytes_per_cycle) + (footprint.runs * memory_.far_cycles_per_run));
}

double CacheModel::sum_stages(double compute, const Traffic& moving,
                              const std::array<double, 2>& packs) const {
  const double fetching = moving[kLookahead];
  double cycles =
      overlap(std::max(compute, fetching) + (kExposedShare * std::min(compute, fetching)),
              moving[kComputeStage]);
  for (int i = 0; i < 2; ++i) {
    if (packs[i] > 0) cycles += (kPackSlowdown * candidate_.pack_cycles[i] * packs[i]) + moving[i];
  }
  return cycles + (kPackSlowdown * candidate_.finish_cycles) + moving[kFinishStage];
}

double CacheModel::least_cycles() const {
  Box whole{};
  std::ranges::copy(task_.extents, whole.begin());
  Traffic moving{};
  for (const Array& array : arrays_) add_traffic(moving, array, array.model.within(whole), 1);
  std::array<double, 2> packs{};
  for (int i = 0; i < 2; ++i)
    packs[i] =
        schedule_.packed[i] ? 1 / static_cast<double>(period_of(task_.factors[i].inputs)) : 0;
  return sum_stages(arithmetic_cycles(), moving, packs) +
         (kCallCycles * (packs[0] + packs[1] + (schedule_.staged ? 1 : 0)));
}

CacheModel::Sweep CacheModel::sweep_of(const Tile& tile, const Panel& panel) const {
  Sweep sweep;
  std::copy_n(tile.extents.begin(), task_.rank(), sweep.between_uses.begin());
  const std::vector<int>& order = schedule_.kernel_order;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    const double trips = tile.extents[*axis] / tile.sliver[*axis];
    if (trips <= 1) continue;
    sweep.passes *= trips;
    if (!has(panel.model.axes(), *axis)) {
      sweep.reused = true;
      continue;
    }
    sweep.slivers *= trips;
    if (sweep.reused) sweep.between_uses[*axis] = tile.sliver[*axis];
  }
  return sweep;
}

double CacheModel::scratch_bytes(const Tile& tile) const {
  double elements = schedule_.staged ? tile.size(kept_) : 0;
  for (const Panel& panel : panels_)
    elements += panel.is_scratch ? tile.size(panel.model.axes()) : 0;
  return elements * static_cast<double>(item_size(task_.dtype()));
}

// The share of the second-level cache that the tile takes. What is touched once only passes
// through.
double CacheModel::room_needed(const Tile& tile) const {
  if (schedule_.spills) {
    double reused = 0;
    for (const Panel& panel : panels_)
      reused += panel.model.within(sweep_of(tile, panel).between_uses).bytes();
    return reused / (kUsableL2 * memory_.l2_bytes);
  }
  const std::vector<int>& order = schedule_.tile_order;
  const auto fastest =
      std::find_if(order.rbegin(), order.rend(), [&](int axis) { return tile.counts[axis] > 1; });
  const bool folds_inside = schedule_.staged && tile.fold_tiles > 1;
  double bytes = scratch_bytes(tile);
  for (const Array& array : arrays_) {
    const Footprint footprint = array.model.within(tile.extents);
    const bool is_panel = array.stage == kComputeStage && !array.is_output;
    if (is_panel)
      bytes += array.model.axes() != task_.all_axes() ? footprint.room(kSetPeriod)
                                                      : footprint.bytes() / 2;
    // An array that stays for several tiles is fetched too seldom to crowd the others.
    const bool stays = folds_inside
                           ? array.stage == kFinishStage
                           : fastest != order.rend() && !has(array.model.axes(), *fastest) &&
                                 tile.counts[*fastest] >= 6;
    if (array.far && schedule_.looks_ahead && !stays) {
      bytes += footprint.room(kSetPeriod) * (array.is_output && !schedule_.staged ? 1.5 : 1);
    } else if (!is_panel) {
      bytes += footprint.bytes() / (stays ? 16 : 4);
    }
  }
  return bytes / (kUsableL2 * memory_.l2_bytes);
}

// The cycles that one tile's kernel loses to the second level for one operand. Each register tile
// reads a sliver of it, which the first level keeps if all that is read before its next use fits.
double CacheModel::refill_cycles(const Tile& tile, const Panel& panel) const {
  const auto [between_uses, passes, slivers, reused] = sweep_of(tile, panel);
  const Footprint read = panel.model.within(tile.sliver);
  const double per_array_run =
      panel.holds_vectors || read.pages > kMappedPages ? kArrayVectorRunCycles : kArrayRunCycles;
  const double per_run = panel.is_scratch ? kScratchRunCycles : per_array_run;
  const double per_byte =
      panel.holds_vectors && !panel.is_scratch ? kArrayByteCycles : kScratchByteCycles;
  if (!reused)
    return (panel.model.within(tile.extents).bytes() * per_byte) +
           (schedule_.looks_ahead ? slivers * read.runs * per_run : 0);
  const Footprint kept = panel.model.within(between_uses);
  if (kept.room(kSetPeriod) <= kUsableL1 * memory_.l1_bytes && kept.pages <= kMappedPages) {
    return (panel.model.within(tile.extents).bytes() * per_byte) + (slivers * read.runs * per_run);
  }
  return passes * read.runs * ((std::max<double>(read.run_bytes, kLineBytes) * per_byte) + per_run);
}

double CacheModel::arithmetic_cycles() const {
  const bool reuses_array = std::ranges::any_of(panels_, [&](const Panel& panel) {
    return panel.holds_vectors && !panel.is_scratch && !panel.is_aligned &&
           task_.size(task_.all_axes() & ~panel.model.axes()) > 6;
  });
  const double slowdown =
      (reuses_array ? kUnalignedShare * candidate_.vector_bytes / kLineBytes : 0) +
      (schedule_.spills ? kSpillingSlowdown : 0);
  return (candidate_.fold_cycles * (1 + slowdown)) + candidate_.store_cycles;
}

double CacheModel::compute_cycles(const Tile& tile, double room) const {
  double writing = partial_bytes() * kWrittenByteCycles;
  if (!schedule_.staged) {
    double slivers = 1;
    for_each_axis(kept_, [&](int axis) {
      slivers *= static_cast<double>(task_.extents[axis]) / tile.sliver[axis];
    });
    const double runs =
        std::ranges::find_if(arrays_, &Array::is_output)->model.within(tile.sliver).runs;
    if (runs > 1) writing += slivers * runs * kWrittenRunCycles;
  }
  // Sums after the first are added to what the output holds.
  const double adding = 1.3 * candidate_.store_cycles * (tile.fold_tiles - 1);
  const double crowding =
      kCrowdingShare * candidate_.fold_cycles * std::clamp(room - 0.6, 0.0, 0.4);
  return arithmetic_cycles() + adding + crowding + tile.refill_cycles + (writing * tile.fold_tiles);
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
  Traffic moving{};
  for (const Array& array : arrays_) {
    const AxisSet axes = array.model.axes();
    const double tiles = task_.size(axes) / tile.size(axes);
    const AxisSet moved_by = array.stage < kComputeStage ? task_.factors[array.stage].axes : axes;
    const double count =
        array.stage == kFinishStage ? 1 : visits(tile, moved_by, shape.inner_tile_loops, parts);
    add_traffic(moving, array, array.model.within(tile.extents), count * tiles);
  }
  const auto item_bytes = static_cast<double>(item_size(task_.dtype()));
  std::array<double, 2> packs{};
  double calls = schedule_.staged ? 2 : 1;
  for (int i = 0; i < 2; ++i) {
    if (!schedule_.packed[i]) continue;
    const Term& factor = task_.factors[i];
    packs[i] = visits(tile, factor.axes, shape.inner_tile_loops, parts);
    if (tile.size(factor.axes) == task_.size(factor.axes)) {
      const auto period = static_cast<double>(period_of(factor.inputs));
      packs[i] /= period;
      moving[i] /= period;
    }
    if (spills(tile.size(factor.axes) * item_bytes)) {
      moving[i] += packs[i] * task_.size(factor.axes) * item_bytes * kSpillingByteCycles;
      compute += tile.tiles * tile.size(factor.axes) * item_bytes * kSpilledByteCycles;
    }
    ++calls;
  }

  if (schedule_.staged && spills(tile.size(kept_) * item_bytes)) {
    compute += tile.fold_tiles * task_.size(kept_) * item_bytes * kSpilledByteCycles;
  }
  // Nothing fetches a thread's first tile.
  const double first_tiles = moving[kLookahead] * std::min(0.5, 2 * threads_ / tile.tiles);
  const double overhead = (calls * kCallCycles) +
                          (tile.tiles > 1 ? kTileCycles * (schedule_.looks_ahead ? 1 : 0.3) : 0);
  // Refills and prefetches wait for the same few buffers.
  if (moving[kLookahead] > 0)
    moving[kLookahead] += std::min(tile.refill_cycles, moving[kLookahead]);
  // oneDNN packs the operands again in each call.
  if (schedule_.onednn)
    compute += tile.tiles * (kOneDnnCallCycles + (0.5 * (tile.size(task_.factors[0].axes) +
                                                         tile.size(task_.factors[1].axes))));
  return sum_stages(compute, moving, packs) + (task_.output.traits.is_window ? 0 : first_tiles) +
         (tile.tiles * overhead);
}

CacheModel::Estimate CacheModel::share_out(const Tile& tile, double compute, int inner_loops,
                                           bool split) const {
  Estimate shape{.inner_tile_loops = inner_loops};
  const std::vector<int>& order = schedule_.tile_order;
  double inner_tiles = 1;
  for (int i = 0; i < inner_loops; ++i) inner_tiles *= tile.counts[order[order.size() - 1 - i]];
  double tasks = tile.tiles / tile.fold_tiles / inner_tiles;
  if (tasks < 6.0 * threads_) {
    const int64_t common = std::gcd(static_cast<int64_t>(tasks), int64_t{threads_});
    double shares = threads_ / static_cast<double>(common);
    // A further share of a sum costs only its partial result.
    const double room = std::min(memory_.l2_bytes, scratch_limit_ / 4) * threads_ / partial_bytes();
    while (split && tasks * shares < 4.0 * threads_ &&
           2 * shares <= std::min(room, tile.fold_tiles / 8))
      shares *= 2;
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
  // With few tasks, the threads that have only remainders wait for the others.
  const double raggedness =
      (tile.size(kept_) * tile.tiles / tile.fold_tiles / task_.size(kept_)) - 1;
  const double unevenness = std::ceil(pieces / shares) * shares / pieces *
                            (1 + (raggedness * std::min(1.0, 2 * threads_ / tasks)));
  // Threads seldom run at one speed, and small tasks even that out.
  shape.cycles =
      (shape.cycles / tasks * (std::ceil(tasks / threads_) + 0.12) * unevenness) + kForkCycles;
  if (shape.splits > 1)
    shape.cycles += kCallCycles + (partial_bytes() * static_cast<double>(shape.splits) /
                                   memory_.far_bytes_per_cycle);
  return shape;
}

CacheModel::Estimate CacheModel::estimate(const Dims& extents) const {
  Tile tile;
  for (int axis = 0; axis < task_.rank(); ++axis) {
    tile.extents[axis] = static_cast<double>(extents[axis]);
    tile.counts[axis] = std::ceil(static_cast<double>(task_.extents[axis]) / tile.extents[axis]);
    tile.sliver[axis] =
        has(kept_, axis) ? std::min(tile.extents[axis], static_cast<double>(candidate_.block[axis]))
                         : tile.extents[axis];
    tile.tiles *= tile.counts[axis];
    if (has(task_.folded, axis)) tile.fold_tiles *= tile.counts[axis];
  }
  for (const Panel& panel : panels_) tile.refill_cycles += refill_cycles(tile, panel);
  tile.refill_cycles *= task_.size(task_.all_axes()) / tile.size(task_.all_axes());
  const double room = room_needed(tile);
  const double compute = compute_cycles(tile, room);
  Estimate best = share_out(tile, compute, 0, false);
  const auto consider = [&](const Estimate& other) {
    if (other.cycles < best.cycles) best = other;
  };
  if (tile.fold_tiles > 1) {
    if (inner_class_loops_ > 0) consider(share_out(tile, compute, inner_class_loops_, false));
    if (threads_ > 1 && partial_bytes() <= std::min(memory_.l2_bytes, scratch_limit_ / 4))
      consider(share_out(tile, compute, 0, true));
  }
  best.excess = std::max({room, 4 * scratch_bytes(tile) / scratch_limit_,
                          tile.size(task_.folded) / (candidate_.sums * longest_sum(task_)),
                          arithmetic_cycles() / tile.tiles / kMaxTileCycles});
  return best;
}

}  // namespace einjit::jit
