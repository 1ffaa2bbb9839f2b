#include "jit/plan/sequence.h"

#include <algorithm>

#include "core/interrupt.h"
#include "jit/ir/indexing.h"
#include "jit/plan/arena.h"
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
    operands_.insert(operands_.end(), likeness.buffers().begin(), likeness.buffers().end());
  }
  lay_out(program);
}

void CompiledSequence::lay_out(const Program& program) {
  const std::vector<Buffer>& buffers = program.buffers;
  constexpr int64_t kUnplaced = -1;
  std::vector<size_t> last_use(buffers.size(), 0);
  Dims offsets(buffers.size(), kUnplaced);
  const auto bytes_of = [&](int buffer) {
    return round_up(span_of(buffers[buffer].layout), kLineBytes);
  };
  const auto for_each_buffer = [&](size_t step, auto visit) {
    for_each_use(program.steps[step], [&](const Access& access, bool) { visit(access.buffer); });
  };
  Arena arena;
  for (size_t i = 0; i < steps_.size(); ++i) {
    for_each_buffer(i, [&](int buffer) { last_use[buffer] = i; });
    if (kinds_[steps_[i].kind].keeps_state)
      steps_[i].scratch_offset = arena.take(kinds_[steps_[i].kind].scratch_bytes);
  }
  for (size_t i = 0; i < steps_.size(); ++i) {
    for_each_buffer(i, [&](int buffer) {
      if (buffers[buffer].role != Buffer::Role::kTemporary || offsets[buffer] != kUnplaced) return;
      offsets[buffer] = arena.take(bytes_of(buffer));
      temporaries_.push_back({buffer, offsets[buffer]});
    });
    if (!kinds_[steps_[i].kind].keeps_state && kinds_[steps_[i].kind].scratch_bytes > 0) {
      steps_[i].scratch_offset = arena.take(kinds_[steps_[i].kind].scratch_bytes);
      arena.release(steps_[i].scratch_offset, kinds_[steps_[i].kind].scratch_bytes);
    }
    for_each_buffer(i, [&](int buffer) {
      if (last_use[buffer] == i && offsets[buffer] != kUnplaced)
        arena.release(std::exchange(offsets[buffer], kUnplaced), bytes_of(buffer));
    });
  }
  workspace_bytes_ = arena.size();
}

Sequence::Sequence(const CompiledSequence& compiled, const SizeValues& values)
    : compiled_(&compiled) {
  runners_.reserve(compiled.kinds_.size());
  for (const CompiledStep& kind : compiled.kinds_) runners_.push_back(kind.runner_for(values));
}

int64_t Sequence::peak_bytes() const {
  int64_t beside = 0;
  for (size_t kind = 0; kind < runners_.size(); ++kind)
    beside =
        std::max(beside, runners_[kind]->scratch_bytes - compiled_->kinds_[kind].scratch_bytes);
  return compiled_->workspace_bytes_ + beside;
}

void Sequence::run(char** buffers, char* workspace, Turn turn) const {
  place_temporaries(buffers, workspace);
  for (size_t i = 0; i < compiled_->steps_.size(); ++i) {
    if (compiled_->is_long_) check_interrupt();
    run_step(i, buffers, workspace, turn);
  }
}

void Sequence::run_step(size_t index, char* const* buffers, char* workspace, Turn turn) const {
  const auto& [kind, first, count, scratch_offset] = compiled_->steps_[index];
  PointerArray pointers(count);
  char** own = pointers.data();
  for (size_t i = 0; i < count; ++i) own[i] = buffers[compiled_->operands_[first + i]];
  runners_[kind]->run(own, workspace + scratch_offset, turn);
}

}  // namespace einjit::jit
