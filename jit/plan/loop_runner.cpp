#include "jit/plan/loop_runner.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/interrupt.h"
#include "jit/ir/indexing.h"
#include "jit/runtime/threads.h"
#include "jit/schedule/planning.h"

namespace einjit::jit {

CompiledLoop::CompiledLoop(const Loop& loop, const std::vector<Buffer>& buffers,
                           const Target& target)
    : axes(loop.axes),
      buffers(loop.bodies.front().buffers.size()),
      threads(static_cast<int>(std::min<double>(loop.threads, loop.slices()))) {
  const Program& whole = loop.bodies.front();
  if (loop.span) span.emplace(loop, buffers);
  const Sizes along_span = span_strides(loop);
  for (int i = 0; i < std::ssize(whole.buffers); ++i) {
    const Buffer& buffer = whole.buffers[i];
    if (buffer.role == Buffer::Role::kAlias)
      aliases.push_back({i, buffer.origin.buffer, slice_strides(axes, buffer), along_span[i]});
  }
  for (const Loop::Axis& axis : axes) {
    if (axis.extent < 1) axis.extent.fix();
  }
  bodies.reserve(loop.bodies.size());
  for (const Program& body : loop.bodies) {
    worker_bytes =
        std::max(worker_bytes, kLineBytes + bodies.emplace_back(body, target).workspace_bytes());
  }
  costliest_step =
      std::ranges::max_element(whole.steps, {}, [](const Step& step) { return cycles_of(step); }) -
      whole.steps.begin();
}

CompiledStep compile_loop(const Loop& loop, const std::vector<Buffer>& buffers,
                          const Target& target) {
  const auto compiled = std::make_shared<const CompiledLoop>(loop, buffers, target);
  CompiledStep step = {[compiled](const SizeValues& values) {
                         return std::make_shared<LoopRunner>(compiled, values);
                       },
                       checked_mul(compiled->worker_bytes, compiled->threads)};
  for (const CompiledSequence& body : compiled->bodies) {
    step.cached_bytes += body.cached_bytes();
    step.bytes_per_size += 2 * body.bytes_per_size();
  }
  return step;
}

LoopRunner::LoopRunner(std::shared_ptr<const CompiledLoop> loop, SizeValues values)
    : loop_(std::move(loop)) {
  aliases_.reserve(loop_->aliases.size());
  for (const auto& [buffer, origin, strides, span_stride] : loop_->aliases)
    aliases_.push_back({buffer, origin, values(strides), values(span_stride)});
  for (size_t axis = 0; axis < loop_->axes.size(); ++axis) {
    const int64_t extent = values(loop_->axes[axis].extent);
    const int64_t slice = std::min(extent, values(loop_->axes[axis].slice));
    loops_.add(extent, slice);
    values.set_part(slice_part(axis), slice);
  }
  slices_ = loops_.count(0, loops_.size());

  const std::optional<SpanTables>& span = loop_->span;
  if (span) stretches_ = Stretches(*span, loop_->axes, values);
  const size_t variants = size_t{1}
                          << std::ranges::count_if(loop_->axes, &Loop::Axis::has_remainder);
  for (size_t kind = 0; kind < stretches_.kinds(); ++kind) {
    values.set_part(slice_part(loop_->axes.size()), stretches_.length_of(kind));
    add_bodies(span && span->extent.is_open() ? 0 : kind * variants, values);
  }

  threads_ = static_cast<int>(std::min<int64_t>(loop_->threads, slices_));
  backend = body().step(loop_->costliest_step).backend;
  if (threads_ > 1)
    spread = {threads_, 0, loops_.share_of(static_cast<double>(ceil_div(slices_, threads_)))};
  description = concat(slices_, slices_ == 1 ? " slice" : " slices",
                       threads_ > 1 ? concat(" on ", threads_, " threads") : "",
                       span ? ", skipping what is masked" : "");
}

// The last slice of a constant axis has a body of its own, and that of an open one other sizes.
void LoopRunner::add_bodies(size_t first_compiled, SizeValues& values) {
  const std::vector<int>& ragged = loops_.ragged();
  for (size_t variant = 0; variant < size_t{1} << ragged.size(); ++variant) {
    size_t compiled = 0;
    for (size_t i = ragged.size(); i-- > 0;) {
      const Loop::Axis& axis = loop_->axes[ragged[i]];
      const size_t is_last = variant >> i & 1U;
      const int64_t slice = values(axis.slice);
      values.set_part(slice_part(ragged[i]), is_last != 0 ? values(axis.extent) % slice : slice);
      if (axis.has_remainder()) compiled = (2 * compiled) + is_last;
    }
    bodies_.emplace_back(loop_->bodies[first_compiled + compiled], values);
  }
}

// A worker's scratch memory starts with a note of what last ran in it.
void LoopRunner::run(char* const* buffers, char* scratch, Turn /*turn*/) const {
  struct Note {
    size_t body = 0;
    int64_t start = 0;
    int64_t slice = -1;
  };
  const auto note_of = [&](int worker) -> Note& {
    return *reinterpret_cast<Note*>(scratch + (worker * loop_->worker_bytes));
  };
  for (int worker = 0; worker < threads_; ++worker) note_of(worker) = {};
  const auto run_slice = [&](int64_t slice, int worker) {
    TileLoops::Position position{};
    loops_.seek(position, 0, loops_.size(), slice);
    PointerArray own(loop_->buffers);
    const auto [kind, start] = stretches_.needed_by(position, buffers);
    for (const Alias& alias : aliases_) {
      own.data()[alias.buffer] = buffers[alias.origin] +
                                 TileLoops::offset(position, alias.strides) +
                                 (start * alias.span_stride);
    }
    const size_t body = (kind << loops_.ragged().size()) + loops_.variant(position);
    const Note last = std::exchange(note_of(worker), {body, start, slice});
    bodies_[body].run(own.data(), scratch + (worker * loop_->worker_bytes) + kLineBytes,
                      {slice, last.body == body && last.start == start ? last.slice : -1});
  };
  if (threads_ > 1) return parallel_for(slices_, threads_, run_slice);
  for (int64_t slice = 0; slice < slices_; ++slice) {
    check_interrupt();
    run_slice(slice, 0);
  }
}

}  // namespace einjit::jit
