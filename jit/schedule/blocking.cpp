#include "jit/schedule/blocking.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "jit/schedule/cache_model.h"

namespace einjit::jit {
namespace {

constexpr double kEstimateCycles = 1500;
constexpr double kCyclesWorthASearch = 3e5;
// Each axis with a remainder doubles the kernels to generate.
constexpr int kMaxRaggedAxes = 3;

class BlockingSearch {
 public:
  BlockingSearch(const Task& task, const Candidate& candidate, Resources resources, Effort& effort)
      : task_(task), candidate_(candidate), model_(task, candidate, resources), effort_(effort) {}

  Schedule run() {
    Point best = cut_outer_axes();
    const double least = (candidate_.least / model_.threads()) +
                         (model_.threads() > 1 ? task_.costs().fork_cycles : 0);
    const bool usable = best.estimate.excess <= 1 && std::isfinite(best.estimate.cycles);
    if (!usable || is_worth_improving(best, least)) {
      Point grown = grow(smallest_tile());
      if (!usable || grown.estimate.cycles < best.estimate.cycles) best = std::move(grown);
    }
    if (task_.folded != 0 && is_worth_improving(best, least)) {
      Point grown = grow(with_long_sums(smallest_tile()));
      if (grown.estimate.excess <= 1 && grown.estimate.cycles < best.estimate.cycles)
        best = std::move(grown);
    }
    while (effort_.left() > 0 && is_worth_improving(best, least) && exchange(best)) {
    }
    if (candidate_.schedule.brief) best = with_common_extent(std::move(best));
    best = with_few_remainders(std::move(best));

    Schedule schedule = candidate_.schedule;
    schedule.tile = std::move(best.tile);
    schedule.inner_tile_loops = best.estimate.inner_tile_loops;
    schedule.parts = best.estimate.parts;
    schedule.splits = best.estimate.splits;
    schedule.widened = best.estimate.widened;
    schedule.threads = model_.threads();
    schedule.cycles = best.estimate.cycles * std::max(1.0, best.estimate.excess);
    return schedule;
  }

 private:
  struct Point {
    Dims tile;
    CacheModel::Estimate estimate;
  };

  CacheModel::Estimate estimate(const Dims& tile) {
    effort_.spend(kEstimateCycles);
    return model_.estimate(tile);
  }
  Point at(Dims tile) {
    const CacheModel::Estimate result = estimate(tile);
    return {std::move(tile), result};
  }

  int64_t count_of(const Dims& tile, int axis) const {
    return ceil_div(task_.extents[axis], tile[axis]);
  }
  // The tile extent that cuts an axis into about `count` equal pieces.
  int64_t extent_for(int axis, int64_t count) const {
    const int64_t extent = task_.extents[axis];
    return std::min(extent,
                    round_up(ceil_div(extent, std::max<int64_t>(count, 1)), candidate_.unit[axis]));
  }
  int64_t larger(const Dims& tile, int axis, double factor) const {
    const int64_t next = ceil_div(task_.extents[axis], tile[axis] + candidate_.unit[axis]);
    const int64_t count =
        std::min<int64_t>(std::llround(static_cast<double>(count_of(tile, axis)) / factor), next);
    const int64_t extent = extent_for(axis, count);
    return extent > tile[axis] ? extent : extent_for(axis, count - 1);
  }
  int64_t smaller(const Dims& tile, int axis, double factor) const {
    return extent_for(
        axis, static_cast<int64_t>(std::ceil(static_cast<double>(count_of(tile, axis)) * factor)));
  }

  // The quick way, which is right for most batches: cut from the outside until the tile fits and
  // every thread has a few.
  Point cut_outer_axes() {
    Point point = at(task_.extents);
    double tasks_wanted =
        model_.threads() > 1
            ? model_.threads() *
                  std::clamp(std::floor(candidate_.least / task_.costs().task_cycles), 1.0, 8.0)
            : 1;
    for (const int axis : candidate_.schedule.tile_order) {
      const auto whole = static_cast<double>(task_.extents[axis]);
      while (point.tile[axis] > candidate_.unit[axis] &&
             (point.estimate.excess > 1 || tasks_wanted > 1)) {
        const int64_t before = count_of(point.tile, axis);
        const double factor =
            std::min(std::max({point.estimate.excess * 1.2, tasks_wanted, 2.0}), whole);
        point.tile[axis] =
            std::min(smaller(point.tile, axis, factor),
                     round_up(point.tile[axis], candidate_.unit[axis]) - candidate_.unit[axis]);
        tasks_wanted *=
            static_cast<double>(before) / static_cast<double>(count_of(point.tile, axis));
        point.estimate = estimate(point.tile);
      }
    }
    return point;
  }

