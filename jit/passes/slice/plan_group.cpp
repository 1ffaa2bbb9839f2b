#include <algorithm>
#include <limits>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "core/interrupt.h"
#include "jit/passes/raise/indexing.h"
#include "jit/passes/slice/group_plan.h"
#include "jit/path/cost_model.h"

namespace einjit::jit::slicing {
namespace {

// More slices than this would never finish.
constexpr double kMaxSlices = 0x1p40;

// Halves one loop's step at a time, each time the one that frees most memory for the time it adds,
// and then grows the steps as far as they fit.
class Planner {
 public:
  Planner(const GroupLoops& group, double bytes)
      : group_(group), bytes_(bytes), steps_(group.extents()) {}

  std::optional<GroupPlan> run() && {
    for (Memory now = memory(); now.peak > bytes_; now = memory()) {
      if (!shrink(now, false) && !shrink(now, true)) return std::nullopt;
      if (slice_count() > kMaxSlices) return std::nullopt;
    }
    for (auto loop = sliced_.rbegin(); loop != sliced_.rend(); ++loop) grow(*loop);
    GroupPlan plan = {.seconds = seconds()};
    for (const int loop : sliced_) {
      if (is_sliced(loop)) plan.loops.push_back({loop, steps_[loop], effects_.at(loop)});
    }
    for (int member = 0; member < group_.size(); ++member) {
      plan.accumulators.push_back(accumulator(member));
    }
    return plan;
  }

 private:
  struct Memory {
    double peak = 0;
    double excess = 0;  // Over all statements, so that easing one of several peaks is progress.
    int peak_member = 0;
  };

  bool is_sliced(int loop) const { return steps_[loop] < group_.extents()[loop]; }

  double slice_count() const {
    double count = 1;
    for (const int loop : sliced_) {
      count *= static_cast<double>(ceil_div(group_.extents()[loop], steps_[loop]));
    }
    return count;
  }

  bool suffers(int member, Effect effect) const {
    return std::ranges::any_of(
        sliced_, [&](int loop) { return is_sliced(loop) && effects_.at(loop)[member] == effect; });
  }

  bool accumulates(int member) const {
    return suffers(member, Effect::kPartial) && group_.is_terminal(member);
  }

  double accumulator_bytes(int member, DType dtype) const {
    const Statement& statement = group_.statement(member);
    return volume(statement.extents, axes_of(statement.output)) *
           static_cast<double>(item_size(dtype));
  }

  // Single precision is gathered in double, unless that would crowd out the slices.
  std::optional<Accumulator> accumulator(int member) const {
    constexpr double kWideShare = 0.25;
    if (!accumulates(member)) return std::nullopt;
    const Statement& statement = group_.statement(member);
    const DType wide = widened(statement.dtype());
    const bool widens = (statement.fold == Fold::kSum || statement.fold == Fold::kProduct) &&
                        accumulator_bytes(member, wide) <= kWideShare * bytes_;
    const DType dtype = widens ? wide : statement.dtype();
    const Layout& output = group_.program().buffers[statement.output.buffer].layout;
    return Accumulator{dtype, !statement.epilogue && output.dtype == dtype};
  }

  Memory memory() const {
    check_interrupt();
    std::vector<double> change(group_.size() + 1);
    for (const auto& [number, buffer] : group_.written()) {
      if (!buffer.is_own) continue;
      const Layout& layout = group_.program().buffers[number].layout;
      auto bytes = static_cast<double>(item_size(layout.dtype));
      for (size_t dim = 0; dim < layout.shape.size(); ++dim) {
        const int loop = buffer.dim_loops[dim];
        bytes *= static_cast<double>(loop < 0 ? layout.shape[dim] : steps_[loop]);
      }
      change[buffer.uses.front().member] += bytes;
      change[buffer.uses.back().member + 1] -= bytes;
    }
    for (int member = 0; member < group_.size(); ++member) {
      const std::optional<Accumulator> sum = accumulator(member);
      if (sum && !sum->is_output) change[0] += accumulator_bytes(member, sum->dtype);
    }
    Memory result;
    double alive = 0;
    for (int member = 0; member < group_.size(); ++member) {
      alive += change[member];
      result.excess += std::max(alive, bytes_);
      if (alive > result.peak) result = {alive, result.excess, member};
    }
    return result;
  }

