#include "jit/plan/sequence.h"

#include <algorithm>

#include "core/interrupt.h"
#include "jit/ir/indexing.h"
#include "jit/schedule/planning.h"

namespace einjit::jit {
namespace {

constexpr double kCyclesBetweenInterrupts = 1e6;

}  // namespace

CompiledSequence::CompiledSequence(const Program& program, const Target& target)
    : is_long_(cycles_of(program) > kCyclesBetweenInterrupts) {
  constexpr int64_t kBytesPerStep = 2048;
  Answers<size_t> kinds;
  for (const Step& step : program.steps) {
    check_interrupt();
    Likeness likeness(program.buffers);
    likeness.add_step(step);
    const size_t kind = kinds.to(likeness.bytes(), [&] {
      kinds_.push_back(compile_step(excerpt_of(program, step, likeness.buffers()), target));
      cached_bytes_ += kinds_.back().cached_bytes;
      bytes_per_size_ += kinds_.back().bytes_per_size;
      return kinds_.size() - 1;
    });
    steps_.push_back({kind, operands_.size(), likeness.buffers().size()});
    cached_bytes_ += kBytesPerStep;
    bytes_per_size_ += static_cast<int64_t>(sizeof(Entry));
    operands_.insert(operands_.end(), likeness.buffers().begin(), likeness.buffers().end());
  }
  lay_out(program);
}

void CompiledSequence::lay_out(const Program& program) {
  const std::vector<Buffer>& buffers = program.buffers;
  constexpr int kUnplaced = -1;
  std::vector<size_t> last_use(buffers.size(), 0);
  std::vector<int> rooms(buffers.size(), kUnplaced);
  const auto for_each_buffer = [&](size_t step, auto visit) {
    for_each_use(program.steps[step], [&](const Access& access, bool) { visit(access.buffer); });
  };
  const int no_room = workspace_.take(0);
  for (size_t i = 0; i < steps_.size(); ++i) {
    for_each_buffer(i, [&](int buffer) { last_use[buffer] = i; });
    const CompiledStep& step = kinds_[steps_[i].kind];
    steps_[i].scratch_room = step.keeps_state ? workspace_.take(step.scratch_bytes) : no_room;
  }
  for (size_t i = 0; i < steps_.size(); ++i) {
    for_each_buffer(i, [&](int buffer) {
      if (buffers[buffer].role != Buffer::Role::kTemporary || rooms[buffer] != kUnplaced) return;
      rooms[buffer] = workspace_.take(buffers[buffer].layout);
      temporaries_.push_back({buffer, rooms[buffer]});
    });
    const CompiledStep& step = kinds_[steps_[i].kind];
    if (!step.keeps_state && step.scratch_bytes > 0) {
      steps_[i].scratch_room = workspace_.take(step.scratch_bytes);
      workspace_.release(steps_[i].scratch_room);
    }
    for_each_buffer(i, [&](int buffer) {
      if (last_use[buffer] == i && rooms[buffer] != kUnplaced)
        workspace_.release(std::exchange(rooms[buffer], kUnplaced));
    });
  }
  map_ = std::make_shared<Workspace::Map>(workspace_.map());
}

Sequence::Sequence(const CompiledSequence& compiled, const SizeValues& values)
    : compiled_(&compiled), map_(compiled.map_) {
  // The slack of the largest sizes multiplies over the open axes.
  if (compiled.workspace_.is_open() && map_->bytes > kLargestSharedWorkspace) {
    Workspace::Map own = compiled.workspace_.map(values);
    if (own.bytes < map_->bytes) map_ = std::make_shared<Workspace::Map>(std::move(own));
  }
  workspace_bytes_ = map_->bytes;
  runners_.reserve(compiled.kinds_.size());
  for (const CompiledStep& kind : compiled.kinds_) runners_.push_back(kind.runner_for(values));
  steps_.reserve(compiled.steps_.size());
  for (const auto& [kind, first, count, scratch_room] : compiled.steps_) {
    steps_.push_back({runners_[kind].get(), std::span(compiled.operands_).subspan(first, count),
                      map_->offsets[scratch_room]});
  }
}

int64_t Sequence::peak_bytes() const {
  int64_t beside = 0;
  for (size_t kind = 0; kind < runners_.size(); ++kind)
    beside =
        std::max(beside, runners_[kind]->scratch_bytes - compiled_->kinds_[kind].scratch_bytes);
  return workspace_bytes_ + beside;
}

void Sequence::run(char** buffers, char* workspace, Turn turn) const {
  place_temporaries(buffers, workspace);
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (compiled_->is_long_) check_interrupt();
    run_step(i, buffers, workspace, turn);
  }
}

void Sequence::run_step(size_t index, char* const* buffers, char* workspace, Turn turn) const {
  const auto& [runner, operands, scratch_offset] = steps_[index];
  PointerArray pointers(operands.size());
  char** own = pointers.data();
  for (const int operand : operands) *own++ = buffers[operand];
  runner->run(pointers.data(), workspace + scratch_offset, turn);
}

}  // namespace einjit::jit
