#include "jit/plan/sequence.h"

#include <algorithm>
#include <memory>

#include "core/interrupt.h"
#include "jit/plan/arena.h"
#include "jit/runtime/threads.h"

namespace einjit::jit {
namespace {

constexpr double kCyclesBetweenInterrupts = 1e6;

template <class Visitor>
void for_each_buffer(const Draft& draft, const StepDraft& step, Visitor visit) {
  if (step.slices) {
    for (const SliceDraft::Window& window : step.slices->windows) {
      if (window.buffer >= 0) visit(window.buffer);
    }
    return;
  }
  const Statement& statement = draft.scope.program.statements[step.statements.front()];
  for_each_read(statement, [&](const Access& access) { visit(access.buffer); });
  visit(statement.output.buffer);
}

}  // namespace

Sequence::Sequence(const Draft& draft) : is_long_(draft.cycles > kCyclesBetweenInterrupts) {
  for (const StepDraft& step : draft.steps) {
    check_interrupt();
    steps_.push_back(step.slices ? std::make_unique<SlicedStep>(*step.slices)
                                 : make_tiled_step(step.task, step.schedule));
  }
  lay_out(draft);
}

void Sequence::lay_out(const Draft& draft) {
  const std::vector<Buffer>& buffers = draft.scope.program.buffers;
  constexpr int64_t kUnplaced = -1;
  std::vector<size_t> last_use(buffers.size(), 0);
  Dims offsets(buffers.size(), kUnplaced);
  const auto bytes_of = [&](int buffer) {
    return round_up(span_of(buffers[buffer].layout), kLineBytes);
  };
  Arena arena;
  scratch_offsets_.assign(steps_.size(), 0);
  for (size_t i = 0; i < steps_.size(); ++i) {
    for_each_buffer(draft, draft.steps[i], [&](int buffer) { last_use[buffer] = i; });
    if (steps_[i]->keeps_state) scratch_offsets_[i] = arena.take(steps_[i]->scratch_bytes);
  }
  for (size_t i = 0; i < steps_.size(); ++i) {
    for_each_buffer(draft, draft.steps[i], [&](int buffer) {
      if (buffers[buffer].role != Buffer::Role::kTemporary ||
          draft.scope.traits[buffer].is_window || offsets[buffer] != kUnplaced)
        return;
      offsets[buffer] = arena.take(bytes_of(buffer));
      temporaries_.push_back({buffer, offsets[buffer]});
    });
    if (!steps_[i]->keeps_state && steps_[i]->scratch_bytes > 0) {
      scratch_offsets_[i] = arena.take(steps_[i]->scratch_bytes);
      arena.release(scratch_offsets_[i], steps_[i]->scratch_bytes);
    }
    for_each_buffer(draft, draft.steps[i], [&](int buffer) {
      if (last_use[buffer] == i && offsets[buffer] != kUnplaced)
        arena.release(std::exchange(offsets[buffer], kUnplaced), bytes_of(buffer));
    });
  }
  workspace_bytes_ = arena.size();
}

void Sequence::run(char** buffers, char* workspace, Turn turn) const {
  place_temporaries(buffers, workspace);
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (is_long_) check_interrupt();
    run_step(i, buffers, workspace, turn);
  }
}

int64_t Sequence::cached_bytes() const {
  constexpr int64_t kBytesPerStep = 2048;
  int64_t bytes = 0;
  for (const StepPtr& step : steps_) bytes += kBytesPerStep + step->cached_bytes;
  return bytes;
}

SlicedStep::SlicedStep(const SliceDraft& draft) : windows_(draft.windows), threads_(draft.threads) {
  for (size_t axis = 0; axis < draft.extents.size(); ++axis)
    loops_.add(draft.extents[axis], draft.steps[axis]);
  slices_ = loops_.count(0, loops_.size());
  for (const Draft& body : draft.bodies) {
    const Sequence& sequence = bodies_.emplace_back(body);
    worker_bytes_ = std::max(worker_bytes_, kLineBytes + sequence.workspace_bytes());
    cached_bytes += sequence.cached_bytes();
  }
  threads_ = static_cast<int>(std::min<int64_t>(threads_, slices_));
  scratch_bytes = checked_mul(worker_bytes_, threads_);
  const auto costliest =
      std::ranges::max_element(draft.bodies.front().steps, {}, &StepDraft::cycles);
  backend = body().steps()[costliest - draft.bodies.front().steps.begin()]->backend;
  description = concat(slices_, slices_ == 1 ? " slice" : " slices",
                       threads_ > 1 ? concat(" on ", threads_, " threads") : "");
}

// A worker's scratch memory starts with a note of what last ran in it.
void SlicedStep::run(char* const* buffers, char* scratch, Turn /*turn*/) const {
  struct Note {
    size_t body = 0;
    int64_t slice = -1;
  };
  const auto note_of = [&](int worker) -> Note& {
    return *reinterpret_cast<Note*>(scratch + (worker * worker_bytes_));
  };
  for (int worker = 0; worker < threads_; ++worker) note_of(worker) = {};
  const auto run_slice = [&](int64_t slice, int worker) {
    TileLoops::Position position{};
    loops_.seek(position, 0, loops_.size(), slice);
    PointerArray own(windows_.size());
    for (size_t i = 0; i < windows_.size(); ++i) {
      if (windows_[i].buffer >= 0)
        own.data()[i] =
            buffers[windows_[i].buffer] + TileLoops::offset(position, windows_[i].steps);
    }
    const size_t body = loops_.variant(position);
    const Note last = std::exchange(note_of(worker), {body, slice});
    bodies_[body].run(own.data(), scratch + (worker * worker_bytes_) + kLineBytes,
                      {slice, last.body == body ? last.slice : -1});
  };
  if (threads_ > 1) return parallel_for(slices_, threads_, run_slice);
  for (int64_t slice = 0; slice < slices_; ++slice) {
    check_interrupt();
    run_slice(slice, 0);
  }
}

}  // namespace einjit::jit
