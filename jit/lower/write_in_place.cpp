#include <algorithm>
#include <iterator>
#include <numeric>
#include <optional>
#include <utility>

#include "jit/ir/buffer_uses.h"
#include "jit/ir/indexing.h"
#include "jit/lower/overwrites.h"
#include "jit/lower/phases.h"

namespace einjit::jit {
namespace {

// Of the copy, what is worth saving for the reads that a write would disturb.
constexpr double kLargestSavedShare = 0.25;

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
    // The buffers that the saves have added are their own homes.
    while (homes_.size() < program_.buffers.size())
      homes_.push_back(static_cast<int>(homes_.size()));
    redirect_buffers(program_, homes_);
    std::erase_if(program_.steps, [&](const Step& step) { return does_nothing(program_, step); });
  }

 private:
  // Gives the statements that take the copy's place.
  std::optional<std::vector<Statement>> try_to_remove(int step) {
    const Statement& copy = program_.statement(step);
    const int from = copy.factors[0].inputs[0].buffer;
    const int home = homes_[copy.output.buffer];
    const std::vector<int>& readers = uses_.readers[from];
    const std::vector<Read> reads =
        disturbed_reads(program_, from, {std::ranges::upper_bound(readers, step), readers.end()},
                        std::span(writes_[home]).first(writes_[home].size() - 1));
    if (elements_of(reads) > kLargestSavedShare * volume(copy.extents) ||
        !can_save_before(step, reads, uses_))
      return std::nullopt;
    homes_[from] = home;
    writes_[home].pop_back();
    writes_[home].insert(writes_[home].end(), writes_[from].begin(), writes_[from].end());
    return save_reads(program_, reads);
  }

  // Whether the step starts a buffer as a copy of a finished temporary, element for element.
  bool is_first_copy(int step) const {
    const Statement& copy = program_.statement(step);
    const int source = copied_buffer(program_, copy);
    if (source < 0 || source >= std::ssize(homes_) || copy.extents.empty()) return false;
    const Buffer& from = program_.buffers[source];
    const OpenLayout& to = program_.buffers[copy.output.buffer].layout;
    return from.role == Buffer::Role::kTemporary && from.layout.strides.empty() &&
           homes_[source] == source && writes_[source].front() < step &&
           uses_.first(copy.output.buffer) == step && !to.swapped && to.aligned;
  }

  Program& program_;
  BufferUses uses_;
  std::vector<int> homes_;                // Per buffer, the one whose memory it shares.
  std::vector<std::vector<int>> writes_;  // Per home, the steps that write it, the last first.
};

// Whether a buffer that is updated starts as a copy of a temporary of another shape.
bool copies_across_shapes(const Program& program) {
  const BufferUses uses(program);
  bool found = false;
  for_each_statement(program, [&](const Statement& copy) {
    if (uses.writers[copy.output.buffer].size() < 2 || !copy.factors[0].expr.is_load()) return;
    const Buffer& from = program.buffers[copy.factors[0].inputs[0].buffer];
    const Sizes& shape = program.buffers[copy.output.buffer].layout.shape;
    found = found || (from.role == Buffer::Role::kTemporary && from.layout.shape != shape &&
                      volume(from.layout.shape) == volume(shape));
  });
  return found;
}

}  // namespace

void write_in_place(Program& program) {
  if (program.steps.size() <= 2) return;
  CopyRemover(program).run();
  if (!copies_across_shapes(program)) return;
  refine_temporaries(program);
  CopyRemover(program).run();
}

}  // namespace einjit::jit