  double seconds_per_slice(int member) const {
    const auto points = [&](const Access& access) {
      double count = 1;
      for (const int axis : axes_of(access)) count *= mean_step(group_.loop_of(member, axis));
      return count;
    };
    const Statement& statement = group_.statement(member);
    double all = 1;
    for (int axis = 0; axis < std::ssize(statement.extents); ++axis) {
      all *= mean_step(group_.loop_of(member, axis));
    }
    const double written = points(statement.output);
    double read = accumulates(member) ? 2 * written : 0;
    for_each_read(statement, [&](const Access& access) { read += points(access); });
    return path::CostModel(statement.dtype()).seconds(read, written, all / written, true);
  }

  double mean_step(int loop) const {
    const int64_t extent = group_.extents()[loop];
    return static_cast<double>(extent) / static_cast<double>(ceil_div(extent, steps_[loop]));
  }

  // Infinite where a statement would add the same term to its accumulator twice.
  double seconds() const {
    double total = 0;
    for (int member = 0; member < group_.size(); ++member) {
      if (accumulates(member) && suffers(member, Effect::kRepeated)) {
        return std::numeric_limits<double>::infinity();
      }
      total += seconds_per_slice(member);
    }
    return total * slice_count();
  }

  // The loops that can be sliced further and that index a temporary alive at the statement.
  std::set<int> candidates(int member) {
    std::set<int> loops;
    for (const auto& [number, buffer] : group_.written()) {
      if (!buffer.is_own || buffer.uses.front().member > member) continue;
      if (buffer.uses.back().member < member) continue;
      for (const int loop : buffer.dim_loops) {
        if (loop < 0 || steps_[loop] == 1) continue;
        if (!effects_.contains(loop)) effects_[loop] = group_.effects(loop);
        if (!effects_[loop].empty()) loops.insert(loop);
      }
    }
    return loops;
  }

  void set_step(int loop, int64_t step) {
    steps_[loop] = step;
    if (std::ranges::count(sliced_, loop) == 0) sliced_.push_back(loop);
  }

  // Going straight to a step of 1 can pay for an accumulator where halving cannot.
  bool shrink(const Memory& now, bool to_one) {
    constexpr double kPriceOfAnyStep = 1e-3;
    constexpr double kPriceOfNewLoop = 1e-2;
    const double seconds_now = seconds();
    const size_t sliced_now = sliced_.size();
    const auto smaller = [&](int loop) { return to_one ? 1 : ceil_div(steps_[loop], 2); };
    double best_worth = 0;
    int best = -1;
    for (const int loop : candidates(now.peak_member)) {
      const int64_t step = steps_[loop];
      const double price = is_sliced(loop) ? kPriceOfAnyStep : kPriceOfNewLoop;
      set_step(loop, smaller(loop));
      const double slowdown = std::max(seconds() / seconds_now - 1, 0.0);
      const double worth = (now.excess / memory().excess - 1) / (slowdown + price);
      if (worth > best_worth) std::tie(best_worth, best) = std::pair(worth, loop);
      steps_[loop] = step;
      sliced_.resize(sliced_now);
    }
    if (best >= 0) set_step(best, smaller(best));
    return best >= 0;
  }

  // To the fewest slices that fit, of nearly equal size.
  void grow(int loop) {
    const int64_t extent = group_.extents()[loop];
    int64_t fits = steps_[loop];
    for (int64_t too_large = extent + 1; fits + 1 < too_large;) {
      steps_[loop] = std::midpoint(fits, too_large);
      (memory().peak <= bytes_ ? fits : too_large) = steps_[loop];
    }
    steps_[loop] = ceil_div(extent, ceil_div(extent, fits));
  }

  const GroupLoops& group_;
  double bytes_;
  Dims steps_;               // Per loop.
  std::vector<int> sliced_;  // The loops whose steps were ever shrunk.
  std::map<int, std::vector<Effect>> effects_;
};

}  // namespace

std::optional<GroupPlan> plan_group(const GroupLoops& group, double bytes) {
  return Planner(group, bytes).run();
}

}  // namespace einjit::jit::slicing