  bool is_worth_improving(const Point& point, double least) const {
    const double loss = point.estimate.cycles - least;
    return (effort_.left() > 0 || loss > kCyclesWorthASearch) &&
           loss > (candidate_.schedule.brief ? 0.3 : 0.05) * least;
  }

  Dims smallest_tile() const {
    Dims tile(task_.rank());
    for (int axis = 0; axis < task_.rank(); ++axis)
      tile[axis] = std::min(candidate_.unit[axis], task_.extents[axis]);
    return tile;
  }

  Dims with_long_sums(Dims tile) const {
    double room = task_.costs().long_sum_terms * candidate_.sums;
    const std::vector<int>& order = candidate_.schedule.kernel_order;
    for (auto axis = order.rbegin(); axis != order.rend() && has(task_.folded, *axis) && room >= 2;
         ++axis) {
      tile[*axis] = extent_for(
          *axis, static_cast<int64_t>(std::ceil(static_cast<double>(task_.extents[*axis]) / room)));
      room /= static_cast<double>(tile[*axis]);
    }
    return tile;
  }

  // When only the outermost extent changes from call to call, tiles of a power of two let the
  // calls share their kernels.
  Point with_common_extent(Point point) {
    if (candidate_.schedule.tile_order.empty()) return point;
    const int axis = candidate_.schedule.tile_order.front();
    const int64_t units =
        std::min(point.tile[axis], task_.extents[axis] / 2) / candidate_.unit[axis];
    if (units < 2) return point;
    Dims tile = point.tile;
    tile[axis] =
        candidate_.unit[axis] *
        static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::min<int64_t>(units, 32))));
    Point common = at(std::move(tile));
    return common.estimate.cycles < 1.08 * point.estimate.cycles ? common : point;
  }

  // Takes the step that gains most until none fits or gains.
  Point grow(Dims start) {
    Point point = at(std::move(start));
    for (const double factor : {4.0, 2.0, 1.4}) {
      const double limit = factor == 4 ? 0.125 : 1;
      while (step_up(point, factor, limit)) {
      }
    }
    return point;
  }

  bool step_up(Point& point, double factor, double limit) {
    // While a sum has too many tiles to be accurate, only the folded axes are worth growing.
    const bool stuck = !std::isfinite(point.estimate.cycles);
    int best_axis = -1;
    int64_t best_extent = 0;
    CacheModel::Estimate best = point.estimate;
    for (int axis = 0; axis < task_.rank(); ++axis) {
      if (point.tile[axis] == task_.extents[axis] || (stuck && !has(task_.folded, axis))) continue;
      const int64_t before = std::exchange(point.tile[axis], larger(point.tile, axis, factor));
      const CacheModel::Estimate trial = estimate(point.tile);
      if (trial.excess <= std::max(limit, point.estimate.excess) &&
          (trial.cycles < 0.999 * best.cycles || (stuck && best_axis < 0))) {
        best = trial;
        best_axis = axis;
        best_extent = point.tile[axis];
      }
      point.tile[axis] = before;
    }
    if (best_axis < 0) return false;
    point.tile[best_axis] = best_extent;
    point.estimate = best;
    return true;
  }

  // Trades room between two axes.
  bool exchange(Point& point) {
    bool improved = false;
    for (int up = 0; up < task_.rank(); ++up) {
      for (int down = 0; down < task_.rank() && point.tile[up] < task_.extents[up]; ++down) {
        if (up == down || point.tile[down] <= candidate_.unit[down]) continue;
        Dims tile = point.tile;
        tile[up] = larger(tile, up, 1.8);
        tile[down] = smaller(tile, down,
                             static_cast<double>(tile[up]) / static_cast<double>(point.tile[up]));
        Point trial = at(std::move(tile));
        if (trial.estimate.excess > 1 || trial.estimate.cycles > 0.995 * point.estimate.cycles)
          continue;
        point = std::move(trial);
        improved = true;
      }
    }
    return improved;
  }

  Point with_few_remainders(Point point) {
    std::vector<int> ragged;
    for (int axis = 0; axis < task_.rank(); ++axis) {
      if (task_.extents[axis] % point.tile[axis] != 0) ragged.push_back(axis);
    }
    if (ragged.size() <= kMaxRaggedAxes) return point;
    std::ranges::stable_sort(ragged, std::greater{}, [&](int axis) { return point.tile[axis]; });
    for (size_t i = kMaxRaggedAxes; i < ragged.size(); ++i) {
      while (task_.extents[ragged[i]] % point.tile[ragged[i]] != 0) --point.tile[ragged[i]];
    }
    return at(std::move(point.tile));
  }

  const Task& task_;
  const Candidate& candidate_;
  CacheModel model_;
  Effort& effort_;
};

}  // namespace

Schedule choose_blocking(const Task& task, const Candidate& candidate, Resources resources,
                         Effort& effort) {
  return BlockingSearch(task, candidate, resources, effort).run();
}

}  // namespace einjit::jit
