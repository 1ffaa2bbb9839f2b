#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/size_class.h"
#include "jit/kernel/kernel.h"
#include "jit/plan/joined_stage.h"
#include "jit/plan/lookahead.h"
#include "jit/plan/open_launch.h"
#include "jit/plan/runner.h"
#include "jit/plan/tile_loops.h"
#include "jit/schedule/tiling.h"

namespace einjit::jit {

// A task's tile loops around its stages' kernels. The loops are: the outer ones, shared out among
// threads; the folded ones; and the inner ones, across which a packed tile is reused.
class Launch {
 public:
  // The buffer of partial results that a split sum writes and its second launch reads.
  static constexpr int kPartials = -2;

  Launch(const Task& task, const Schedule& schedule, int64_t split_stride);

  // One that is open cannot run, but gives those that can. They need no more scratch memory.
  bool is_open() const { return open_ != nullptr; }
  Launch with_sizes(SizeValues values) const;

  int64_t scratch_bytes() const { return worker_bytes_ * threads_; }
  Spread spread() const;
  bool keeps_state() const;
  bool is_one_call() const;

  void call_once(char* const* buffers) const;
  void run(char* const* buffers, char* partials, char* scratch, Turn turn) const;

  int64_t cached_bytes = 0;
  Backend backend = Backend::kPortable;
  std::string description;

 private:
  static constexpr int kScratch = -1;
  // A worker's scratch memory starts with the number of the tile that each pack holds.
  static constexpr int64_t kHeaderBytes = kLineBytes;

  struct Slot {
    int buffer = 0;
    int64_t offset = 0;
    Dims steps;
  };
  struct Variant {
    KernelPtr kernel;
    KernelPtr streaming;  // The same, storing around the cache: for an aligned output only.
    int64_t iterations = 1;
  };
  struct CompiledStage {
    Stage::Role role = Stage::Role::kCompute;
    bool is_joined =
        false;  // It finishes too, and stands for the later stages on a sum's last tile.
    AxisSet axes = 0;
    int64_t period = 1;
    std::vector<Slot> slots;
    Dims tile_number;  // Steps that number the tiles of the stage's own axes.
    std::vector<Variant> variants;
  };
  // An array that the compute kernel fetches for later use.
  struct Fetch {
    Slot slot;
    FetchList list;
    int64_t next_slice = 0;
    bool for_finish = false;  // Needed right after this tile's last sum.
  };
  struct Bases {
    char* const* buffers;
    char* partials;
    char* scratch;
  };
  struct Progress;

  void add_loops(const Task& task, const Schedule& schedule);
  void count_tiles();
  void number_tiles(CompiledStage& stage) const;
  Slot slot_of(const Source& source, const Schedule& schedule) const;
  void add_fetches(const Task& task, const Schedule& schedule, const Staging& staging,
                   bool is_joined);
  // False, and with no effect, if a joined stage cannot be compiled.
  bool add_stage(const Task& task, const Schedule& schedule, const Stage& stage,
                 const JoinedStage* joined = nullptr);
  Variant compile(const Task& task, const Schedule& schedule, const Stage& stage,
                  const JoinedStage* joined, const Dims& extents, const Sizes& next_tile,
                  OpenLaunch::Kernels& open);
  void pace_lookahead(int64_t iterations, const Costs& costs);
  void fit_cuts_to(const Schedule& schedule, const StageNest& nest, const TiledNest& tiled);
  void size_kernels(CompiledStage& stage, const OpenLaunch::Stage& open, SizeValues& values,
                    const Dims& tile, const Dims& last) const;

  static char* address_of(const Slot& slot, const Bases& bases,
                          const TileLoops::Position& position);
  int64_t list_fetches(const Bases& bases, const Progress& progress) const;
  void call(const CompiledStage& stage, const Bases& bases, const Progress& progress,
            bool accumulate) const;
  void run_tile(const Bases& bases, const Progress& progress) const;
  void seek_task(TileLoops::Position& position, int64_t task) const;
  void run_task(int64_t task, Bases bases) const;

  std::shared_ptr<OpenLaunch> open_;
  TileLoops loops_;
  std::vector<int> axes_;
  int first_folded_ = 0;
  int first_inner_ = 0;
  int threads_;
  int64_t parts_;
  int64_t splits_;
  int64_t split_stride_;
  bool widened_;
  bool accumulates_;
  int64_t tasks_ = 1;
  int64_t fold_tiles_ = 1;
  int64_t inner_tiles_ = 1;
  std::vector<CompiledStage> stages_;
  std::vector<Fetch> fetches_;
  int lookahead_entries_ = 0;
  int lookahead_lines_ = 1;
  int64_t kernel_scratch_bytes_ = 0;
  int64_t kernel_scratch_at_ = 0;
  int64_t table_at_ = 0;
  int64_t worker_bytes_ = 0;
};

}  // namespace einjit::jit
