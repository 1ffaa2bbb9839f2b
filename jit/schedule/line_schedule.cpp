#include "jit/schedule/line_schedule.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "jit/ir/indexing.h"
#include "jit/lines/search.h"
#include "jit/schedule/line_stages.h"
#include "jit/schedule/tiling.h"
#include "ops/ops.h"

namespace einjit::jit {
namespace {

using enum Line::Routine;

// A run of memory that repays starting it, and one that is not worth making longer.
constexpr double kShortRunBytes = 2 * kLineBytes;
constexpr double kLongRunBytes = 4096;
// Up to this length, finding each line's extreme apart takes longer than transposing the lines.
constexpr double kTinyLine = 6;

double tiles_of(const std::vector<int>& axes, const Dims& extents, const Dims& tile) {
  double tiles = 1;
  for (const int axis : axes) tiles *= static_cast<double>(ceil_div(extents[axis], tile[axis]));
  return tiles;
}

// Makes the tile hold up to so many consecutive points of the axes, in even pieces.
void fill_tile(const std::vector<int>& axes, const Dims& extents, double points, Dims& tile) {
  constexpr int64_t kWholeVectors = 16;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const int64_t extent = extents[*axis];
    const auto most = static_cast<int64_t>(std::clamp<double>(points, 1, extent));
    const int64_t even = ceil_div(extent, ceil_div(extent, most));
    tile[*axis] = std::min(most, round_up(even, most < kWholeVectors ? 4 : kWholeVectors));
    points = tile[*axis] == extent ? points / static_cast<double>(extent) : 1;
  }
}

class LineScheduler {
 public:
  explicit LineScheduler(const Task& task)
      : task_(task),
        target_(*task.target),
        routine_(task.line.value().routine),
        axes_(line_axes(task)),
        lines_(volume(task.extents, axes_.lines)),
        length_(volume(task.extents, axes_.elements)),
        item_(static_cast<double>(
            std::max<int64_t>(item_size(task.dtype()), routine_ == kArgExtreme ? 1 : 4))),
        reads_across_(lies_across(largest_input(task, task.factors.front()))),
        is_across_(goes_across()) {}

  double least_cycles() const {
    double moving = 0;
    const auto add = [&](const Source& source) {
      const bool is_far = source.traits.locality == Locality::kFar;
      moving += task_.size(source.axes()) * static_cast<double>(item_size(source.dtype)) /
                (is_far ? task_.costs().far_bytes_per_cycle : task_.costs().l2_bytes_per_cycle);
    };
    add(task_.output);
    std::ranges::for_each(task_.factors.front().inputs, add);
    return target_.overlap(lines_ * cycles_per_line(), moving);
  }

  Schedule schedule(const Resources& resources) {
    Schedule schedule = tiled(1, resources.scratch_bytes);
    const double cycles = least_cycles() + kernel_cycles(schedule);
    const int threads = target_.threads_worth(cycles, resources.threads);
    if (threads > 1) schedule = tiled(threads, resources.scratch_bytes);
    schedule.cycles = (cycles / schedule.threads) + task_.costs().call_cycles +
                      (schedule.threads > 1 ? task_.costs().fork_cycles : 0);
    return schedule;
  }

 private:
  // Whether neighbouring lines are nearer to each other than a line's elements are.
  bool lies_across(const Source& source) const {
    const int finest = finest_axis(source, task_.all_axes());
    return std::ranges::count(axes_.lines, finest) > 0;
  }

  bool goes_across() const {
    if (sorts(task_) || axes_.lines.empty()) return false;
    if (routine_ == kScan) return reads_across_ && 2 * lines_ * item_ >= kLineBytes;
    if (length_ > std::numeric_limits<int32_t>::max()) return false;
    return reads_across_ || (length_ <= kTinyLine && lines_ >= 16);
  }

  double cycles_per_line() const {
    const Costs& costs = task_.costs();
    const double vector_bytes = target_.isa == Isa::kPortable ? 8 : target_.generated_unit().bytes;
    const double vectors = length_ * item_ / vector_bytes;
    if (routine_ == kScan)
      return length_ * (is_across_ ? costs.scan_across_cycles : costs.scan_along_cycles);
    if (routine_ == kArgExtreme)
      return (vectors * costs.extreme_vector_cycles) + (is_across_ ? 0 : costs.line_cycles);
    const double wanted = volume(task_.extents, axes_.results);
    const double passes = 2 + (std::log2(std::max(wanted, 2.0)) * wanted / length_);
    return costs.line_cycles +
           (vectors * (routine_ == kArgsort ? 8 / item_ : 1) * passes * costs.sort_vector_cycles);
  }

  double kernel_cycles(const Schedule& schedule) const {
    const LineStages stages = line_stages(task_, schedule);
    double cycles = 0;
    for (const LineSide* side : {&stages.elements, &stages.results}) {
      if (!side->stage) continue;
      const StageNest nest = nest_of(task_, schedule, *side->stage, schedule.tile, false);
      cycles += best_tiling(nest).cost.total() * task_.size(side->stage->axes) /
                (volume(schedule.tile, axes_.lines) * volume(schedule.tile, side->axes));
    }
    return cycles;
  }

