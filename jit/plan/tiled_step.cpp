#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/error.h"
#include "core/interrupt.h"
#include "jit/plan/kernel_cache.h"
#include "jit/plan/report.h"
#include "jit/plan/step.h"
#include "jit/plan/tile_loops.h"
#include "jit/runtime/threads.h"
#include "jit/schedule/tiling.h"

namespace einjit::jit {
namespace {

// The buffer of partial results that a split sum writes and its second launch reads.
constexpr int kPartials = -2;
constexpr int kScratch = -1;

// A task's tile loops around its stages' kernels. The loops are: the outer ones, shared out among
// threads; the folded ones; and the inner ones, across which a packed tile is reused.
class Launch {
 public:
  Launch(const Task& task, const Schedule& schedule, int64_t split_stride)
      : threads_(schedule.threads),
        parts_(schedule.parts),
        splits_(schedule.splits),
        split_stride_(split_stride),
        widened_(schedule.widened) {
    const auto inner = schedule.tile_order.end() - schedule.inner_tile_loops;
    const auto add_loop = [&](int axis) {
      if (schedule.tile[axis] == task.extents[axis]) return;
      loops_.add(task.extents[axis], schedule.tile[axis]);
      axes_.push_back(axis);
    };
    std::for_each(schedule.tile_order.begin(), inner, add_loop);
    first_folded_ = loops_.size();
    std::for_each(schedule.kernel_order.end() - std::popcount(task.folded),
                  schedule.kernel_order.end(), add_loop);
    first_inner_ = loops_.size();
    std::for_each(inner, schedule.tile_order.end(), add_loop);
    tasks_ = checked_mul(loops_.count(0, first_folded_), parts_ * splits_);
    fold_tiles_ = loops_.count(first_folded_, first_inner_);
    inner_tiles_ = loops_.count(first_inner_, loops_.size());
    threads_ = static_cast<int>(std::min<int64_t>(threads_, tasks_));

    const Staging staging = stages_of(task, schedule);
    for (const Stage& stage : staging.stages) add_stage(task, schedule, stage);
    kernel_scratch_at_ = kHeaderBytes + staging.scratch_bytes;
    worker_bytes_ = kernel_scratch_at_ + round_up(kernel_scratch_bytes_, kLineBytes);
    description += concat(", ", tasks_ * fold_tiles_ * inner_tiles_ / (parts_ * splits_),
                          " tiles on ", threads_, threads_ == 1 ? " thread" : " threads");
  }

  int64_t scratch_bytes() const { return worker_bytes_ * threads_; }
  bool keeps_state() const { return std::ranges::any_of(stages_, &CompiledStage::invariant); }
  bool is_one_call() const {
    return loops_.size() == 0 && stages_.size() == 1 && kernel_scratch_bytes_ == 0;
  }

  void call_once(char* const* buffers) const {
    const CompiledStage& stage = stages_.front();
    PointerArray pointers(stage.slots.size() + 1);
    char** pointer = pointers.data();
    for (const Slot& slot : stage.slots) *pointer++ = buffers[slot.buffer] + slot.offset;
    (*stage.kernels.front())(pointers.data(), false);
  }

  void run(char* const* buffers, char* partials, char* scratch, bool resumes) const {
    for (int worker = 0; worker < threads_; ++worker) {
      for (size_t i = 0; i < stages_.size() && stages_[i].role == Stage::Role::kPack; ++i) {
        if (!resumes || !stages_[i].invariant)
          packed_tiles(scratch + (worker * worker_bytes_))[i] = -1;
      }
    }
    const auto body = [&](int64_t task, int worker) {
      run_task(task, {buffers, partials, scratch + (worker * worker_bytes_)});
    };
    if (tasks_ == 1) return body(0, 0);
    parallel_for(tasks_, threads_, body);
  }

  int64_t cached_bytes = 0;
  Backend backend = Backend::kPortable;
  std::string description;

 private:
  // A worker's scratch memory starts with the number of the tile that each pack holds.
  static constexpr int64_t kHeaderBytes = kLineBytes;
  static int64_t* packed_tiles(char* scratch) { return reinterpret_cast<int64_t*>(scratch); }

  struct Slot {
    int buffer = 0;
    int64_t offset = 0;
    Dims steps;
  };
  struct CompiledStage {
    Stage::Role role = Stage::Role::kCompute;
    bool invariant = false;
    std::vector<Slot> slots;
    Dims tile_number;  // Steps that number the tiles of the stage's own axes.
    std::vector<KernelPtr> kernels;
  };
  struct Bases {
    char* const* buffers;
    char* partials;
    char* scratch;
  };

  Slot slot_of(const Source& source, const Schedule& schedule) const {
    if (source.buffer == kScratch) return {kScratch, kHeaderBytes + source.offset, {}};
    Slot slot{source.buffer, source.offset, {}};
    for (const int axis : axes_) slot.steps.push_back(source.strides[axis] * schedule.tile[axis]);
    return slot;
  }

