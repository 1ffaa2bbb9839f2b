#include "jit/schedule/tiling.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <limits>

#include "jit/kernel/loops.h"

namespace einjit::jit {
namespace {

constexpr int kMaxRowAxes = 4;

// The unrolling, at most `most`, that leaves the largest remainder tile.
int balanced(int64_t steps, int most) {
  return static_cast<int>(ceil_div(steps, ceil_div(steps, std::max(most, 1))));
}

class TileSearch {
 public:
  TileSearch(const KernelModel& model, bool brief)
      : model_(model), brief_(brief), nest_(model.nest()), transposing_(model.transposing_axes()) {
    body_points_ =
        std::max(1, static_cast<int>(model.costs().body_operations /
                                     (model.operations_per_point() + model.sums_per_point())));
    if (model.operations_per_point() < 2 * model.costs().body_operations)
      body_points_ = std::max(body_points_, model.interleave());
    if (transposing_ != 0) body_points_ = std::max(body_points_ / 6, 4);
    const AxisSet no_rows =
        model.folded() | model.variants() | sequential_axes(nest_, model.vector_axis());
    for (int axis = nest_.rank() - 1; axis >= 0; --axis) {
      if (axis != model.vector_axis() && !has(no_rows, axis)) rows_.push_back(axis);
    }
    if (scatters_scalars()) return;
    std::stable_partition(rows_.begin(), rows_.end(), [&](int axis) {
      return has(transposing_, axis) || model.reuses(axis) != 0;
    });
  }

  TiledNest run() {
    const int axis = model_.vector_axis();
    const bool is_kept = axis >= 0 && !has(model_.folded(), axis);

    consider(scatters_scalars() ? innermost_points() : Unrolling{});
    const int most =
        is_kept
            ? static_cast<int>(std::min<int64_t>(model_.steps(axis), model_.accumulates() ? 8 : 4))
            : 1;
    for (int vectors = 1; vectors <= most && !scatters_scalars(); ++vectors) {
      if (is_kept && balanced(model_.steps(axis), vectors) != vectors) continue;
      Unrolling unrolling;
      if (is_kept) unrolling.add(axis, vectors);
      add_variants(unrolling, ~model_.folded());
      consider(unrolling);
      for (int row = 0; row < std::min<int>(kMaxRowAxes, rows_.size()); ++row)
        try_rows(unrolling, rows_[row]);
    }
    TiledNest tiled{.tiling = {.vector_axis = axis,
                               .vector_bytes = model_.vector_bytes(),
                               .unroll = std::vector<int>(nest_.rank(), 1),
                               .partial_sums = best_.partial_sums,
                               .interleave = model_.interleave(),
                               .variants = model_.variants(),
                               .has_dot_instruction = model_.has_dot_instruction()},
                    .cost = best_cost_,
                    .lanes = model_.lanes()};
    for (int i = 0; i < best_.size; ++i) tiled.tiling.unroll[best_.axes[i]] = best_.counts[i];
    return tiled;
  }

 private:
  bool scatters_scalars() const {
    return model_.vector_axis() < 0 && nest_.output.repeating_axes() != 0;
  }
  void add_variants(Unrolling& unrolling, AxisSet among) const {
    for_each_axis(model_.variants() & among,
                  [&](int axis) { unrolling.add(axis, static_cast<int>(nest_.extents[axis])); });
  }

  int point_budget() const {
    return std::min(body_points_, model_.accumulates()
                                      ? (model_.unit().registers - 2) / model_.sums_per_point()
                                      : 16);
  }

  // A scatter of single elements waits for memory, and needs only enough to hide its loop.
  Unrolling innermost_points() const {
    constexpr int kPoints = 8;
    Unrolling unrolling;
    for (const int axis : rows_)
      fill(unrolling, axis, std::min(kPoints, point_budget()) / unrolling.product(~AxisSet{0}));
    return unrolling;
  }

  // Unrolls `axis` as far as the registers allow.
  bool fill(Unrolling& unrolling, int axis, int most) const {
    const int64_t steps = model_.steps(axis);
    for (int count = balanced(steps, most); count > 1; count = balanced(steps, count - 1)) {
      Unrolling larger = unrolling;
      larger.add(axis,
                 has(transposing_, axis) && count > 4 && count < steps ? count / 4 * 4 : count);
      if (!model_.fits_registers(larger)) continue;
      unrolling = larger;
      return true;
    }
    return false;
  }

