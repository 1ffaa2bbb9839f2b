#include "jit/plan/class_plan.h"

#include <algorithm>
#include <utility>

#include "jit/ir/open_program.h"
#include "jit/plan/repeat_runner.h"
#include "jit/plan/report.h"
#include "jit/runtime/buffer_pool.h"
#include "jit/runtime/stopwatch.h"
#include "jit/schedule/planning.h"

namespace einjit::jit {
namespace {

class SizedPlan final : public Plan {
 public:
  SizedPlan(std::shared_ptr<const ClassPlan> compiled, SizeValues values)
      : compiled_(std::move(compiled)),
        values_(std::move(values)),
        sequence_(compiled_->sequence, values_) {
    const std::vector<Buffer>& buffers = compiled_->program.buffers;
    summary_ = {.flops = compiled_->flops(values_) + compiled_->repeated_flops,
                .naive_flops = compiled_->naive_flops(values_) + compiled_->repeated_flops,
                .peak_bytes = sequence_.peak_bytes() + compiled_->turn_bytes,
                .cached_bytes = compiled_->sizes ? compiled_->sequence.bytes_per_size()
                                                 : compiled_->cached_bytes};
    summary_.estimated_seconds = compiled_->estimated_seconds * share_of_work();
    summary_.outputs.reserve(compiled_->outputs);
    for (size_t i = 0; i < compiled_->outputs; ++i) {
      const auto& [dtype, shape, strides, swapped, aligned] = buffers[compiled_->inputs + i].layout;
      summary_.outputs.push_back({dtype, values_(shape), values_(strides), swapped, aligned});
    }
    for (const size_t buffer : compiled_->open_constants)
      open_constants_.push_back(values_(buffers[buffer].elements));
  }

  void run(char* const* inputs, char* const* outputs) const override {
    with_memory(inputs, outputs,
                [&](char** buffers, char* workspace) { sequence_.run(buffers, workspace, {}); });
  }

  std::vector<double> profile(char* const* inputs, char* const* outputs) const override {
    std::vector<double> seconds;
    with_memory(inputs, outputs, [&](char** buffers, char* workspace) {
      sequence_.place_temporaries(buffers, workspace);
      for (size_t i = 0; i < compiled_->program.steps.size(); ++i) {
        const Stopwatch watch;
        sequence_.run_step(i, buffers, workspace, {});
        seconds.push_back(watch.seconds());
      }
    });
    return seconds;
  }

  std::vector<StepReport> steps() const override {
    return report_steps(with_sizes(compiled_->program, values_), sequence_, share_of_work());
  }

 private:
  static constexpr int64_t kStackBytes = 8192;

  // Beside that of the class's largest sizes.
  double share_of_work() const {
    const double most = compiled_->flops.estimate() + compiled_->repeated_flops;
    return most > 0 ? summary_.flops / most : 1;
  }

  template <class Body>
  void with_memory(char* const* inputs, char* const* outputs, Body body) const {
    const ClassPlan& compiled = *compiled_;
    PointerArray pointers(compiled.program.buffers.size());
    char** buffers = pointers.data();
    for (size_t i = 0; i < compiled.inputs; ++i) buffers[i] = inputs[i];
    for (size_t i = 0; i < compiled.outputs; ++i) buffers[compiled.inputs + i] = outputs[i];
    for (const auto& [buffer, data] : compiled.constants) buffers[buffer] = data;
    for (size_t i = 0; i < open_constants_.size(); ++i) {
      buffers[compiled.open_constants[i]] =
          reinterpret_cast<char*>(const_cast<int64_t*>(open_constants_[i].data()));
    }
    if (sequence_.workspace_bytes() <= kStackBytes) {
      alignas(kLineBytes) std::array<char, kStackBytes> workspace;
      return body(buffers, workspace.data());
    }
    const Block workspace(sequence_.workspace_bytes());
    body(buffers, workspace.data());
  }

  std::shared_ptr<const ClassPlan> compiled_;
  SizeValues values_;
  Sequence sequence_;
  std::vector<Dims> open_constants_;
};

}  // namespace

ClassPlan::ClassPlan(Program scheduled, const Target& target, OpenFlops naive_flops)
    : sequence(scheduled, target),
      program(std::move(scheduled)),
      flops(program),
      naive_flops(std::move(naive_flops)),
      estimated_seconds(cycles_of(program) / kCyclesPerSecond),
      cached_bytes(sequence.cached_bytes()) {
  for (const Step& step : program.steps) {
    const auto* call = std::get_if<Call>(&step);
    if (call == nullptr || !call->turn) continue;
    repeated_flops += call->turn->flops;
    turn_bytes = std::max(turn_bytes, call->turn->plan->summary().peak_bytes);
  }
  for (size_t i = 0; i < program.buffers.size(); ++i) {
    const Buffer& buffer = program.buffers[i];
    cached_bytes +=
        static_cast<int64_t>(sizeof(Buffer) + (2 * sizeof(Size) * buffer.layout.shape.size()));
    if (buffer.role == Buffer::Role::kInput) ++inputs;
    if (buffer.role == Buffer::Role::kOutput) ++outputs;
    if (buffer.is_index) {
      constants.emplace_back(i, reinterpret_cast<char*>(kIndexOrigin));
    } else if (!buffer.elements.empty()) {
      open_constants.push_back(i);
    } else if (buffer.role == Buffer::Role::kConstant) {
      constants.emplace_back(i, buffer.constant.data.get());
      cached_bytes += span_of(buffer.layout);
    }
  }
}

PlanPtr plan_of(std::shared_ptr<const ClassPlan> compiled, SizeValues values) {
  return std::make_shared<SizedPlan>(std::move(compiled), std::move(values));
}

}  // namespace einjit::jit
