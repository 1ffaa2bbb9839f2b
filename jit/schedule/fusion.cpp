#include "jit/schedule/fusion.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <utility>

#include "jit/schedule/slices.h"

namespace einjit::jit {
namespace {

constexpr int kMaxMembers = 24;
constexpr int kMaxDistance = 96;
constexpr int kGroupsTried = 3;
constexpr double kRoomForLongRows = 8 << 20;

// Whole register tiles fit these extents, and a divisor needs no code for a remainder.
int64_t rounded_step(int64_t extent, double wanted) {
  const auto most = static_cast<int64_t>(std::clamp(wanted, 1.0, static_cast<double>(extent)));
  if (most == extent) return most;
  int64_t unit = 1;
  for (const int64_t multiple : {16, 64}) unit = most >= multiple ? multiple : unit;
  const int64_t even =
      std::min(most / unit * unit, round_up(ceil_div(extent, ceil_div(extent, most)), unit));
  for (int64_t step = even, tries = 0; 3 * step >= 2 * even && tries < 64; step -= unit, ++tries) {
    if (extent % step == 0) return step;
  }
  return even;
}

class Fuser {
 public:
  Fuser(const Scope& scope, std::vector<StepDraft> steps, const Planning& planning)
      : scope_(scope),
        program_(scope.program),
        uses_(program_),
        steps_(std::move(steps)),
        planning_(planning),
        memory_(memory_model()),
        placed_(steps_.size(), false) {}

  // From the last statement back. Those that a group passes over come before it.
  std::vector<StepDraft> run() {
    std::vector<StepDraft> result;
    for (int last = static_cast<int>(steps_.size()) - 1; last >= 0; --last) {
      if (placed_[last]) continue;
      std::optional<StepDraft> fused = fuse_up_to(last);
      result.push_back(fused ? std::move(*fused) : std::move(steps_[last]));
      for (const int member : result.back().statements) placed_[member] = true;
    }
    std::ranges::reverse(result);
    return result;
  }

 private:
  const Statement& statement(int index) const { return program_.statements[index]; }
  double bytes_of(int index, const Access& access) const {
    return bytes_touched(statement(index), access, program_.buffers[access.buffer]);
  }

  double largest_access(int index) const {
    double bytes = bytes_of(index, statement(index).output);
    for_each_read(statement(index),
                  [&](const Access& access) { bytes = std::max(bytes, bytes_of(index, access)); });
    return bytes;
  }

  // The writer's axis along which every read by the group follows `axis`, or -1.
  int writer_axis(const SliceGroup& group, const Slicing::Axis& axis, int writer) const {
    const Access& written = statement(writer).output;
    const Buffer& buffer = program_.buffers[written.buffer];
    std::optional<int> dim;
    for (size_t member = 0; member < group.statements.size(); ++member) {
      for_each_read(statement(group.statements[member]), [&](const Access& access) {
        if (access.buffer != written.buffer) return;
        const int read = whole_dimension(access, buffer, axis.statement_axis[member], axis.extent);
        dim = dim.value_or(read) == read ? read : -1;
      });
    }
    for (const IndexTerm& term : written.terms) {
      if (term.dim == dim &&
          whole_dimension(written, buffer, term.axis, statement(writer).extents[term.axis]) == dim)
        return term.axis;
    }
    return -1;
  }

  std::optional<SliceGroup> joined(const SliceGroup& group, int writer) const {
    const int buffer = statement(writer).output.buffer;
    const auto is_member = [&](int index) {
      return std::ranges::binary_search(group.statements, index);
    };
    const std::vector<int>& readers = uses_.readers[buffer];
    if (uses_.writers[buffer].size() != 1 || std::ranges::none_of(readers, is_member) ||
        !std::ranges::all_of(readers,
                             [&](int reader) { return is_member(reader) || placed_[reader]; })) {
      return std::nullopt;
    }
    SliceGroup larger{.statements = group.statements};
    larger.statements.insert(larger.statements.begin(), writer);
    double slices = 1;
    for (Slicing::Axis axis : group.axes) {
      axis.statement_axis.insert(axis.statement_axis.begin(), writer_axis(group, axis, writer));
      if (axis.statement_axis.front() < 0) continue;
      slices *= static_cast<double>(axis.extent);
      larger.axes.push_back(std::move(axis));
    }
    double largest = 0;
    for (const int member : larger.statements) largest = std::max(largest, largest_access(member));
    const bool costs_axes = larger.axes.size() < group.axes.size();
    const bool worth_them = !larger.axes.empty() && 16 * largest_access(writer) >= largest &&
                            largest / slices <= 2 * memory_.l2_bytes;
    if (costs_axes && !worth_them) return std::nullopt;
    return larger;
  }

