#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "jit/ir/indexing.h"
#include "jit/ir/live_bytes.h"
#include "jit/ir/pieces.h"
#include "jit/loops/chain.h"
#include "jit/loops/slicer.h"

namespace einjit::jit {
namespace {

constexpr int kMaxMembers = 24;
constexpr size_t kMaxOtherReaders = 3;
constexpr int kMaxDistance = 96;
constexpr int kGroupsTried = 3;
constexpr double kCyclesWorthRescheduling = 2e5;
// A loop keeps all that its statements read alive until it ends.
constexpr double kMemoryFactor = 1.25;

// The loops that could end at one step. The first option is to have none.
struct Ways {
  std::vector<Chain> chains;  // The longest first.
  std::vector<LoopOption> options = {{}};

  const LoopOption& best() const {
    return *std::ranges::max_element(options, {}, &LoopOption::gain);
  }
};

class Fuser {
 public:
  Fuser(Program& program, const Planning& planning)
      : program_(program),
        uses_(program),
        planning_(planning),
        target_(*planning.target),
        placed_(program.steps.size(), false),
        lives_(temporary_lives(program)),
        allowed_bytes_(memory_allowed(lives_.peak(), kMemoryFactor)) {}

  // From the last step back. Those that a loop passes over come before it.
  void run() {
    std::vector<std::pair<int, std::optional<Loop>>> kept;
    for (int last = static_cast<int>(placed_.size()) - 1; last >= 0; --last) {
      if (placed_[last]) continue;
      kept.emplace_back(last, program_.is_statement(last) ? fuse_up_to(last) : std::nullopt);
      placed_[last] = true;
    }
    std::vector<Step> steps;
    for (auto entry = kept.rbegin(); entry != kept.rend(); ++entry) {
      auto& [index, loop] = *entry;
      steps.push_back(loop ? std::move(*loop) : std::move(program_.steps[index]));
    }
    program_.steps = std::move(steps);
  }

 private:
  // Moves the members' uses to where the last one stands.
  void gather_lives(const Group& group) {
    for (int member = 0; member < group.size(); ++member) {
      for_each_access(group.statement(member), [&](const Access& access) {
        group.owns(access.buffer) ? lives_.set_life(access.buffer, {})
                                  : lives_.use(access.buffer, group.members().back());
      });
    }
  }

  bool fits_memory(const Group& group) {
    if (lives_.total() <= allowed_bytes_) return true;
    gather_lives(group);
    const bool fits = lives_.peak() <= allowed_bytes_;
    lives_.undo();
    return fits;
  }

  // The step, with the other pieces of its result if it is the last of them.
  std::vector<int> with_other_pieces(int step) const {
    const int buffer = program_.statement(step).output.buffer;
    const std::vector<int>& writers = uses_.writers[buffer];
    return step == writers.back() && is_in_pieces(program_, uses_, buffer) ? writers
                                                                           : std::vector{step};
  }

  bool may_wait(const std::vector<int>& steps, int until) const {
    bool may = true;
    for (const int step : steps) {
      may = may && !placed_[step];
      for_each_read(program_.statement(step), [&](const Access& read) {
        may = may && !uses_.is_written_between(read.buffer, step, until);
      });
    }
    return may;
  }

  bool feeds(const std::vector<int>& members, int writer) const {
    const std::vector<int>& readers = uses_.readers[program_.statement(writer).output.buffer];
    return std::ranges::any_of(members,
                               [&](int step) { return std::ranges::binary_search(readers, step); });
  }

  // The writers, with those readers of their result that would have to wait with them, as do the
  // several gradients that follow from one value. Nothing if they cannot.
  std::vector<int> with_other_readers(const std::vector<int>& members,
                                      const std::vector<int>& writers) const {
    if (uses_.writers[program_.statement(writers.front()).output.buffer] != writers) return {};
    std::vector<int> added = writers;
    for (size_t next = 0; next < added.size(); ++next) {
      const int step = added[next];
      const int buffer = program_.statement(step).output.buffer;
      if (next >= writers.size() && uses_.is_written_between(buffer, step, members.back() + 1))
        return {};
      for (const int reader : uses_.readers[buffer]) {
        if (reader < step || reader > members.back() || placed_[reader] ||
            std::ranges::binary_search(members, reader) || std::ranges::count(added, reader) > 0)
          continue;
        if (!program_.is_statement(reader) || added.size() == writers.size() + kMaxOtherReaders)
          return {};
        added.push_back(reader);
      }
    }
    std::ranges::sort(added);
    return may_wait(added, members.back()) ? added : std::vector<int>();
  }