  void add_stage(const Task& task, const Schedule& schedule, const Stage& stage) {
    CompiledStage& compiled = stages_.emplace_back(CompiledStage{.role = stage.role});
    compiled.invariant = stage.role == Stage::Role::kPack && stage.operands.size() > 1 &&
                         std::all_of(stage.operands.begin(), stage.operands.end() - 1,
                                     [](const Source& source) { return source.traits.invariant; });
    Dims next_tile;
    for (const Source& source : stage.operands) {
      const Dims& steps = compiled.slots.emplace_back(slot_of(source, schedule)).steps;
      const auto moving =
          std::find_if(steps.rbegin(), steps.rend(), [](int64_t step) { return step != 0; });
      next_tile.push_back(moving == steps.rend() ? source.traits.next_slice : *moving);
    }
    int64_t tiles = 1;
    for (int loop = 0; loop < loops_.size(); ++loop) {
      compiled.tile_number.push_back(
          has(stage.axes, axes_[loop]) ? std::exchange(tiles, tiles * loops_.count(loop)) : 0);
    }
    const std::vector<int>& ragged = loops_.ragged();
    for (size_t variant = 0; variant < size_t{1} << ragged.size(); ++variant) {
      Dims extents = schedule.tile;
      size_t relevant = 0;
      for (size_t i = 0; i < ragged.size(); ++i) {
        const int axis = axes_[ragged[i]];
        if ((variant >> i & 1U) == 0 || !has(stage.axes, axis)) continue;
        extents[axis] = task.extents[axis] % schedule.tile[axis];
        relevant |= size_t{1} << i;
      }
      compiled.kernels.push_back(relevant == variant
                                     ? compile(task, schedule, stage, extents, next_tile)
                                     : compiled.kernels[relevant]);
    }
  }

  KernelPtr compile(const Task& task, const Schedule& schedule, const Stage& stage,
                    const Dims& extents, const Dims& next_tile) {
    const bool computes = stage.role == Stage::Role::kCompute;
    const StageNest nest = nest_of(task, schedule, stage, extents,
                                   computes ? fold_tiles_ > 1 : stage.role == Stage::Role::kWiden);
    const int axis = schedule.vector_axis < 0 ? -1 : nest.axis_of[schedule.vector_axis];
    TiledNest tiled = computes && (axis >= 0 || schedule.vector_axis < 0) ? best_tiling(nest, axis)
                                                                          : best_tiling(nest);
    plan_prefetch(nest, next_tile, tiled);
    KernelPtr kernel = kernel_for(nest.nest, tiled.tiling, computes && schedule.onednn);
    kernel_scratch_bytes_ = std::max(kernel_scratch_bytes_, kernel->scratch_bytes());
    cached_bytes += kernel->cached_bytes();
    if (config().debug >= 2) debug_log(describe_nest(nest.nest, tiled));
    if (computes && extents == schedule.tile) {
      backend = kernel->backend();
      description = describe_schedule(task, schedule, nest.nest, tiled);
    }
    return kernel;
  }

  void call(const CompiledStage& stage, const Bases& bases, const TileLoops::Position& position,
            bool accumulate) const {
    PointerArray pointers(stage.slots.size() + 1);
    char** pointer = pointers.data();
    for (const Slot& slot : stage.slots) {
      char* const own = slot.buffer == kScratch ? bases.scratch : bases.partials;
      *pointer++ = (slot.buffer >= 0 ? bases.buffers[slot.buffer] : own) + slot.offset +
                   TileLoops::offset(position, slot.steps);
    }
    *pointer = bases.scratch + kernel_scratch_at_;
    (*stage.kernels[loops_.variant(position)])(pointers.data(), accumulate);
  }

  // `done` counts the tiles of this task's sum that came before.
  void run_tile(const Bases& bases, const TileLoops::Position& position, int64_t done,
                bool is_last) const {
    for (size_t i = 0; i < stages_.size(); ++i) {
      const CompiledStage& stage = stages_[i];
      switch (stage.role) {
        case Stage::Role::kPack: {
          const int64_t tile = TileLoops::offset(position, stage.tile_number);
          if (std::exchange(packed_tiles(bases.scratch)[i], tile) != tile)
            call(stage, bases, position, false);
          break;
        }
        case Stage::Role::kCompute:
          call(stage, bases, position, (widened_ ? done % kTilesPerWidening : done) > 0);
          break;
        case Stage::Role::kWiden:
          if (is_last || (done + 1) % kTilesPerWidening == 0)
            call(stage, bases, position, done >= kTilesPerWidening);
          break;
        case Stage::Role::kFinish:
          if (is_last) call(stage, bases, position, false);
          break;
      }
    }
  }

