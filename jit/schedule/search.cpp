#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

#include "core/error.h"
#include "jit/kernel/kernel.h"
#include "jit/schedule/blocking.h"
#include "jit/schedule/kernel_model.h"
#include "jit/schedule/line_schedule.h"
#include "jit/schedule/loop_order.h"
#include "jit/schedule/onednn_convolution.h"
#include "jit/schedule/onednn_tiles.h"
#include "jit/schedule/outlines.h"
#include "jit/schedule/scatter.h"
#include "jit/schedule/words.h"

namespace einjit::jit {
namespace {

bool asks_for_onednn(const Task& task, const Resources& resources) {
  return resources.onednn && task.is_sum_of_products() && task.dtype() == DType::kFloat32 &&
         !tile_types(task);
}

std::optional<Task> words_for(const Task& task, const Resources& resources) {
  return asks_for_onednn(task, resources) || resources.frugal ? std::nullopt : in_words(task);
}

// Costs the outlines in turn, on half of the effort, and gives them with the cheapest first.
std::vector<Candidate> find_candidates(const Task& task, const Resources& resources,
                                       Effort& effort) {
  const double reserve = effort.left() / 2;
  const double ideal = least_cycles(task);
  const bool wants_onednn = asks_for_onednn(task, resources);
  const std::vector<Outline> outlines = outlines_of(task, resources);
  std::vector<Candidate> candidates;
  for (const Outline& outline : outlines) {
    if (!wants_onednn && !candidates.empty()) {
      const bool hopeless =
          task.is_sum_of_products() && outline.suspicion > 4 * outlines.front().suspicion;
      const bool good_enough =
          candidates.back().schedule.brief && candidates.back().least < 1.25 * ideal;
      if (hopeless || good_enough || effort.left() < reserve) break;
    }
    Schedule schedule{.vector_axis = outline.vector_axis,
                      .packed = outline.packed,
                      .staged = outline.staged,
                      .onednn = wants_onednn,
                      .in_words = task.dot.has_value()};
    candidates.push_back(cost_outline(task, std::move(schedule), resources, effort));
    if (auto twin = spilling_twin(task, candidates.back(), resources))
      candidates.push_back(std::move(*twin));
  }
  const auto takes_onednn = [](const Candidate& candidate) { return candidate.schedule.onednn; };
  if (std::ranges::any_of(candidates, takes_onednn))
    std::erase_if(candidates, std::not_fn(takes_onednn));
  std::ranges::stable_sort(candidates, {}, &Candidate::least);
  return candidates;
}

double least_on_threads(const Task& task, const Candidate& candidate, const Resources& resources) {
  return candidate.least / task.target->threads_worth(candidate.least, resources.threads);
}

double own_bound(const Task& task, const Resources& resources, Effort& effort) {
  if (const auto words = words_for(task, resources)) return own_bound(*words, resources, effort);
  return least_on_threads(task, find_candidates(task, resources, effort).front(), resources);
}

// How much scratch memory oneDNN takes is not known beforehand, so it serves under no limit.
std::optional<Schedule> library_schedule(const Task& task, const Resources& resources,
                                         Effort& effort) {
  if (!resources.may_use_onednn || resources.scratch_bytes < Resources{}.scratch_bytes)
    return std::nullopt;
  std::optional<Schedule> tiles = schedule_onednn_tiles(task, resources);
  if (!tiles) return schedule_onednn_convolution(task, resources);
  const bool is_wanted = resources.onednn ||
                         tiles->cycles < least_cycles(task) / resources.threads ||
                         tiles->cycles < own_bound(task, resources, effort);
  return is_wanted && (!task.target->is_host || onednn_has_tiles()) ? tiles : std::nullopt;
}

// Double precision is never widened, so many tiles' sums are added in shares, as threads would.
void split_for_accuracy(const Task& task, Schedule& schedule) {
  constexpr int64_t kShares = 8;
  constexpr double kFewResults = 64;
  if (task.fold != Fold::kSum || real_of(task.dtype()) != DType::kFloat64 || schedule.splits > 1 ||
      schedule.inner_tile_loops > 0 || task.size(task.kept()) > kFewResults)
    return;
  int64_t tiles = 1;
  for_each_axis(task.folded,
                [&](int axis) { tiles *= ceil_div(task.extents[axis], schedule.tile[axis]); });
  if (tiles >= 4 * kShares) schedule.splits = kShares;
}

}  // namespace

std::vector<Schedule> find_schedules(const Task& task, Resources resources, Effort& effort,
                                     int wanted) {
  if (task.line) return {schedule_lines(task, resources)};
  if (task.scatters()) return {schedule_scatter(task, resources)};
  if (auto library = library_schedule(task, resources, effort)) {
    // The tuner may still find one of our own kernels faster.
    resources.may_use_onednn = false;
    std::vector<Schedule> found;
    if (wanted > 1 && !resources.onednn)
      found = find_schedules(task, resources, effort, wanted - 1);
    found.insert(found.begin(), std::move(*library));
    return found;
  }
  if (const auto words = words_for(task, resources))
    return find_schedules(*words, resources, effort, wanted);
  std::vector<Candidate> candidates = find_candidates(task, resources, effort);
  std::vector<Schedule> found;
  double best = std::numeric_limits<double>::infinity();
  const auto block = [&](Candidate& candidate) {
    for (const int streamed : streaming_options(task)) {
      set_orders(task, streamed, candidate.schedule);
      Schedule schedule = choose_blocking(task, candidate, resources, effort);
      best = std::min(best, schedule.cycles);
      if (std::isfinite(schedule.cycles)) found.push_back(std::move(schedule));
      if (!found.empty() && effort.left() <= 0) break;
    }
  };
  for (Candidate& candidate : candidates) {
    const bool can_win =
        least_on_threads(task, candidate, resources) < best * (wanted > 1 ? 1.5 : 0.99);
    if (!found.empty() && (effort.left() <= 0 || !can_win)) break;
    block(candidate);
  }
  if (found.empty()) {
    // Only a staged sum can be widened, and this one is long enough to need it.
    Schedule staged = candidates.front().schedule;
    staged.staged = true;
    Candidate candidate = cost_outline(task, std::move(staged), resources, effort);
    block(candidate);
  }
  ensure(!found.empty(), "no schedule for a statement");
  std::ranges::stable_sort(found, {}, &Schedule::cycles);
  found.resize(std::min<size_t>(found.size(), wanted));
  if (task.is_open()) split_for_accuracy(task, found.front());
  return found;
}

double bound_cycles(const Task& task, Resources resources, Effort& effort) {
  if (task.line) return schedule_lines(task, resources).cycles;
  if (task.scatters()) return schedule_scatter(task, resources).cycles;
  if (const auto library = library_schedule(task, resources, effort)) return library->cycles;
  return own_bound(task, resources, effort);
}

double least_cycles(const Task& task) {
  if (task.line) return least_line_cycles(task);
  if (const auto words = in_words(task)) return least_cycles(*words);
  const Target& target = *task.target;
  const VectorUnit unit = task.is_generated() ? target.generated_unit() : target.portable_unit;
  const double per_vector =
      static_cast<double>(item_size(task.dtype())) / unit.bytes / unit.operations_per_cycle;
  double operations =
      task.size(task.all_axes()) * unit.operations_per_product * (is_complex(task.dtype()) ? 2 : 1);

  double moving = 0;
  const auto add = [&](const Source& source) {
    const bool far = source.traits.locality == Locality::kFar;
    moving += task.size(source.axes()) * static_cast<double>(item_size(source.dtype)) /
              (far ? target.costs.far_bytes_per_cycle : target.costs.l2_bytes_per_cycle);
  };
  add(task.output);
  for (const StridedFormula& factor : task.factors) {
    operations += task.size(factor.axes) * operations_of(factor.expr);
    std::ranges::for_each(factor.inputs, add);
  }
  return target.overlap(operations * per_vector, moving);
}

}  // namespace einjit::jit