  // Whether a chain's new members are worth the axes that they cost.
  bool is_worth_axes(const Chain& chain, const std::vector<int>& added) const {
    double slices = 1;
    for (const int axis : chain.axes) slices *= static_cast<double>(chain.extent(axis));
    double largest = 0;
    double own = 0;
    chain.for_each_touch([&](int member, const Access&, double bytes) {
      largest = std::max(largest, bytes);
      if (std::ranges::binary_search(added, chain.group.members()[member]))
        own = std::max(own, bytes);
    });
    return !chain.axes.empty() && 16 * own >= largest && largest / slices <= 2 * target_.l2_bytes;
  }

  // Ever longer chains that end at `last`; each is the longest that keeps its axes.
  std::vector<Chain> chains_between(int first, int last) {
    std::vector<Chain> chains;
    std::vector<int> members = with_other_pieces(last);
    size_t axes = axes_of(program_.statement(last).output).size();
    if (members.size() > 1) {
      Chain pieces(program_, uses_, members);
      if (!may_wait(members, last) || pieces.axes.empty() || !fits_memory(pieces.group)) return {};
      axes = chains.emplace_back(std::move(pieces)).axes.size();
    }
    for (int writer = last - 1;
         writer >= std::max(first, last - kMaxDistance) && axes > 0 && members.size() < kMaxMembers;
         --writer) {
      if (!program_.is_statement(writer) || !feeds(members, writer)) continue;
      const std::vector<int> added = with_other_readers(members, with_other_pieces(writer));
      if (added.empty()) continue;
      std::vector<int> more;
      std::ranges::merge(added, members, std::back_inserter(more));
      Chain longer(program_, uses_, more);
      if ((longer.axes.size() < axes && !is_worth_axes(longer, added)) ||
          !fits_memory(longer.group))
        continue;
      if (!chains.empty() && longer.axes.size() == axes) chains.pop_back();
      members = std::move(more);
      axes = chains.emplace_back(std::move(longer)).axes.size();
    }
    return chains;
  }

  Ways ways_between(int first, int last) {
    Ways ways = {chains_between(first, last)};
    std::ranges::reverse(ways.chains);
    for (size_t i = 0; i < std::min<size_t>(kGroupsTried, ways.chains.size()); ++i) {
      const Apart unfused = cost_apart(ways.chains[i], planning_);
      if (!unfused.is_one_pass && locality_of(unfused.shared_bytes, target_) == Locality::kNear)
        continue;
      add_loop_options(ways.chains[i], unfused, planning_, ways.options);
      if (unfused.is_one_pass && ways.options.back().gain > 0) break;
    }
    return ways;
  }

  // Attention's scores can be cut by head as well as by row, and the layers after it cannot. Two
  // loops then keep in cache what one does not.
  Ways ways_up_to(int last) {
    Ways whole = ways_between(0, last);
    const int end = whole.best().end_of_crowding(target_);
    if (end < 0 || end == last) return whole;
    Ways later = ways_between(end + 1, last);
    const double saved = later.best().cycles_saved() + ways_between(0, end).best().cycles_saved();
    return saved > whole.best().cycles_saved() ? std::move(later) : std::move(whole);
  }

  std::optional<Loop> fuse_up_to(int last) {
    auto [chains, options] = ways_up_to(last);
    if (options.size() == 1) return std::nullopt;
    const LoopOption& picked = pick_option(options, chains.front().group, planning_);
    if (picked.chain == nullptr) return std::nullopt;
    for (const int member : picked.chain->group.members()) placed_[member] = true;
    gather_lives(picked.chain->group);
    lives_.keep();
    Loop loop = picked.loop(target_);
    schedule_loop(loop, planning_);
    return loop;
  }

  Program& program_;
  BufferUses uses_;
  const Planning& planning_;
  const Target& target_;
  std::vector<bool> placed_;
  LiveBytes lives_;
  double allowed_bytes_;
};

}  // namespace

// Statements are scheduled roughly at first, since the care spent on one that is fused is lost.
void fuse_steps(Program& program, const Planning& planning) {
  if (program.steps.size() < 2) return;
  schedule_steps(program, planning.roughly());
  Fuser(program, planning).run();
  for_each_statement(program, [&](Statement& statement) {
    if (planning.is_tuning() || statement.schedule->cycles > kCyclesWorthRescheduling)
      statement.schedule.reset();
  });
}

}  // namespace einjit::jit