  void run_task(int64_t task, Bases bases) const {
    TileLoops::Position position;
    if (loops_.size() == 0) return run_tile(bases, position, 0, true);
    const int64_t part = task % parts_;
    const int64_t split = task / parts_ % splits_;
    if (splits_ > 1) bases.partials += split * split_stride_;
    loops_.seek(position, 0, first_folded_, task / parts_ / splits_);
    const int64_t first = share_start(fold_tiles_, splits_, split);
    const int64_t last = share_start(fold_tiles_, splits_, split + 1);
    const int64_t first_inner = share_start(inner_tiles_, parts_, part);
    const int64_t last_inner = share_start(inner_tiles_, parts_, part + 1);
    for (int64_t fold = first; fold < last; ++fold) {
      loops_.seek(position, first_folded_, first_inner_, fold);
      for (int64_t inner = first_inner; inner < last_inner; ++inner) {
        check_interrupt();
        loops_.seek(position, first_inner_, loops_.size(), inner);
        run_tile(bases, position, fold - first, fold + 1 == last);
      }
    }
  }

  TileLoops loops_;
  std::vector<int> axes_;
  int first_folded_ = 0;
  int first_inner_ = 0;
  int threads_;
  int64_t parts_;
  int64_t splits_;
  int64_t split_stride_;
  bool widened_;
  int64_t tasks_ = 1;
  int64_t fold_tiles_ = 1;
  int64_t inner_tiles_ = 1;
  std::vector<CompiledStage> stages_;
  int64_t kernel_scratch_bytes_ = 0;
  int64_t kernel_scratch_at_ = 0;
  int64_t worker_bytes_ = 0;
};

class TiledStep final : public Step {
 public:
  TiledStep(const Task& task, const Schedule& schedule)
      : launch_(task, schedule, 0), is_one_call_(launch_.is_one_call()) {
    scratch_bytes = is_one_call_ ? 0 : launch_.scratch_bytes();
    keeps_state = launch_.keeps_state();
    cached_bytes = launch_.cached_bytes;
    backend = launch_.backend;
    description = std::move(launch_.description);
  }

  void run(char* const* buffers, char* scratch, bool resumes) const override {
    is_one_call_ ? launch_.call_once(buffers) : launch_.run(buffers, nullptr, scratch, resumes);
  }

 private:
  Launch launch_;
  bool is_one_call_;
};

// A sum whose terms are shared out among threads. Each share has a partial result of its own, and
// they are added in a fixed order, so the bits never depend on which thread ran what.
class SplitStep final : public Step {
 public:
  SplitStep(const Task& task, const Schedule& schedule)
      : SplitStep(task, schedule, partials_of(task)) {}

  void run(char* const* buffers, char* scratch, bool /*resumes*/) const override {
    shares_.run(buffers, scratch, scratch + partials_bytes_, false);
    total_.run(buffers, scratch, scratch + partials_bytes_, false);
  }

 private:
  struct Partials {
    Source source;
    int64_t bytes = 0;
  };

  SplitStep(const Task& task, const Schedule& schedule, const Partials& partials)
      : shares_(share_of(task, partials), schedule, partials.bytes),
        total_(total_of(task, schedule, partials)),
        partials_bytes_(partials.bytes * schedule.splits) {
    scratch_bytes = partials_bytes_ + std::max(shares_.scratch_bytes(), total_.scratch_bytes());
    cached_bytes = shares_.cached_bytes + total_.cached_bytes;
    backend = shares_.backend;
    description = concat(shares_.description, ", the sum split in ", schedule.splits);
  }

  static Partials partials_of(const Task& task) {
    Partials partials{{{task.dtype(), false, Dims(task.rank(), 0)},
                       kPartials,
                       0,
                       {.locality = Locality::kNear, .aligned = true}},
                      item_size(task.dtype())};
    for (AxisSet left = task.output.axes(); left != 0;) {
      const int axis = finest_axis(task.output, left);
      partials.source.strides[axis] =
          std::exchange(partials.bytes, partials.bytes * task.extents[axis]);
      left &= ~only(axis);
    }
    partials.bytes = round_up(partials.bytes, 2 * kLineBytes);
    return partials;
  }

  static Task share_of(Task task, const Partials& partials) {
    task.output = partials.source;
    task.epilogue.reset();
    return task;
  }

  // The first folded axis now counts the shares, and the other folded axes are of no length.
  static Launch total_of(Task task, const Schedule& schedule, const Partials& partials) {
    const int axis = std::countr_zero(task.folded);
    for_each_axis(task.folded,
                  [&](int folded) { task.extents[folded] = folded == axis ? schedule.splits : 1; });
    Term shares{.inputs = {partials.source}, .axes = partials.source.axes() | only(axis)};
    shares.inputs[0].strides[axis] = partials.bytes;
    shares.expr.load(0, task.dtype());
    task.factors = {std::move(shares)};
    simplify_axes(task);
    Effort effort(0);
    return {task, find_schedules(task, {}, effort).front(), 0};
  }

  Launch shares_;
  Launch total_;
  int64_t partials_bytes_;
};

}  // namespace

StepPtr make_tiled_step(const Task& task, const Schedule& schedule) {
  if (schedule.splits > 1) return std::make_unique<SplitStep>(task, schedule);
  return std::make_unique<TiledStep>(task, schedule);
}

}  // namespace einjit::jit
