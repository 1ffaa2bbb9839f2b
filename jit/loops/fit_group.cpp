#include "jit/loops/fit_group.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "core/interrupt.h"
#include "jit/ir/indexing.h"
#include "jit/order/cost_model.h"

namespace einjit::jit {
namespace {

// More slices than this would never finish.
constexpr double kMaxSlices = 0x1p40;

// Halves one axis's slice at a time, each time the one that frees most memory for the time it adds,
// and then grows the slices as far as they fit.
class Fitter {
 public:
  Fitter(const Group& group, double bytes, const Costs& costs)
      : group_(group), costs_(costs), bytes_(bytes), slices_(group.extents()) {}

  std::optional<Fit> run() && {
    for (Memory now = memory(); now.peak > bytes_; now = memory()) {
      if (!shrink(now, false) && !shrink(now, true)) return std::nullopt;
      if (slice_count() > kMaxSlices) return std::nullopt;
    }
    for (auto axis = sliced_.rbegin(); axis != sliced_.rend(); ++axis) grow(*axis);
    Fit fit = {.seconds = seconds()};
    for (const int axis : sliced_) {
      if (is_sliced(axis)) fit.cuts.push_back({axis, slices_[axis]});
    }
    for (int member = 0; member < group_.size(); ++member) {
      fit.accumulators.push_back(accumulator(member));
    }
    return fit;
  }

 private:
  struct Memory {
    double peak = 0;
    double excess = 0;  // Over all statements, so that easing one of several peaks is progress.
    int peak_member = 0;
  };

  bool is_sliced(int axis) const { return slices_[axis] < group_.extents()[axis]; }

  double slice_count() const {
    double count = 1;
    for (const int axis : sliced_) {
      count *= static_cast<double>(ceil_div(group_.extents()[axis], slices_[axis]));
    }
    return count;
  }

  bool suffers(int member, Effect effect) const {
    return std::ranges::any_of(
        sliced_, [&](int axis) { return is_sliced(axis) && effects_.at(axis)[member] == effect; });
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
        const int axis = buffer.dim_axes[dim];
        bytes *= static_cast<double>(axis < 0 ? layout.shape[dim] : slices_[axis]);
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
      for (const int axis : axes_of(access)) count *= mean_slice(group_.axis_of(member, axis));
      return count;
    };
    const Statement& statement = group_.statement(member);
    double all = 1;
    for (int axis = 0; axis < std::ssize(statement.extents); ++axis) {
      all *= mean_slice(group_.axis_of(member, axis));
    }
    const double written = points(statement.output);
    double read = accumulates(member) ? 2 * written : 0;
    for_each_read(statement, [&](const Access& access) { read += points(access); });
    return path::CostModel(statement.dtype(), costs_).seconds(read, written, all / written, true);
  }

  double mean_slice(int axis) const {
    const int64_t extent = group_.extents()[axis];
    return static_cast<double>(extent) / static_cast<double>(ceil_div(extent, slices_[axis]));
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

  // The axes that can be sliced further and that index a temporary alive at the statement.
  std::set<int> axes_to_cut(int member) {
    std::set<int> axes;
    for (const auto& [number, buffer] : group_.written()) {
      if (!buffer.is_own || buffer.uses.front().member > member) continue;
      if (buffer.uses.back().member < member) continue;
      for (const int axis : buffer.dim_axes) {
        if (axis < 0 || slices_[axis] == 1) continue;
        if (!effects_.contains(axis)) effects_[axis] = group_.effects(axis);
        if (!effects_[axis].empty()) axes.insert(axis);
      }
    }
    return axes;
  }

  void set_slice(int axis, int64_t slice) {
    slices_[axis] = slice;
    if (std::ranges::count(sliced_, axis) == 0) sliced_.push_back(axis);
  }

  // Going straight to a slice of 1 can pay for an accumulator where halving cannot.
  bool shrink(const Memory& now, bool to_one) {
    constexpr double kPriceOfAnyCut = 1e-3;
    constexpr double kPriceOfNewAxis = 1e-2;
    const double seconds_now = seconds();
    const size_t sliced_now = sliced_.size();
    const auto smaller = [&](int axis) { return to_one ? 1 : ceil_div(slices_[axis], 2); };
    double best_worth = 0;
    int best = -1;
    for (const int axis : axes_to_cut(now.peak_member)) {
      const int64_t slice = slices_[axis];
      const double price = is_sliced(axis) ? kPriceOfAnyCut : kPriceOfNewAxis;
      set_slice(axis, smaller(axis));
      const double slowdown = std::max(seconds() / seconds_now - 1, 0.0);
      const double worth = (now.excess / memory().excess - 1) / (slowdown + price);
      if (worth > best_worth) std::tie(best_worth, best) = std::pair(worth, axis);
      slices_[axis] = slice;
      sliced_.resize(sliced_now);
    }
    if (best >= 0) set_slice(best, smaller(best));
    return best >= 0;
  }

  // To the fewest slices that fit, of nearly equal size.
  void grow(int axis) {
    const int64_t extent = group_.extents()[axis];
    int64_t fits = slices_[axis];
    for (int64_t too_large = extent + 1; fits + 1 < too_large;) {
      slices_[axis] = std::midpoint(fits, too_large);
      (memory().peak <= bytes_ ? fits : too_large) = slices_[axis];
    }
    slices_[axis] = ceil_div(extent, ceil_div(extent, fits));
  }

  const Group& group_;
  const Costs& costs_;
  double bytes_;
  Dims slices_;              // Per axis.
  std::vector<int> sliced_;  // The axes whose slices were ever shrunk.
  std::map<int, std::vector<Effect>> effects_;
};

}  // namespace

std::optional<Fit> fit_group(const Group& group, double bytes, const Costs& costs) {
  return Fitter(group, bytes, costs).run();
}

}  // namespace einjit::jit
