#include <algorithm>

#include "jit/schedule/cache_model.h"

// What the stages move to and from memory, and how much of that the arithmetic hides.

namespace einjit::jit {
namespace {

constexpr double kPackedByteCycles = 0.07;
constexpr double kFinishedByteCycles = 0.11;
constexpr double kSpillingByteCycles = 0.35;
constexpr double kSpilledByteCycles = 0.05;
constexpr double kPackSlowdown = 1.3;
constexpr double kFetchSlowdown = 1.4;
constexpr double kTileCycles = 550;
constexpr double kOneDnnCallCycles = 8000;
// The share of the shorter that arithmetic and the lookahead fail to hide of each other.
constexpr double kExposedShare = 0.43;

}  // namespace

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
  const double writing = bypasses ? 0.6 : 1.1;
  const double reading = is_fetched || schedule_.spills ? kFetchSlowdown : 1;
  const double bytes = footprint.bytes() * (array.is_output ? writing : reading);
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

}  // namespace einjit::jit