  // Ever larger groups that end at `last`; each is the largest that keeps its axes.
  std::vector<SliceGroup> groups_up_to(int last) const {
    SliceGroup group{.statements = {last}};
    for (int axis = 0; axis < std::ssize(statement(last).extents); ++axis) {
      if (moves(statement(last).output, axis))
        group.axes.push_back({statement(last).extents[axis], 1, {axis}});
    }
    std::vector<SliceGroup> groups;
    for (int writer = last - 1; writer >= std::max(0, last - kMaxDistance) && !group.axes.empty();
         --writer) {
      std::optional<SliceGroup> larger = placed_[writer] ? std::nullopt : joined(group, writer);
      if (!larger) continue;
      if (!groups.empty() && larger->axes.size() == group.axes.size()) groups.pop_back();
      group = std::move(*larger);
      groups.push_back(group);
      if (group.statements.size() == kMaxMembers) break;
    }
    return groups;
  }

  // The bytes that the members write for each other, or read more than once.
  double shared_bytes(const SliceGroup& group) const {
    std::vector<int> seen;
    std::vector<int> counted;
    double bytes = 0;
    for (size_t member = 0; member < group.statements.size(); ++member) {
      const int index = group.statements[member];
      for_each_read(statement(index), [&](const Access& access) {
        const bool sliced = std::ranges::any_of(group.axes, [&](const Slicing::Axis& axis) {
          return moves(access, axis.statement_axis[member]);
        });
        if (!sliced || std::ranges::count(seen, access.buffer) == 0 ||
            std::ranges::count(counted, access.buffer) > 0)
          return;
        counted.push_back(access.buffer);
        bytes += bytes_of(index, access);
      });
      for_each_read(statement(index), [&](const Access& access) { seen.push_back(access.buffer); });
      seen.push_back(statement(index).output.buffer);
    }
    return bytes;
  }

  // Slicing an axis reads again what it does not move, and shortens the runs of what it does.
  double cost_of_slicing(const SliceGroup& group, const Slicing::Axis& axis) const {
    double bytes = 0;
    for (size_t member = 0; member < group.statements.size(); ++member) {
      const int index = group.statements[member];
      const auto add = [&](const Access& access) {
        if (is_private_to(group.statements, program_, uses_, access.buffer)) return;
        const auto stride = static_cast<double>(std::abs(
            stride_along(access, program_.buffers[access.buffer], axis.statement_axis[member])));
        bytes += bytes_of(index, access) * (stride == 0 ? 1 : kLineBytes / (kLineBytes + stride));
      };
      for_each_read(statement(index), add);
      add(statement(index).output);
    }
    return bytes;
  }

  static SliceGroup cut_into(SliceGroup group, double slices) {
    size_t used = 0;
    for (; used < group.axes.size() && (used == 0 || slices > 1.3); ++used) {
      Slicing::Axis& axis = group.axes[used];
      axis.step = rounded_step(axis.extent, static_cast<double>(axis.extent) / slices);
      slices = axis.step == 1 ? slices / static_cast<double>(axis.extent) : 1;
    }
    group.axes.resize(used);
    return group;
  }

  struct Option {
    SliceGroup group;
    double gain = 0;  // Cycles saved.
  };

  // What the members cost as steps of their own.
  struct Apart {
    double cycles = 0;
    double single_threaded = 0;
    double shared_bytes = 0;
    bool is_one_pass = true;  // No member reuses its operands as a matrix product does.
  };

  Apart apart(const SliceGroup& group) const {
    Apart total{.shared_bytes = shared_bytes(group)};
    for (const int member : group.statements) {
      const StepDraft& step = steps_[member];

      total.cycles += step.cycles;
      total.single_threaded += step.cycles * step.schedule.threads;
      if (step.task.is_matrix_product()) total.is_one_pass = false;
    }
    // Memory that is never needed is worth something beyond the time that the model sees.
    if (total.is_one_pass) total.cycles = (1.3 * total.cycles) + 1000;
    if (total.shared_bytes > 8 * memory_.l2_bytes) total.cycles *= 1.12;
    return total;
  }

