#pragma once

#include <vector>

#include "jit/plan/step.h"
#include "jit/plan/tile_loops.h"

namespace einjit::jit {

// A draft compiled: its steps, and where each temporary and each step's scratch memory lie in one
// workspace. Memory is reused as soon as what it holds is dead.
class Sequence {
 public:
  explicit Sequence(const Draft& draft);

  // Points the temporaries' entries of `buffers` into the workspace.
  void place_temporaries(char** buffers, char* workspace) const {
    for (const Placement& temporary : temporaries_)
      buffers[temporary.buffer] = workspace + temporary.offset;
  }
  void run_step(size_t index, char* const* buffers, char* workspace, Turn turn) const {
    steps_[index]->run(buffers, workspace + scratch_offsets_[index], turn);
  }
  void run(char** buffers, char* workspace, Turn turn) const;

  const std::vector<StepPtr>& steps() const { return steps_; }
  int64_t workspace_bytes() const { return workspace_bytes_; }
  int64_t cached_bytes() const;

 private:
  struct Placement {
    int buffer = 0;
    int64_t offset = 0;
  };

  void lay_out(const Draft& draft);

  std::vector<StepPtr> steps_;
  std::vector<Placement> temporaries_;
  Dims scratch_offsets_;
  int64_t workspace_bytes_ = 0;
  bool is_long_ = false;
};

// A step that runs a sequence on each slice.
class SlicedStep final : public Step {
 public:
  explicit SlicedStep(const SliceDraft& draft);

  void run(char* const* buffers, char* scratch, Turn turn) const override;
  const Sequence& body() const { return bodies_.front(); }

 private:
  TileLoops loops_;
  std::vector<SliceDraft::Window> windows_;
  std::vector<Sequence> bodies_;
  int threads_;
  int64_t slices_ = 0;
  int64_t worker_bytes_ = 0;
};

}  // namespace einjit::jit
