#pragma once

#include <memory>
#include <span>
#include <vector>

#include "jit/plan/compiled_step.h"
#include "jit/plan/workspace.h"

namespace einjit::jit {

// A program compiled: its steps, and where each temporary and each step's scratch memory lie in one
// workspace, with room for the largest sizes. Memory is reused as soon as what it holds is dead. A
// step numbers its own buffers, so equal steps are compiled once.
class CompiledSequence {
 public:
  CompiledSequence(const Program& program, const Target& target);

  int64_t workspace_bytes() const { return map_->bytes; }
  int64_t cached_bytes() const { return cached_bytes_; }
  int64_t bytes_per_size() const { return bytes_per_size_; }

 private:
  friend class Sequence;

  struct Placement {
    int buffer = 0;
    int room = 0;
  };
  struct Entry {
    size_t kind = 0;
    size_t first_operand = 0;
    size_t operands = 0;
    int scratch_room = 0;
  };

  void lay_out(const Program& program);

  std::vector<CompiledStep> kinds_;
  std::vector<Entry> steps_;
  std::vector<int> operands_;  // The buffers of each step in turn.
  std::vector<Placement> temporaries_;
  Workspace workspace_;
  std::shared_ptr<const Workspace::Map> map_;
  int64_t cached_bytes_ = 0;
  int64_t bytes_per_size_ = 0;
  bool is_long_ = false;
};

// A compiled sequence, which must outlive it, with one call's sizes.
class Sequence {
 public:
  Sequence(const CompiledSequence& compiled, const SizeValues& values);

  // Points the temporaries' entries of `buffers` into the workspace.
  void place_temporaries(char** buffers, char* workspace) const {
    for (const auto& [buffer, room] : compiled_->temporaries_)
      buffers[buffer] = workspace + map_->offsets[room];
  }
  void run_step(size_t index, char* const* buffers, char* workspace, Turn turn) const;
  void run(char** buffers, char* workspace, Turn turn) const;

  const Runner& step(size_t index) const { return *steps_[index].runner; }
  // At most the compiled sequence's.
  int64_t workspace_bytes() const { return workspace_bytes_; }
  // The workspace, and the most that a step takes beside it.
  int64_t peak_bytes() const;

 private:
  // All that running it takes, in one place: a tiny call feels each load.
  struct ReadyStep {
    const Runner* runner = nullptr;
    std::span<const int> operands;
    int64_t scratch_offset = 0;
  };

  const CompiledSequence* compiled_;
  std::vector<ReadyStep> steps_;
  std::vector<RunnerPtr> runners_;  // Of each kind of step.
  std::shared_ptr<const Workspace::Map> map_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace einjit::jit