  // Tries slices of several sizes, cut along the group's axes in their order.
  void add_sizes(const SliceGroup& group, const Apart& unfused,
                 std::vector<Option>& options) const {
    const double fewest = group.threads > 1 ? 2.0 * group.threads : 1;
    const double l2 = memory_.l2_bytes;
    double previous = 0;
    // One pass is best in small slices, unless they cut its runs short.
    std::vector<double> rooms = unfused.is_one_pass
                                    ? std::vector{l2 / 8, l2 / 2, 4 * l2}
                                    : std::vector{l2 / 12, l2 / 2.5, 1.5 * l2, 4 * l2};
    // A small second level holds too few long rows to repay packing a product's other operand.
    if (!unfused.is_one_pass && 8 * l2 <= kRoomForLongRows &&
        unfused.shared_bytes > memory_.l3_bytes)
      rooms.push_back(kRoomForLongRows);
    for (const double room : rooms) {
      SliceGroup cut = cut_into(group, std::max(unfused.shared_bytes / room, fewest));
      double bytes = unfused.shared_bytes;
      for (const Slicing::Axis& axis : cut.axes)
        bytes *= static_cast<double>(axis.step) / static_cast<double>(axis.extent);
      if (bytes == std::exchange(previous, bytes) || bytes > planning_.resources.scratch_bytes / 2)
        continue;
      // The next slice is fetched during this one, and both must fit.
      const double crowding = unfused.is_one_pass ? 0.2 * std::min(1.0, bytes / l2) : 0;
      const double cycles =
          draft_slices(scope_, uses_, cut, planning_.roughly()).cycles * (1 + crowding);
      options.push_back({std::move(cut), unfused.cycles - cycles});
      if (unfused.is_one_pass && cycles < 0.6 * unfused.cycles) break;
    }
  }

  void add_options(SliceGroup group, std::vector<Option>& options) const {
    const Apart unfused = apart(group);
    if (!unfused.is_one_pass && locality_of(unfused.shared_bytes) == Locality::kNear) return;
    group.threads = threads_worth(unfused.single_threaded, planning_.resources.threads);
    std::ranges::stable_sort(
        group.axes, {}, [&](const Slicing::Axis& axis) { return cost_of_slicing(group, axis); });
    add_sizes(group, unfused, options);
    // Even the innermost axis leaves long runs, when it is long enough.
    const auto longest = std::ranges::max_element(group.axes, {}, &Slicing::Axis::extent);
    if (longest->extent < 8 * group.axes.front().extent || unfused.is_one_pass) return;
    std::rotate(group.axes.begin(), longest, longest + 1);
    add_sizes(group, unfused, options);
  }

  std::optional<StepDraft> fuse_up_to(int last) const {
    std::vector<SliceGroup> groups = groups_up_to(last);
    std::vector<Option> options = {{}};
    for (int i = 0; i < kGroupsTried && !groups.empty(); ++i, groups.pop_back()) {
      const bool is_one_pass = apart(groups.back()).is_one_pass;
      add_options(std::move(groups.back()), options);
      if (is_one_pass && options.back().gain > 0) break;
    }
    std::ranges::stable_sort(options, std::greater{}, &Option::gain);
    const bool tunes = planning_.choices != nullptr && options.size() > 1;
    const int picked = tunes ? planning_.choices->pick(static_cast<int>(options.size()),
                                                       2 * steps_[last].cycles / kCyclesPerSecond)
                             : 0;
    if (options[picked].group.statements.empty()) return std::nullopt;
    StepDraft step = draft_slices(scope_, uses_, options[picked].group, planning_);
    add_remainders(step, planning_);
    return step;
  }

  const Scope& scope_;
  const Program& program_;
  BufferUses uses_;
  std::vector<StepDraft> steps_;
  const Planning& planning_;
  Memory memory_;
  std::vector<bool> placed_;
};

}  // namespace

std::vector<StepDraft> fuse_steps(const Scope& scope, std::vector<StepDraft> steps,
                                  const Planning& planning) {
  return Fuser(scope, std::move(steps), planning).run();
}

}  // namespace einjit::jit
