#pragma once

#include <memory>
#include <vector>

#include "jit/plan/sequence.h"
#include "jit/plan/stretches.h"
#include "jit/plan/tile_loops.h"

namespace einjit::jit {

// A loop's bodies, compiled.
struct CompiledLoop {
  struct Alias {
    int buffer = 0;  // In the body.
    int origin = 0;
    Sizes strides;  // Bytes per slice of each axis.
    Size span_stride;
  };

  CompiledLoop(const Loop& loop, const std::vector<Buffer>& buffers, const Target& target);

  std::vector<Loop::Axis> axes;
  std::optional<SpanTables> span;
  std::vector<Alias> aliases;
  size_t buffers = 0;
  std::vector<CompiledSequence> bodies;
  size_t costliest_step = 0;
  int threads = 1;
  int64_t worker_bytes = 0;
};

// Runs a sequence on each slice.
class LoopRunner final : public Runner {
 public:
  LoopRunner(std::shared_ptr<const CompiledLoop> loop, SizeValues values);

  void run(char* const* buffers, char* scratch, Turn turn) const override;
  const Sequence& body() const { return bodies_.front(); }

 private:
  struct Alias {
    int buffer = 0;
    int origin = 0;
    Dims strides;
    int64_t span_stride = 0;
  };

  void add_bodies(size_t first_compiled, SizeValues& values);

  std::shared_ptr<const CompiledLoop> loop_;
  TileLoops loops_;
  Stretches stretches_;
  std::vector<Alias> aliases_;
  std::vector<Sequence> bodies_;  // For each kind of stretch, each variant of the loops.
  int threads_ = 1;
  int64_t slices_ = 0;
};

}  // namespace einjit::jit
