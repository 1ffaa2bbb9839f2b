#include "jit/schedule/onednn_convolution.h"

#include <algorithm>
#include <cmath>

#include "jit/onednn/convolution.h"
#include "jit/schedule/loop_order.h"
#include "jit/schedule/onednn_tiles.h"
#include "jit/schedule/stage.h"

namespace einjit::jit {
namespace {

// Interrupts are heeded between tiles.
constexpr double kMostPointsInATile = 1e9;

// Every tile moves the whole filter into oneDNN's layout again, so it should be no smaller.
double tiles_wanted(const Task& task, const StridedFormula& filter, int threads) {
  const auto item_bytes = static_cast<double>(item_size(task.dtype()));
  const double room = std::max(task.target->l2_bytes / item_bytes / 2, task.size(filter.axes));
  const double tiles =
      std::max(task.size(task.kept()) / room, task.size(task.all_axes()) / kMostPointsInATile);
  return std::ceil(tiles / threads) * threads;
}

// Cuts the positions, the outermost first. A window's axis keeps as many as it has taps.
void cut_positions(const Task& task, const Source& image, AxisSet positions, double tiles,
                   Schedule& schedule) {
  std::vector<int> axes;
  for_each_axis(positions, [&](int axis) { axes.push_back(axis); });
  std::ranges::sort(axes, std::greater{}, [&](int axis) { return image.distance(axis); });
  for (const int axis : axes) {
    int64_t least = 1;
    for_each_axis(task.folded, [&](int tap) {
      const int64_t step = image.distance(tap);
      if (step <= image.distance(axis) && image.distance(axis) < step * task.extents[tap])
        least = std::max<int64_t>(2, ceil_div(step * task.extents[tap], image.distance(axis)) * 2);
    });
    const int64_t extent = task.extents[axis];
    int64_t& tile = schedule.tile[axis];
    tile = std::min(extent, std::max(least, ceil_div(extent, std::llround(std::ceil(tiles)))));
    while (extent % tile != 0 && extent % tile < least) ++tile;
    tiles /= static_cast<double>(ceil_div(extent, tile));
    if (tile > 1) break;
  }
}

}  // namespace

std::optional<Schedule> schedule_onednn_convolution(const Task& task, const Resources& resources) {
  if (!resources.onednn || !task.is_sum_of_products() || task.dtype() != DType::kFloat32 ||
      tile_types(task))
    return std::nullopt;
  for (const int side : {0, 1}) {
    const StridedFormula& image = task.factors[side];
    const StridedFormula& filter = task.factors[1 - side];
    if (!image.expr.is_load() || filter.inputs.empty()) continue;
    const double least = least_cycles(task);
    Schedule schedule = {
        .vector_axis = finest_axis(task.output, task.kept()),
        .staged = task.epilogue || !task.output.is_plain() || task.output.dtype != task.dtype(),
        .onednn = true,
        .tile = task.extents,
        .threads = task.target->threads_worth(least, resources.threads)};
    const Source& weights = filter.inputs[0];
    schedule.packed.at(1 - side) = !filter.expr.is_load() || !weights.is_plain() ||
                                   weights.dtype != task.dtype() ||
                                   std::ranges::min(weights.strides) < 0;
    set_orders(task, -1, schedule);
    cut_positions(task, image.inputs[0], task.kept() & ~filter.axes,
                  tiles_wanted(task, filter, schedule.threads), schedule);

    const Staging staging = stages_of(task, schedule);
    const Stage& compute = *std::ranges::find(staging.stages, Stage::Role::kCompute, &Stage::role);
    const auto form = onednn::convolution_form(
        nest_of(task, schedule, compute, schedule.tile, false).nest, *task.target);
    if (!form || form->arrays[0].operand != side) continue;

    double moved = 0;  // Elements that are not laid out with the channels last.
    for (const auto& array : {form->arrays[0], form->arrays[2]})
      moved += array.strides[1] == 1 ? 0 : static_cast<double>(element_count(array.extents));
    double tiles = 1;
    for (int axis = 0; axis < task.rank(); ++axis)
      tiles *= static_cast<double>(ceil_div(task.extents[axis], schedule.tile[axis]));
    const Costs& costs = task.costs();
    const double per_tile = (least / tiles) + costs.onednn_call_cycles +
                            (costs.onednn_element_cycles * (moved + task.size(filter.axes)));
    schedule.cycles = (per_tile * std::ceil(tiles / schedule.threads)) +
                      (schedule.threads > 1 ? costs.fork_cycles : 0);
    return schedule;
  }
  return std::nullopt;
}

}  // namespace einjit::jit
