#include "jit/schedule/onednn_tiles.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "jit/onednn/matmul_form.h"
#include "jit/schedule/loop_order.h"
#include "jit/schedule/tiling.h"
#include "jit/schedule/words.h"

namespace einjit::jit {
namespace {

constexpr int64_t kBlockColumns = 4 * kTileSide;
constexpr int64_t kBlockRows = 2 * kTileSide;

// The product with one factor as oneDNN's weights, which give the columns.
class TileProduct {
 public:
  TileProduct(const Task& task, Dot types, int weights, int threads)
      : task_(task),
        weights_(weights),
        item_bytes_(static_cast<double>(item_size(types.left))),
        row_bytes_(task.size(task.folded) * item_bytes_),
        columns_(own_axes(weights)),
        rows_(own_axes(1 - weights)),
        arithmetic_(task.size(task.kept()) * round_up(std::llround(row_bytes_), kLineBytes) /
                    kWordBytes / task.costs().tile_words_per_cycle),
        threads_(task.target->threads_worth(arithmetic_, threads)) {}

  std::optional<Schedule> best_schedule() const {
    if (rows_.empty() || columns_.empty()) return std::nullopt;
    const bool must_stage =
        task_.epilogue || !task_.output.is_plain() || task_.output.dtype != task_.dtype();
    const Dims tile = cut();
    std::optional<Schedule> best;
    for (int bits = must_stage ? 4 : 0; bits < 8; ++bits) {
      Schedule schedule = {.vector_axis = columns_.front(),
                           .packed = {(bits & 1) != 0, (bits & 2) != 0},
                           .staged = (bits & 4) != 0,
                           .onednn = true,
                           .tile = tile,
                           .threads = threads_};
      set_orders(task_, 1 - weights_, schedule);
      if (estimate(schedule) && (!best || schedule.cycles < best->cycles)) best = schedule;
    }
    return best;
  }

 private:
  // The kept axes of one factor alone, its finest first.
  std::vector<int> own_axes(int side) const {
    const StridedFormula& factor = task_.factors[side];
    std::vector<int> axes;
    for_each_axis(task_.kept() & factor.axes & ~task_.factors[1 - side].axes,
                  [&](int axis) { axes.push_back(axis); });
    std::ranges::sort(axes, {}, [&](int axis) { return factor.inputs[0].distance(axis); });
    return axes;
  }

  // Takes whole axes, and then an even share of one, for about `wanted` points.
  void fill(Dims& tile, const std::vector<int>& axes, int64_t wanted, int64_t unit) const {
    for (const int axis : axes) {
      const int64_t extent = task_.extents[axis];
      const int64_t share = ceil_div(extent, ceil_div(extent, std::max<int64_t>(wanted, 1)));
      tile[axis] = std::min(extent, round_up(share, std::exchange(unit, 1)));
      wanted = task_.extent(axis).is_open() ? 1 : wanted / extent;
    }
  }

  double tiles_along(AxisSet axes, const Dims& tile) const {
    double tiles = 1;
    for_each_axis(axes, [&](int axis) {
      tiles *= static_cast<double>(ceil_div(task_.extents[axis], tile[axis]));
    });
    return tiles;
  }

  // The rows stay in the second-level cache while columns pass. The columns are shared out first,
  // as each call packs those that are not in panels.
  Dims cut() const {
    const auto fitting = [&](double share, int64_t least, int64_t most) {
      return std::clamp<int64_t>(std::llround(share * task_.target->l2_bytes / row_bytes_), least,
                                 most);
    };
    int64_t rows = fitting(0.4, kBlockRows, 512);
    int64_t columns = fitting(0.2, kBlockColumns, 256);
    Dims tile(task_.rank(), 1);
    for_each_axis(task_.folded, [&](int axis) { tile[axis] = task_.extents[axis]; });
    while (true) {
      fill(tile, rows_, rows, kTileSide);
      fill(tile, columns_, columns, kBlockColumns);
      const double tiles = tiles_along(task_.kept(), tile);
      if (tiles >= 4 * threads_ || std::fmod(tiles, threads_) == 0) return tile;
      if (columns > kBlockColumns) {
        columns = round_up(columns - kBlockColumns, kBlockColumns);
      } else if (rows > kBlockRows) {
        rows /= 2;
      } else {
        return tile;
      }
    }
  }

  // What oneDNN's kernel copies or packs in one call, unless the nest is not one product for it.
  std::optional<double> bytes_moved(const Nest& nest) const {
    const std::optional<onednn::MatmulForm> form = onednn::matmul_form(nest, *task_.target);
    if (!form || !form->outer.empty() || form->right != weights_) return std::nullopt;
    double bytes = 0;
    for (int operand = 0; operand < 3; ++operand) {
      const onednn::Lines lines =
          lines_of(*form, operand, operand < 2 ? std::llround(item_bytes_) : kWordBytes);
      const bool is_packed = operand == 1 ? form->panel_width == 0 : lines.are_columns;
      bytes += static_cast<double>(lines.count * lines.bytes) *
               ((lines.is_dense() ? 0 : 1) + (is_packed ? 1 : 0) + (lines.are_columns ? 1 : 0));
    }
    return bytes;
  }

  bool estimate(Schedule& schedule) const {
    const Staging staging = stages_of(task_, schedule);
    const auto nest_for = [&](const Stage& stage) {
      return nest_of(task_, schedule, stage, schedule.tile, false);
    };
    const std::optional<double> moved = bytes_moved(
        nest_for(*std::ranges::find(staging.stages, Stage::Role::kCompute, &Stage::role)).nest);
    if (!moved) return false;
    const Costs& costs = task_.costs();
    const double tiles = tiles_along(task_.kept(), schedule.tile);
    double cycles =
        arithmetic_ + (tiles * (costs.onednn_call_cycles + (costs.tile_byte_cycles * *moved)));
    for (const Stage& stage : staging.stages) {
      if (stage.role == Stage::Role::kCompute) continue;
      const bool packs_rows = stage.role == Stage::Role::kPack && !has(stage.axes, columns_[0]);
      const double calls =
          packs_rows ? std::max<double>(tiles_along(stage.axes, schedule.tile), threads_) : tiles;
      cycles += calls * costs.pack_factor * best_tiling(nest_for(stage)).cost.total();
    }
    schedule.cycles =
        (cycles / tiles * std::ceil(tiles / threads_)) + (threads_ > 1 ? costs.fork_cycles : 0);
    return true;
  }

  const Task& task_;
  int weights_;
  double item_bytes_;
  double row_bytes_;
  std::vector<int> columns_;
  std::vector<int> rows_;
  double arithmetic_;  // In cycles.
  int threads_;
};

}  // namespace

std::optional<Dot> tile_types(const Task& task) {
  if (!task.target->multipliers.tiles) return std::nullopt;
  const std::optional<Dot> types = narrow_types(task);
  return types && task.target->leaves_to_onednn(types->left) ? types : std::nullopt;
}

std::optional<Schedule> schedule_onednn_tiles(const Task& task, const Resources& resources) {
  const std::optional<Dot> types = tile_types(task);
  const double terms = task.size(task.folded);
  if (!types || terms <= kTileSide || terms > kMostTileTerms || !is_reused(task, task.factors[0]) ||
      !is_reused(task, task.factors[1]))
    return std::nullopt;
  std::optional<Schedule> best;
  for (const int weights : {1, 0}) {
    std::optional<Schedule> found =
        TileProduct(task, *types, weights, resources.threads).best_schedule();
    if (found && (!best || found->cycles < best->cycles)) best = std::move(found);
  }
  return best;
}

}  // namespace einjit::jit
