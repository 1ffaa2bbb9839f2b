#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/error.h"
#include "jit/kernel/kernel.h"
#include "jit/kernel/lane_type.h"
#include "jit/schedule/blocking.h"
#include "jit/schedule/tiling.h"

namespace einjit::jit {
namespace {

constexpr double kStageCycles = 15000;
// Below the first, a whole kernel is only a few instructions anyway.
constexpr double kTinyCycles = 2000;
constexpr double kBriefCycles = 1.5e6;
constexpr double kSpillingCycles = 1e7;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool runs_in_own_lanes(const Term& term, bool folds) {
  const std::vector<Operand> inputs(term.inputs.begin(), term.inputs.end());
  return lane_type(term.expr, inputs, {.dtype = term.expr.dtype()}, folds) == term.expr.dtype();
}

bool is_generated(const Task& task) { return generates_code() && is_inexact(task.dtype()); }

// Whether the kernel that folds products would be slow if it read the factor in place.
bool must_pack(const Task& task, const Term& factor) {
  if (task.folded == 0 && task.factors.size() == 1) return false;
  if (is_generated(task)) return !runs_in_own_lanes(factor, true);
  if (task.factors.size() == 1 || task.folded == 0) return false;
  return !factor.expr.is_load() || factor.inputs[0].swapped ||
         factor.inputs[0].dtype != task.dtype();
}

class Search {
 public:
  Search(const Task& task, Resources resources, Effort& effort)
      : task_(task),
        resources_(resources),
        effort_(effort),
        cycles_(least_cycles(task) * resources.repeats),
        kept_(task.all_axes() & ~task.folded),
        must_stage_(task.epilogue || (task.folded != 0 &&
                                      (task.output.swapped || task.output.dtype != task.dtype()))) {
    for (size_t i = 0; i < task.factors.size(); ++i)
      must_pack_[i] = must_pack(task, task.factors[i]);
  }

  std::vector<Schedule> run(int wanted) {
    std::vector<Candidate> candidates = cost_stages();
    std::ranges::stable_sort(candidates, {}, &Candidate::least);
    std::vector<Schedule> found;
    double best = kInfinity;
    const auto block = [&](Candidate& candidate) {
      for (const int streamed : streaming_options()) {
        set_orders(candidate.schedule, streamed);
        Schedule schedule = choose_blocking(task_, candidate, resources_, effort_);
        best = std::min(best, schedule.cycles);
        if (std::isfinite(schedule.cycles)) found.push_back(std::move(schedule));
        if (std::isfinite(best) && effort_.left() <= 0) break;
      }
    };
    for (Candidate& candidate : candidates) {
      const double least = candidate.least / threads_worth(candidate.least, resources_.threads);
      if (std::isfinite(best) && (effort_.left() <= 0 || least >= best * (wanted > 1 ? 1.5 : 0.99)))
        break;
      block(candidate);
    }
    if (found.empty()) {
      // Only a staged sum can be widened, and this one is long enough to need it.
      Schedule staged = candidates.front().schedule;
      staged.staged = true;
      Candidate candidate = cost_of(std::move(staged));
      block(candidate);
    }
    ensure(!found.empty(), "no schedule for a statement");
    std::ranges::stable_sort(found, {}, &Schedule::cycles);
    found.resize(std::min<size_t>(found.size(), wanted));
    return found;
  }

  double bound() {
    const double least = std::ranges::min(cost_stages(), {}, &Candidate::least).least;
    return least / threads_worth(least, resources_.threads);
  }

 private:
  struct Outline {
    int vector_axis = -1;
    std::array<bool, 2> packed = {false, false};
    bool staged = false;
    double suspicion = 0;  // The less, the sooner it is costed.
  };

  bool is_product() const { return task_.factors.size() == 2 && task_.folded != 0; }

  // Otherwise the kernel reads memory once and in order, and needs no help but to fetch ahead in
  // it.
  bool reuses_operands() const {
    const auto is_reused = [&](const Term& factor) {
      return task_.size(task_.all_axes() & ~factor.axes) >= 4;
    };
    return is_product() && std::ranges::all_of(task_.factors, is_reused);
  }

  // Large products can afford tiles in the third level, if their kernel reads only packed ones.
  bool may_spill(const Schedule& schedule) const {
    return schedule.packed[0] && schedule.packed[1] && reuses_operands() &&
           task_.size(task_.folded) >= 16 && cycles_ >= kSpillingCycles &&
           !task_.output.traits.is_window;
  }