  void try_rows(const Unrolling& base, int first) {
    const int room = point_budget() / base.product(~AxisSet{0});
    const bool has_partner = std::ranges::any_of(rows_, [&](int axis) {
      return (model_.reuses(axis) & ~model_.reuses(first)) != 0 &&
             (model_.reuses(first) & ~model_.reuses(axis)) != 0;
    });
    for (const int most : {room, 4, 3, 2}) {
      if (most != room &&
          (most > room || most >= model_.steps(first) ||
           !(has_partner || (most == 4 && (has(transposing_, first) || model_.folded() != 0)))))
        continue;
      Unrolling unrolling = base;
      if (!fill(unrolling, first, most)) continue;
      consider(unrolling);
      for (const int axis : rows_) {
        const int left = point_budget() / unrolling.product(~AxisSet{0});
        if (left < 2 || unrolling.size >= Unrolling::kMaxAxes / 2) break;
        const bool same_reuse = model_.reuses(axis) == model_.reuses(first);
        if (axis == first || (same_reuse && most != room)) continue;
        if (fill(unrolling, axis, left)) consider(unrolling);
      }
    }
  }

  // Short folded loops vanish, and a long one runs about 64 points an iteration.
  void unroll_folds(Unrolling& unrolling) const {
    const int kept = unrolling.product(~AxisSet{0});
    add_variants(unrolling, model_.folded());
    int points = unrolling.product(~AxisSet{0});
    for (int axis = nest_.rank() - 1; axis >= 0 && unrolling.size < Unrolling::kMaxAxes; --axis) {
      if (!has(model_.folded() & ~model_.variants(), axis)) continue;
      const int64_t steps = model_.steps(axis);
      const bool whole = !has(nest_.open_extents, axis) && steps <= 16 &&
                         steps * points <= body_points_ / (brief_ ? 6 : 2);
      int count = points * model_.sums_per_point() < 8 ? 8 : 4;
      while (
          count > 1 &&
          (count * points > body_points_ || ((points > kept || brief_) && count * points > 32)) &&
          !has(transposing_, axis))
        count /= 2;
      count = static_cast<int>(whole ? steps : std::min<int64_t>(count, steps));
      unrolling.add(axis, count);
      points *= count;
      if (!whole && (transposing_ & model_.folded() & (only(axis) - 1)) == 0) break;
    }
    double length = 1;
    for_each_axis(model_.folded(),
                  [&](int axis) { length *= static_cast<double>(model_.steps(axis)); });
    while (kept * model_.sums_per_point() * unrolling.partial_sums < 8 &&
           2 * unrolling.partial_sums <= points / kept && length >= 8.0 * unrolling.partial_sums) {
      unrolling.partial_sums *= 2;
      if (model_.fits_registers(unrolling)) continue;
      unrolling.partial_sums /= 2;
      break;
    }
  }

  void consider(Unrolling unrolling) {
    if (unrolling.size > 0 &&
        (unrolling.product(~AxisSet{0}) > point_budget() || !model_.fits_registers(unrolling)))
      return;
    unroll_folds(unrolling);
    const KernelCost cost = model_.cost(unrolling);
    const double price =
        brief_ ? model_.costs().brief_register_tile_price : model_.costs().register_tile_price;
    if (cost.total() <
        (1 - price * std::max(4, unrolling.product(~AxisSet{0}) - best_.product(~AxisSet{0}))) *
            best_cost_.total()) {
      best_ = unrolling;
      best_cost_ = cost;
    }
  }

  const KernelModel& model_;
  bool brief_;
  const Nest& nest_;
  AxisSet transposing_;
  int body_points_;
  std::vector<int> rows_;
  Unrolling best_;
  KernelCost best_cost_{.folding = std::numeric_limits<double>::infinity()};
};

}  // namespace

TiledNest best_tiling(const StageNest& stage, int vector_axis) {
  return TileSearch(KernelModel(stage, vector_axis), stage.brief).run();
}

TiledNest best_tiling(const StageNest& stage) {
  const Nest& nest = stage.nest;
  if (nest.rank() == 0 || nest.output.repeating_axes() != 0) return best_tiling(stage, -1);
  const AxisSet all = only(nest.rank()) - 1;
  AxisSet axes = 0;
  bool has_long = false;
  const auto add = [&](const Operand& operand) {
    const int axis = finest_axis(operand, all);
    if (axis < 0 || std::popcount(axes) >= 3) return;
    axes |= only(axis);
    has_long = has_long || nest.extents[axis] >= 16;
  };
  add(nest.output);
  std::ranges::for_each(nest.inputs, add);
  if (!has_long)
    axes |= only(static_cast<int>(std::ranges::max_element(nest.extents) - nest.extents.begin()));

  TiledNest best{.cost = {.folding = std::numeric_limits<double>::infinity()}};
  for_each_axis(axes, [&](int axis) {
    TiledNest tiled = best_tiling(stage, axis);
    if (tiled.cost.total() < best.cost.total()) best = std::move(tiled);
  });
  return best;
}

Sizes open_sizes_of(const StageNest& stage, const TiledNest& tiled) {
  Sizes sizes;
  const auto add = [&](const Sizes& list) {
    std::ranges::copy_if(list, std::back_inserter(sizes), &Size::is_open);
  };
  add(stage.extents);
  std::ranges::for_each(stage.strides, add);
  add(tiled.distances);
  return sizes;
}

}  // namespace einjit::jit
