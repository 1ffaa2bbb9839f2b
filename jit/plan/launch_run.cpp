#include <algorithm>
#include <bit>
#include <utility>

#include "core/interrupt.h"
#include "jit/plan/launch.h"
#include "jit/plan/runner.h"
#include "jit/runtime/threads.h"

namespace einjit::jit {
namespace {

int64_t* packed_tiles(char* scratch) { return reinterpret_cast<int64_t*>(scratch); }

}  // namespace

struct Launch::Progress {
  TileLoops::Position position;
  TileLoops::Position next;  // The tile that this worker will probably run after it.
  bool next_is_in_next_slice = false;
  int64_t done = 0;  // The tiles of this task's sum that came before.
  bool is_last = true;
};

void Launch::call_once(char* const* buffers) const {
  const CompiledStage& stage = stages_.front();
  PointerArray pointers(stage.slots.size() + 1);
  char** pointer = pointers.data();
  for (const Slot& slot : stage.slots) *pointer++ = buffers[slot.buffer] + slot.offset;
  (*stage.variants.front().kernel)(pointers.data(), accumulates_);
}

void Launch::run(char* const* buffers, char* partials, char* scratch, Turn turn) const {
  for (int worker = 0; worker < threads_; ++worker) {
    for (size_t i = 0; stages_[i].role == Stage::Role::kPack; ++i) {
      if (!turn.continues(stages_[i].period))
        packed_tiles(scratch + (worker * worker_bytes_))[i] = -1;
    }
  }
  const auto body = [&](int64_t task, int worker) {
    run_task(task, {buffers, partials, scratch + (worker * worker_bytes_)});
  };
  if (tasks_ == 1) return body(0, 0);
  if (tasks_ > 1) parallel_for(tasks_, threads_, body);
}

char* Launch::address_of(const Slot& slot, const Bases& bases,
                         const TileLoops::Position& position) {
  char* const own = slot.buffer == kScratch ? bases.scratch : bases.partials;
  return (slot.buffer >= 0 ? bases.buffers[slot.buffer] : own) + slot.offset +
         TileLoops::offset(position, slot.steps);
}

// The addresses may lie outside the arrays, which a prefetch does not mind.
int64_t Launch::list_fetches(const Bases& bases, const Progress& progress) const {
  auto* const table = reinterpret_cast<uintptr_t*>(bases.scratch + table_at_);
  uintptr_t* end = table;
  for (const Fetch& fetch : fetches_) {
    const auto current =
        reinterpret_cast<uintptr_t>(address_of(fetch.slot, bases, progress.position));
    const uintptr_t next =
        reinterpret_cast<uintptr_t>(address_of(fetch.slot, bases, progress.next)) +
        (progress.next_is_in_next_slice ? fetch.next_slice : 0);
    if (fetch.for_finish ? progress.is_last : next != current)
      end = fetch.list.write(fetch.for_finish ? current : next, end);
  }
  std::fill_n(end, lookahead_entries_, reinterpret_cast<uintptr_t>(table));
  return end - table;
}

void Launch::call(const CompiledStage& stage, const Bases& bases, const Progress& progress,
                  bool accumulate) const {
  const Variant& variant = stage.variants[loops_.variant(progress.position)];
  PointerArray pointers(stage.slots.size() + 3);
  char** pointer = pointers.data();
  for (const Slot& slot : stage.slots) *pointer++ = address_of(slot, bases, progress.position);
  const bool streams =
      variant.streaming && reinterpret_cast<uintptr_t>(pointer[-1]) % kLineBytes == 0;
  *pointer++ = bases.scratch + kernel_scratch_at_;
  if (lookahead_entries_ > 0 && stage.role == Stage::Role::kCompute) {
    const int64_t pace =
        (list_fetches(bases, progress) << kLookaheadFractionBits) / variant.iterations;
    *pointer++ = std::bit_cast<char*>(reinterpret_cast<uintptr_t>(bases.scratch + table_at_) / 8
                                      << kLookaheadFractionBits);
    *pointer =
        std::bit_cast<char*>(std::min(pace, int64_t{lookahead_entries_} << kLookaheadFractionBits));
  }
  (*(streams ? variant.streaming : variant.kernel))(pointers.data(), accumulate);
}

void Launch::run_tile(const Bases& bases, const Progress& progress) const {
  const int64_t done = progress.done;
  for (size_t i = 0; i < stages_.size(); ++i) {
    const CompiledStage& stage = stages_[i];
    switch (stage.role) {
      case Stage::Role::kPack: {
        const int64_t tile = TileLoops::offset(progress.position, stage.tile_number);
        if (std::exchange(packed_tiles(bases.scratch)[i], tile) != tile)
          call(stage, bases, progress, false);
        break;
      }
      case Stage::Role::kCompute:
        if (stage.is_joined && progress.is_last) return call(stage, bases, progress, false);
        if (stage.is_joined) break;
        call(stage, bases, progress,
             accumulates_ || (widened_ ? done % kTilesPerWidening : done) > 0);
        break;
      case Stage::Role::kWiden:
        if (progress.is_last || (done + 1) % kTilesPerWidening == 0)
          call(stage, bases, progress, done >= kTilesPerWidening);
        break;
      case Stage::Role::kFinish:
        if (progress.is_last) call(stage, bases, progress, false);
        break;
    }
  }
}

void Launch::seek_task(TileLoops::Position& position, int64_t task) const {
  loops_.seek(position, 0, first_folded_, task / parts_ / splits_);
  loops_.seek(position, first_folded_, first_inner_,
              share_start(fold_tiles_, splits_, task / parts_ % splits_));
  loops_.seek(position, first_inner_, loops_.size(),
              share_start(inner_tiles_, parts_, task % parts_));
}

void Launch::run_task(int64_t task, Bases bases) const {
  Progress progress;  // NOLINT(*-member-init): only the loops' own entries are ever read.
  if (loops_.size() == 0) {
    progress.next_is_in_next_slice = true;
    return run_tile(bases, progress);
  }
  const int64_t part = task % parts_;
  const int64_t split = task / parts_ % splits_;
  if (splits_ > 1) bases.partials += split * split_stride_;
  const int64_t first = share_start(fold_tiles_, splits_, split);
  const int64_t last = share_start(fold_tiles_, splits_, split + 1);
  const int64_t first_inner = share_start(inner_tiles_, parts_, part);
  const int64_t last_inner = share_start(inner_tiles_, parts_, part + 1);
  seek_task(progress.next, task);
  for (int64_t fold = first; fold < last; ++fold) {
    progress.done = fold - first;
    progress.is_last = fold + 1 == last;
    for (int64_t inner = first_inner; inner < last_inner; ++inner) {
      check_interrupt();
      std::copy_n(progress.next.begin(), loops_.size(), progress.position.begin());
      if (inner + 1 < last_inner || !progress.is_last) {
        loops_.seek(progress.next, first_folded_, first_inner_,
                    inner + 1 < last_inner ? fold : fold + 1);
        loops_.seek(progress.next, first_inner_, loops_.size(),
                    inner + 1 < last_inner ? inner + 1 : first_inner);
      } else {
        progress.next_is_in_next_slice = task + 1 == tasks_;
        seek_task(progress.next, (task + 1) % tasks_);
      }
      run_tile(bases, progress);
    }
  }
}

}  // namespace einjit::jit