  // The axes that some operand is contiguous in, and the longest of each class.
  std::vector<int> vector_axes() const {
    AxisSet axes = 0;
    const auto add = [&](int axis) { axes |= axis >= 0 ? only(axis) : 0; };
    const auto add_finest = [&](const Source& source) {
      const int finest = finest_axis(source, task_.all_axes());
      add(finest);
      if (finest >= 0 && task_.extents[finest] < 16)
        add(finest_axis(source, task_.all_axes() & ~only(finest)));
    };
    add_finest(task_.output);
    for (const Term& factor : task_.factors) {
      if (factor.inputs.size() <= 3) std::ranges::for_each(factor.inputs, add_finest);
      add_finest(largest_input(task_, factor));
    }
    for (AxisSet left = kept_; left != 0;) {
      const AxisSet group = class_of(task_, std::countr_zero(left));
      int longest = std::countr_zero(left);
      for_each_axis(group, [&](int axis) {
        longest = task_.extents[axis] > task_.extents[longest] ? axis : longest;
      });
      bool covered = false;
      for_each_axis(group & axes,
                    [&](int axis) { covered = covered || task_.extents[axis] >= 16; });
      if (!covered) add(longest);
      left &= ~group;
    }
    std::vector<int> list;
    for_each_axis(axes, [&](int axis) { list.push_back(axis); });
    const bool all_short =
        std::ranges::all_of(list, [&](int axis) { return task_.extents[axis] < 8; });
    if (list.empty() || (is_generated(task_) && (all_short || !is_product()))) list.push_back(-1);
    return list;
  }

  // A rough count of the cycles lost, against a kernel that only multiplies whole vectors.
  double suspicion_of(const Outline& outline) const {
    const int axis = outline.vector_axis;
    const double points = task_.size(task_.all_axes());
    if (axis < 0) return points;
    const double lanes =
        static_cast<double>(generated_unit().bytes) / static_cast<double>(item_size(task_.dtype()));
    bool direct = false;
    double cycles = 0;
    const auto add = [&](const Source& source, AxisSet axes, bool copied, double per_use) {
      const bool strided =
          source.strides[axis] != 0 && source.strides[axis] != item_size(source.dtype);
      direct = direct || (!copied && has(axes, axis));
      if (copied) cycles += task_.size(axes) * (strided ? 4 : 2) / lanes;
      if (!copied && source.strides[axis] != 0 && axes != task_.all_axes() &&
          !source.traits.aligned)
        cycles += points * per_use * 0.25 / lanes;
      if (!copied && strided) cycles += std::max(task_.size(axes), points * per_use) * 4 / lanes;
    };
    for (size_t i = 0; i < task_.factors.size(); ++i) {
      add(largest_input(task_, task_.factors[i]), task_.factors[i].axes, outline.packed[i], 0.2);
      if (!outline.packed[i]) cycles += operations_of(task_.factors[i].expr) * points * 0.1 / lanes;
    }
    add(task_.output, kept_, outline.staged, 0);
    const double length = direct ? task_.size(only(axis)) : task_.size(class_of(task_, axis));
    if (has(task_.folded, axis)) cycles += task_.size(kept_) * 2;
    return cycles + (points / length * std::ceil(length / lanes) / 2);
  }

  std::vector<Outline> outlines() const {
    std::array<bool, 2> may_pack = must_pack_;
    for (size_t i = 0; i < task_.factors.size() && task_.factors.size() == 2; ++i) {
      may_pack[i] = may_pack[i] || (!resources_.frugal &&
                                    task_.size(task_.all_axes() & ~task_.factors[i].axes) >= 4);
    }
    const bool may_stage = must_stage_ || (!resources_.frugal && task_.size(task_.folded) >= 4);
    std::vector<Outline> list;
    for (const int axis : vector_axes()) {
      for (int bits = 0; bits < 8; ++bits) {
        Outline outline{axis, {(bits & 1) != 0, (bits & 2) != 0}, (bits & 4) != 0};
        const auto allowed = [](bool chosen, bool may, bool must) { return chosen ? may : !must; };
        if (!allowed(outline.packed[0], may_pack[0], must_pack_[0]) ||
            !allowed(outline.packed[1], may_pack[1], must_pack_[1]) ||
            !allowed(outline.staged, may_stage, must_stage_)) {
          continue;
        }
        outline.suspicion = suspicion_of(outline);
        list.push_back(outline);
      }
    }
    std::ranges::stable_sort(list, {}, &Outline::suspicion);
    return list;
  }

