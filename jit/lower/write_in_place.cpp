#include <algorithm>
#include <iterator>
#include <numeric>
#include <optional>
#include <utility>

#include "jit/ir/buffer_uses.h"
#include "jit/ir/indexing.h"
#include "jit/lower/phases.h"

namespace einjit::jit {
namespace {

// Keeps the pass linear where a value is read long after it was copied.
constexpr int kMostWritesPassed = 64;
// Of the copy, what is worth saving for the reads that a write would disturb.
constexpr double kLargestSavedShare = 0.25;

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
    std::vector<std::optional<std::vector<Statement>>> replacements(program_.steps.size());
    for (int step = static_cast<int>(replacements.size()) - 1; step >= 0; --step) {
      if (program_.is_statement(step) && is_first_copy(step))
        replacements[step] = try_to_remove(step);
    }
    auto replacement = replacements.begin();
    for (Step& step : std::exchange(program_.steps, {})) {
      if (auto& saves = *replacement++) {
        std::ranges::move(*saves, std::back_inserter(program_.steps));
      } else {
        program_.steps.push_back(std::move(step));
      }
    }
    for (Step& step : program_.steps)
      for_each_use(step, [&](Access& access, bool) { access.buffer = homes_[access.buffer]; });
  }

 private:
  struct Read {
    const Statement* reader = nullptr;
    Access* access = nullptr;
  };

  // Gives the statements that take the copy's place.
  std::optional<std::vector<Statement>> try_to_remove(int step) {
    const Statement& copy = program_.statement(step);
    const int from = copy.factors[0].inputs[0].buffer;
    const int home = homes_[copy.output.buffer];
    const std::vector<Read> reads = disturbed_reads(from, home, step);
    double elements = 0;
    for (const auto& [reader, read] : reads) elements += volume(reader->extents, axes_of(*read));
    if (elements > kLargestSavedShare * volume(copy.extents)) return std::nullopt;
    std::vector<Statement> saves;
    saves.reserve(reads.size());
    for (const auto& [reader, read] : reads) saves.push_back(save(*reader, *read, copy.dtype()));
    homes_[from] = home;
    writes_[home].pop_back();
    writes_[home].insert(writes_[home].end(), writes_[from].begin(), writes_[from].end());
    return saves;
  }

  // Points the read at a new temporary, and gives the statement that fills it.
  Statement save(const Statement& reader, Access& read, DType dtype) {
    const std::vector<int> axes = axes_of(read);
    Statement saving = {.factors = {load_of(read, dtype)}};
    read = access_along(static_cast<int>(homes_.size()), axes);
    saving.output = read;
    keep_axes(saving, reader.extents, axes);
    homes_.push_back(read.buffer);
    program_.buffers.push_back({.layout = {.dtype = dtype, .shape = saving.extents}});
    return saving;
  }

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
      const auto [low, high] = reach(reader.extents, read, dim);
      const auto [first, last] = reach(writer.extents, writer.output, dim);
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

  std::vector<Read> disturbed_reads(int from, int home, int copy) {
    std::vector<Read> reads;
    const std::vector<int>& readers = uses_.readers[from];
    for (auto step = std::ranges::upper_bound(readers, copy); step != readers.end(); ++step) {
      Statement& reader = program_.statement(*step);
      const auto check = [&](Formula& formula, bool is_outside_fold) {
        for (Access& read : formula.inputs) {
          if (read.buffer == from && !is_undisturbed(*step, read, is_outside_fold, home))
            reads.push_back({&reader, &read});
        }
      };
      for (Formula& factor : reader.factors) check(factor, !folds(reader));
      if (reader.epilogue) check(*reader.epilogue, true);
    }
    return reads;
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
