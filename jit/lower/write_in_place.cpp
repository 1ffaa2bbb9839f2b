#include <algorithm>
#include <numeric>
#include <utility>

#include "jit/ir/buffer_uses.h"
#include "jit/ir/indexing.h"
#include "jit/lower/phases.h"

namespace einjit::jit {
namespace {

// Keeps the pass linear where a value is read long after it was copied.
constexpr int kMostWritesPassed = 64;

// The lowest and the highest index that a statement reaches along a dimension.
std::pair<int64_t, int64_t> reach(const Statement& statement, const Access& access, int dim) {
  int64_t low = start_of(access, dim);
  int64_t high = low;
  for (const Motion& motion : access.motions) {
    if (motion.dim == dim)
      (motion.step < 0 ? low : high) += motion.step * (statement.extents[motion.axis] - 1);
  }
  return {low, high};
}

bool is_same_place(const Access& a, const Access& b) {
  return a.motions == b.motions && a.start == b.start;
}

class CopyRemover {
 public:
  explicit CopyRemover(Program& program)
      : program_(program), uses_(program), homes_(program.buffers.size()) {
    std::iota(homes_.begin(), homes_.end(), 0);
    for (const std::vector<int>& steps : uses_.writers)
      writes_.emplace_back(steps.rbegin(), steps.rend());
  }

  void run() {
    std::vector<bool> removed(program_.steps.size(), false);
    for (int step = static_cast<int>(removed.size()) - 1; step >= 0; --step) {
      if (!program_.is_statement(step) || !is_first_copy(step)) continue;
      const int from = program_.statement(step).factors[0].inputs[0].buffer;
      const int home = homes_[program_.statement(step).output.buffer];
      if (!may_move_into(from, home, step)) continue;
      removed[step] = true;
      homes_[from] = home;
      writes_[home].pop_back();
      writes_[home].insert(writes_[home].end(), writes_[from].begin(), writes_[from].end());
    }
    int index = 0;
    for (Step& step : std::exchange(program_.steps, {})) {
      if (removed[index++]) continue;
      for_each_use(program_.steps.emplace_back(std::move(step)),
                   [&](Access& access, bool) { access.buffer = homes_[access.buffer]; });
    }
  }

 private:
  // Whether the step starts a buffer as a copy of a finished temporary, element for element.
  bool is_first_copy(int step) const {
    const Statement& copy = program_.statement(step);
    if (copy.factors.size() != 1 || !copy.factors[0].expr.is_load() || copy.epilogue ||
        copy.extents.empty() || folds(copy))
      return false;
    const Access& read = copy.factors[0].inputs[0];
    const Buffer& from = program_.buffers[read.buffer];
    const Layout& to = program_.buffers[copy.output.buffer].layout;
    return from.role == Buffer::Role::kTemporary && from.layout.strides.empty() &&
           homes_[read.buffer] == read.buffer && writes_[read.buffer].front() < step &&
           uses_.first(copy.output.buffer) == step && to.dtype == from.layout.dtype &&
           to.dtype == copy.dtype() && to.shape == from.layout.shape && !to.swapped && to.aligned &&
           is_same_place(read, copy.output) && volume(copy.extents) == volume(to.shape);
  }

  bool are_apart(const Statement& reader, const Access& read, const Statement& writer) const {
    for (int dim = 0; dim < std::ssize(program_.buffers[read.buffer].layout.shape); ++dim) {
      const auto [low, high] = reach(reader, read, dim);
      const auto [first, last] = reach(writer, writer.output, dim);
      if (high < first || last < low) return true;
    }
    return false;
  }

  // Whether no write between the copy and the read can change what is read.
  bool is_undisturbed(int step, const Access& read, bool is_outside_fold, int home) const {
    const Statement& reader = program_.statement(step);
    const auto first = writes_[home].rbegin() + 1;
    for (auto write = first; write != writes_[home].rend() && *write <= step; ++write) {
      if (write - first == kMostWritesPassed) return false;
      const bool is_update =
          *write == step && is_outside_fold && is_same_place(read, reader.output);
      if (!is_update && !are_apart(reader, read, program_.statement(*write))) return false;
    }
    return true;
  }

  bool may_move_into(int from, int home, int copy) const {
    bool may = true;
    const std::vector<int>& readers = uses_.readers[from];
    for (auto step = std::ranges::upper_bound(readers, copy); step != readers.end() && may;
         ++step) {
      const Statement& reader = program_.statement(*step);
      const auto check = [&](const Formula& formula, bool is_outside_fold) {
        for (const Access& read : formula.inputs)
          may &= read.buffer != from || is_undisturbed(*step, read, is_outside_fold, home);
      };
      for (const Formula& factor : reader.factors) check(factor, !folds(reader));
      if (reader.epilogue) check(*reader.epilogue, true);
    }
    return may;
  }

  Program& program_;
  BufferUses uses_;
  std::vector<int> homes_;                // Per buffer, the one whose memory it shares.
  std::vector<std::vector<int>> writes_;  // Per home, the steps that write it, the last first.
};

}  // namespace

void write_in_place(Program& program) {
  if (program.steps.size() > 2) CopyRemover(program).run();
}

}  // namespace einjit::jit