  std::vector<Candidate> cost_stages() {
    std::vector<Candidate> candidates;
    const double reserve = effort_.left() / 2;
    const bool wants_onednn = resources_.onednn && is_product() && task_.dtype() == DType::kFloat32;
    const std::vector<Outline> list = outlines();
    for (const Outline& outline : list) {
      const bool hopeless = outline.suspicion > 4 * list.front().suspicion && is_product();
      const bool is_ideal = !candidates.empty() && candidates.back().schedule.brief &&
                            candidates.back().least * resources_.repeats < 1.25 * cycles_;
      if (!wants_onednn && !candidates.empty() &&
          (hopeless || is_ideal || effort_.left() < reserve))
        break;
      candidates.push_back(cost_of({.vector_axis = outline.vector_axis,
                                    .packed = outline.packed,
                                    .staged = outline.staged,
                                    .onednn = wants_onednn}));
      if (may_spill(candidates.back().schedule)) {
        Candidate& spilling = candidates.emplace_back(candidates.back());
        spilling.schedule.spills = true;
        spilling.schedule.looks_ahead = false;
        bound_cycles(task_, spilling);
      }
    }
    const auto takes_onednn = [](const Candidate& candidate) { return candidate.schedule.onednn; };
    if (std::ranges::any_of(candidates, takes_onednn))
      std::erase_if(candidates, std::not_fn(takes_onednn));
    return candidates;
  }

  // Which factor's own axes are the kernel's inner loops, or -1 for plain memory order.
  std::vector<int> streaming_options() const {
    if (task_.factors.size() < 2) return {-1};
    const AxisSet first = task_.factors[0].axes;
    const AxisSet second = task_.factors[1].axes;
    if (task_.folded == 0 || (kept_ & first & ~second) == 0 || (kept_ & second & ~first) == 0)
      return {-1};
    const int smaller = task_.size(first) <= task_.size(second) ? 0 : 1;
    if ((kept_ & first & second) == 0) return {smaller, 1 - smaller};
    return {smaller, 1 - smaller, -1};
  }

  // Axes follow the memory order of the largest operand that they move, preferring those that the
  // kernel reaches in place. The factor that streams past the other within a tile is the one that
  // stays in cache from tile to tile.
  void set_orders(Schedule& schedule, int streamed) const {
    std::vector<std::pair<double, const Source*>> leaders;
    const auto add = [&](const Source& source, bool copied) {
      leaders.emplace_back(task_.size(source.axes()) * (copied ? 1e-3 : 1), &source);
    };
    add(task_.output, schedule.staged);
    for (size_t i = 0; i < task_.factors.size(); ++i)
      add(largest_input(task_, task_.factors[i]), schedule.packed[i]);
    std::ranges::stable_sort(leaders, std::greater{}, &std::pair<double, const Source*>::first);

    const auto rank_of = [&](int axis, bool in_kernel) {
      if (has(task_.folded, axis)) return 3;
      if (streamed < 0 || has(task_.factors[0].axes, axis) == has(task_.factors[1].axes, axis))
        return 0;
      return has(task_.factors[streamed].axes, axis) == in_kernel ? 2 : 1;
    };
    const auto sorted = [&](AxisSet axes, bool in_kernel) {
      std::vector<int> order;
      order.reserve(task_.rank());
      for_each_axis(axes, [&](int axis) { order.push_back(axis); });
      std::ranges::sort(order, {}, [&](int axis) {
        int leader = 0;
        while (leader + 1 < std::ssize(leaders) && leaders[leader].second->strides[axis] == 0)
          ++leader;
        return std::tuple(rank_of(axis, in_kernel), leader,
                          -std::abs(leaders[leader].second->strides[axis]), axis);
      });
      return order;
    };
    schedule.kernel_order = sorted(task_.all_axes(), true);
    schedule.tile_order = sorted(kept_, schedule.spills);
  }

  // Spreads a nest axis's register block over the task axes that were merged into it.
  void spread_block(Candidate& candidate, const Stage& stage, const StageNest& nest, int nest_axis,
                    int64_t block) const {
    std::vector<int> axes;
    for (int axis = 0; axis < task_.rank(); ++axis) {
      if (nest.axis_of[axis] == nest_axis) axes.push_back(axis);
    }
    const auto mover = std::ranges::find_if(
        stage.operands, [&](const Source& source) { return source.strides[axes[0]] != 0; });
    if (mover != stage.operands.end())
      std::ranges::sort(axes, {}, [&](int axis) { return std::abs(mover->strides[axis]); });
    int64_t inner = 1;
    for (const int axis : axes) {
      const int64_t extent = task_.extents[axis];
      candidate.block[axis] = std::min(extent, ceil_div(block, inner));
      candidate.unit[axis] = std::min(extent, block / std::gcd(block, inner));
      const bool wasteful = round_up(inner * extent, block) > inner * extent * 1.05;
      if (axis == axes.back() || !wasteful) break;
      candidate.unit[axis] = extent;
      inner *= extent;
    }
  }