  // How many lines a block of so many elements should take.
  double lines_wanted(double elements, double scratch_bytes) const {
    if (is_across_) {
      constexpr double kLeastLength = 4;
      return std::max(std::min(kLongRunBytes / item_, elements / kLeastLength), elements / length_);
    }
    double together = routine_ == kScan && is_inexact(task_.dtype()) ? 4 : 1;
    if (reads_across_ || (routine_ != kArgExtreme && lies_across(task_.output)))
      together = kShortRunBytes / item_;
    together = std::max(std::min(together, elements), elements / length_);
    if (!sorts(task_)) return together;
    const double line_bytes = length_ * (routine_ == kArgsort ? 2 * item_ : item_);
    const double room = std::min(scratch_bytes / 2, task_.costs().long_row_bytes);
    return std::min(together, room / std::max<double>(line_bytes, kLineBytes));
  }

  bool may_split(int threads) const {
    if (routine_ != kScan) return true;
    if (is_across_) return false;
    // A product of floats that starts afresh in each share could overflow where the whole does not.
    if (is_inexact(task_.dtype())) return task_.fold != Fold::kProduct;
    // Shares make a second pass, which takes as long as the first on stored integers.
    return threads > 2 || !task_.factors.front().expr.is_load();
  }

  // Memory idles at the end of each block, so blocks that are only streamed outgrow the cache.
  double block_bytes(int threads) const {
    const StridedFormula& factor = task_.factors.front();
    const auto is_dense = [&](const Source& source) {
      return source.is_plain() && source.dtype == task_.dtype() &&
             source.strides[axes_.elements.back()] == item_size(source.dtype);
    };
    const double in_cache = target_.l1_bytes / 2;
    if (routine_ != kArgExtreme || is_across_ || !factor.expr.is_load() ||
        !is_dense(factor.inputs[0]))
      return in_cache;
    return std::clamp(lines_ * length_ * item_ / threads / 8, in_cache, 16 * in_cache);
  }

  Schedule tiled(int threads, double scratch_bytes) const {
    const Dims& extents = task_.extents;
    Schedule schedule = {.vector_axis = is_across_ ? axes_.lines.back() : -1, .tile = extents};
    for (int axis = 0; axis < task_.rank(); ++axis) schedule.kernel_order.push_back(axis);
    const double bytes = std::min(block_bytes(threads), scratch_bytes / 8);
    double elements = std::max(1.0, bytes / (is_across_ ? std::max(item_, 4.0) : item_));
    double lines = std::min(lines_, lines_wanted(elements, scratch_bytes));

    // Threads share out the lines if those divide well, and else they share each one.
    const double least_lines = is_across_ ? std::min(lines, 4 * kShortRunBytes / item_) : 1;
    const double units = std::ceil(lines_ / least_lines);
    const bool divides = std::ceil(units / threads) * threads <= 1.25 * units;
    const bool splits = !divides && may_split(threads) && length_ * lines >= 2 * threads * elements;
    if (!splits) {
      const double tiles = std::ceil(lines_ / std::max(lines, 1.0) / threads) * threads;
      lines = std::min(lines, std::max(least_lines, std::ceil(lines_ / tiles)));
    } else if (routine_ != kArgExtreme) {
      lines = 1;
    }
    // The threads of a scan meet after each block.
    if (splits && routine_ == kScan)
      elements = std::min(std::min(target_.l2_bytes, scratch_bytes) / 4 / item_,
                          std::ceil(length_ / threads));

    fill_tile(axes_.lines, extents, lines, schedule.tile);
    const double length = elements / volume(schedule.tile, axes_.lines);
    fill_tile(axes_.elements, extents, length, schedule.tile);
    fill_tile(axes_.results, extents, length, schedule.tile);
    const double tasks = tiles_of(splits ? axes_.elements : axes_.lines, extents, schedule.tile);
    schedule.threads = static_cast<int>(std::min<double>(threads, tasks));
    schedule.splits = splits ? schedule.threads : 1;
    return schedule;
  }

  const Task& task_;
  const Target& target_;
  Line::Routine routine_;
  LineAxes axes_;
  double lines_;
  double length_;
  double item_;  // The bytes of an element as the routine takes it.
  bool reads_across_;
  bool is_across_;
};

}  // namespace

Schedule schedule_lines(const Task& task, const Resources& resources) {
  return LineScheduler(task).schedule(resources);
}

double least_line_cycles(const Task& task) { return LineScheduler(task).least_cycles(); }

void schedule_call(Call& call, const std::vector<Buffer>& buffers, const Target& target,
                   int threads) {
  if (call.inputs.empty() || call.turn) return;
  if (call.op->kind() == OpKind::kUnpack) {
    call.cycles = target.costs.call_cycles + volume(buffers[call.output.buffer].layout.shape);
    return;
  }
  const Layout& first = buffers[call.inputs[0].buffer].layout;
  const bool searches = ops::as<ops::Searchsorted>(*call.op) != nullptr;
  const double length = searches ? static_cast<double>(first.shape.back()) : volume(first.shape);
  const double steps = volume(buffers[call.output.buffer].layout.shape) * std::log2(length + 2);
  const bool has_routine = searches && lines::search_routine(first.dtype, false) != nullptr;
  const double cycles =
      steps * (has_routine ? target.costs.search_step_cycles : target.costs.reference_step_cycles);
  call.threads = has_routine ? target.threads_worth(cycles, threads) : 1;
  call.cycles = target.costs.call_cycles + (cycles / call.threads);
}

}  // namespace einjit::jit
