#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <optional>
#include <utility>

#include "core/error.h"
#include "jit/passes/passes.h"
#include "jit/plan/plan.h"
#include "jit/plan/report.h"
#include "jit/plan/sequence.h"
#include "jit/runtime/buffer_pool.h"

namespace einjit::jit {
namespace {

using Clock = std::chrono::steady_clock;

// The last-level cache is shared, so little of a result this large would still be there when read.
constexpr double kUncachedBytes = 16 << 20;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class CompiledPlan final : public Plan {
 public:
  CompiledPlan(Draft draft, size_t inputs, size_t outputs, double naive_flops)
      : sequence_(draft),
        outlines_(outline_of(draft)),
        program_(std::move(draft.scope.program)),
        inputs_(inputs),
        outputs_(outputs) {
    summary_ = {.naive_flops = naive_flops,
                .estimated_seconds = draft.cycles / kCyclesPerSecond,
                .peak_bytes = sequence_.workspace_bytes(),
                .cached_bytes = sequence_.cached_bytes()};
    for (const StepOutline& outline : outlines_) summary_.flops += outline.flops;
    for (size_t i = 0; i < program_.buffers.size(); ++i) {
      const Buffer& buffer = program_.buffers[i];
      summary_.cached_bytes +=
          static_cast<int64_t>(sizeof(Buffer) + (16 * buffer.layout.shape.size()));
      if (buffer.role == Buffer::Role::kOutput) summary_.outputs.push_back(buffer.layout);
      if (buffer.role != Buffer::Role::kConstant) continue;
      constants_.emplace_back(i, buffer.constant.data.get());
      summary_.cached_bytes += buffer.constant.size() * item_size(buffer.constant.dtype);
    }
  }

  void run(char* const* inputs, char* const* outputs) const override {
    with_memory(inputs, outputs,
                [&](char** buffers, char* workspace) { sequence_.run(buffers, workspace, {}); });
  }

  std::vector<double> profile(char* const* inputs, char* const* outputs) const override {
    std::vector<double> seconds;
    with_memory(inputs, outputs, [&](char** buffers, char* workspace) {
      sequence_.place_temporaries(buffers, workspace);
      for (size_t i = 0; i < outlines_.size(); ++i) {
        const Clock::time_point start = Clock::now();
        sequence_.run_step(i, buffers, workspace, {});
        seconds.push_back(seconds_since(start));
      }
    });
    return seconds;
  }

  std::vector<StepReport> steps() const override {
    return report_steps(program_, outlines_, sequence_);
  }

 private:
  static constexpr int64_t kStackBytes = 8192;

  template <class Body>
  void with_memory(char* const* inputs, char* const* outputs, Body body) const {
    PointerArray pointers(program_.buffers.size());
    char** buffers = pointers.data();
    for (size_t i = 0; i < inputs_; ++i) buffers[i] = inputs[i];
    for (size_t i = 0; i < outputs_; ++i) buffers[inputs_ + i] = outputs[i];
    for (const auto& [buffer, data] : constants_) buffers[buffer] = data;
    if (sequence_.workspace_bytes() <= kStackBytes) {
      alignas(kLineBytes) std::array<char, kStackBytes> workspace;
      return body(buffers, workspace.data());
    }
    const Block workspace(sequence_.workspace_bytes());
    body(buffers, workspace.data());
  }

  Sequence sequence_;
  std::vector<StepOutline> outlines_;
  Program program_;
  size_t inputs_;
  size_t outputs_;
  std::vector<std::pair<size_t, char*>> constants_;
};

void trace(const char* pass, const Program& program) {
  if (config().debug < 3) return;
  verify(program);
  debug_log(concat("after ", pass, ":\n", to_string(program)));
}

// Lays out the results as asked, and notes where each buffer is likely to be.
Scope scope_of(Program program, const PlanRequest& request) {
  Scope scope{.program = std::move(program)};
  for (Buffer& buffer : scope.program.buffers) {
    Layout& layout = buffer.layout;
    const bool is_result = buffer.role == Buffer::Role::kOutput;
    const OutputRequest wish =
        is_result && !request.outputs.empty() ? request.outputs[buffer.index] : OutputRequest{};
    const bool is_ours = buffer.role == Buffer::Role::kTemporary || (is_result && !wish.fixed);
    if (is_result && !wish.fixed)
      layout.strides = dense_strides(layout.shape, item_size(layout.dtype), wish.order);
    auto bytes = static_cast<double>(item_size(layout.dtype));
    for (size_t dim = 0; dim < layout.shape.size(); ++dim) {
      if (is_ours || layout.strides[dim] != 0) bytes *= static_cast<double>(layout.shape[dim]);
    }
    scope.traits.push_back({.locality = locality_of(bytes),
                            .aligned = is_ours,
                            .bypasses_cache = is_result && is_ours && bytes >= kUncachedBytes});
    scope.reorderable.push_back(is_ours && wish.may_reorder);
  }
  return scope;
}

Planning planning_for(const PlanRequest& request, const Program& program, Choices& choices) {
  const auto is_aligned = [](const Buffer& buffer) { return buffer.layout.aligned; };
  Planning planning{
      .optimise = request.gopt_level >= 2, .fuse = request.gopt_level >= 2, .choices = &choices};
  planning.resources.threads = request.threads;
  planning.resources.may_use_onednn =
      config().backend.value_or(Backend::kOneDnn) == Backend::kOneDnn &&
      std::ranges::all_of(program.buffers, is_aligned);
  planning.resources.onednn =
      planning.resources.may_use_onednn && config().backend == Backend::kOneDnn;
  // In a large network, most steps are tiny.
  planning.care = (program.statements.size() > 1 ? 0.5 : 1) /
                  (1 + static_cast<double>(program.statements.size()) / 64);
  return planning;
}

PlanPtr finish(Program program, const PlanRequest& request, const Planning& planning,
               size_t outputs, double naive_flops) {
  return std::make_shared<CompiledPlan>(
      draft_scope(scope_of(std::move(program), request), planning), request.inputs.size(), outputs,
      naive_flops);
}

// The limit is shared between temporaries and scratch memory. What the first division gives is
// known only once it is compiled, so it is tightened until the plan fits.
PlanPtr finish_within_limit(const Program& program, const PlanRequest& request, Planning planning,
                            size_t outputs, double naive_flops) {
  const auto limit = static_cast<double>(*request.memory_limit);
  int64_t least = 0;
  for (const double share : {0.85, 0.6, 0.3, 0.3}) {
    Program sliced = program;
    slice_to_fit(sliced, static_cast<int64_t>(std::min(share * limit, 1e18)));
    trace("slicing", sliced);
    planning.resources.scratch_bytes =
        std::max<double>((1 - share) * limit / planning.resources.threads, kLineBytes);
    PlanPtr plan = finish(std::move(sliced), request, planning, outputs, naive_flops);
    least = plan->summary().peak_bytes;
    if (least <= *request.memory_limit) return plan;
    planning.fuse = false;
    if (share < 0.8) planning.resources.threads = 1;
    planning.resources.frugal = share < 0.5;
  }
  throw MemoryError(concat("memory_limit is too small: it allows ", format_bytes(limit),
                           ", and the leanest plan takes ",
                           format_bytes(static_cast<double>(least))));
}

}  // namespace

PlanPtr compile(const Graph& graph, const PlanRequest& request, Choices& choices) {
  const Clock::time_point start = Clock::now();
  Program program = raise_graph(graph, request);
  trace("raising", program);
  double naive_flops = 0;
  for (const Statement& statement : program.statements) naive_flops += flops_of(statement);
  order_contractions(program, request, choices);
  trace("ordering", program);
  if (request.gopt_level >= 2 && !request.path) {
    inline_producers(program);
    trace("inlining", program);
    split_long_folds(program, cpu().l2_bytes);
    trace("splitting folds", program);
  }

  const Planning planning = planning_for(request, program, choices);
  const size_t outputs = graph.outputs.size();
  PlanPtr plan = request.memory_limit
                     ? finish_within_limit(program, request, planning, outputs, naive_flops)
                     : finish(std::move(program), request, planning, outputs, naive_flops);
  if (config().debug >= 1) {
    debug_log(concat("compiled ", graph.name, " at gopt level ", request.gopt_level, " in ",
                     static_cast<int64_t>(seconds_since(start) * 1e6), " us"));
  }
  return plan;
}

}  // namespace einjit::jit