  // Under a tight memory limit, a cache tile may have to be smaller than a register tile.
  void fit_unit(Candidate& candidate) const {
    Schedule smallest = candidate.schedule;
    smallest.tile = candidate.unit;
    while (static_cast<double>(stages_of(task_, smallest).scratch_bytes) >
           resources_.scratch_bytes / 2) {
      int64_t& longest = *std::ranges::max_element(smallest.tile);
      if (longest == 1) break;
      longest = ceil_div(longest, 2);
    }
    candidate.unit = std::move(smallest.tile);
  }

  Candidate cost_of(Schedule outline) {
    Candidate candidate{.schedule = std::move(outline),
                        .block = Dims(task_.rank(), 1),
                        .unit = Dims(task_.rank(), 1)};
    Schedule& schedule = candidate.schedule;
    set_orders(schedule, streaming_options().front());
    schedule.tile = task_.extents;
    schedule.brief = cycles_ > kTinyCycles && cycles_ < kBriefCycles;
    schedule.looks_ahead = is_generated(task_) && !schedule.onednn && cycles_ >= kBriefCycles &&
                           reuses_operands() && !resources_.frugal;
    int factor = schedule.packed[0] ? 0 : 1;
    for (const Stage& stage : stages_of(task_, schedule).stages) {
      effort_.spend(kStageCycles);
      const StageNest nest = nest_of(task_, schedule, stage, task_.extents, false);
      if (stage.role != Stage::Role::kCompute) {
        (stage.role == Stage::Role::kPack ? candidate.pack_cycles[factor++]
                                          : candidate.finish_cycles) =
            best_tiling(nest).cost.total();
        continue;
      }
      const TiledNest tiled =
          best_tiling(nest, schedule.vector_axis < 0 ? -1 : nest.axis_of[schedule.vector_axis]);
      candidate.vector_bytes = tiled.tiling.vector_bytes;
      candidate.fold_cycles = tiled.cost.folding;
      candidate.store_cycles = tiled.cost.storing;
      const bool folds_lanes = schedule.vector_axis >= 0 && has(task_.folded, schedule.vector_axis);
      candidate.sums = tiled.tiling.partial_sums * (folds_lanes ? tiled.lanes : 1);
      for (int axis = 0; axis < nest.nest.rank(); ++axis)
        spread_block(candidate, stage, nest, axis, tiled.block(axis));
      schedule.onednn = schedule.onednn && has_onednn_form(nest.nest);
    }
    if (resources_.frugal && task_.rank() > 0) fit_unit(candidate);
    bound_cycles(task_, candidate);
    return candidate;
  }

  const Task& task_;
  Resources resources_;
  Effort& effort_;
  double cycles_;
  AxisSet kept_;
  bool must_stage_;
  std::array<bool, 2> must_pack_ = {false, false};
};

}  // namespace

std::vector<Schedule> find_schedules(const Task& task, Resources resources, Effort& effort,
                                     int wanted) {
  return Search(task, resources, effort).run(wanted);
}

double bound_cycles(const Task& task, Resources resources, Effort& effort) {
  return Search(task, resources, effort).bound();
}

double least_cycles(const Task& task) {
  const VectorUnit unit = is_generated(task) ? generated_unit() : portable_unit();
  const double per_vector =
      static_cast<double>(item_size(task.dtype())) / unit.bytes / unit.operations_per_cycle;
  double operations =
      task.size(task.all_axes()) * unit.operations_per_product * (is_complex(task.dtype()) ? 2 : 1);
  const Memory memory = memory_model();
  double moving = 0;
  const auto add = [&](const Source& source) {
    const bool far = source.traits.locality == Locality::kFar;
    moving += task.size(source.axes()) * static_cast<double>(item_size(source.dtype)) /
              (far ? memory.far_bytes_per_cycle : memory.l2_bytes_per_cycle);
  };
  add(task.output);
  for (const Term& factor : task.factors) {
    operations += task.size(factor.axes) * operations_of(factor.expr);
    std::ranges::for_each(factor.inputs, add);
  }
  return overlap(operations * per_vector, moving);
}

}  // namespace einjit::jit
