#include "jit/compile.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "jit/compile/turn_plans.h"
#include "jit/ir/work.h"
#include "jit/loops/slicer.h"
#include "jit/lower/lower_graph.h"
#include "jit/lower/narrow_products.h"
#include "jit/order/order.h"
#include "jit/plan/class_plan.h"
#include "jit/runtime/stopwatch.h"
#include "jit/schedule/layouts.h"

namespace einjit::jit {
namespace {

using CompiledPtr = std::shared_ptr<ClassPlan>;

void trace(const char* pass, const Program& program) {
  if (!is_debugging(3)) return;
  verify(program);
  debug_log(concat("after ", pass, ":\n", to_string(program)));
}

CompiledPtr finish(Program program, const Planning& planning, bool fuse,
                   const OpenFlops& naive_flops) {
  if (fuse) {
    skip_masked_keys(program, planning);
    fuse_steps(program, planning);
  }
  schedule_steps(program, planning);
  trace("scheduling", program);
  return std::make_shared<ClassPlan>(std::move(program), *planning.target, naive_flops);
}

// The limit is shared between temporaries and scratch memory. What the first division gives is
// known only once it is compiled, so it is tightened until the plan fits.
CompiledPtr finish_within(int64_t bytes, const Program& program, Planning planning, bool fuse,
                          const OpenFlops& naive_flops) {
  const auto limit = static_cast<double>(bytes);
  int64_t least = 0;
  for (const double share : {0.85, 0.6, 0.3, 0.3}) {
    planning.resources.scratch_bytes =
        std::max<double>((1 - share) * limit / planning.resources.threads, kLineBytes);
    Program sliced = program;
    choose_layouts(sliced, planning);
    if (slice_to_fit(sliced, std::floor(share * limit), *planning.target)) fuse = false;
    CompiledPtr plan = finish(std::move(sliced), planning, std::exchange(fuse, false), naive_flops);
    least = plan->sequence.workspace_bytes();
    if (least <= bytes) return plan;
    if (share < 0.8) planning.resources.threads = 1;
    planning.resources.frugal = share < 0.5;
  }
  throw MemoryError(concat("memory_limit is too small: it allows ", format_bytes(limit),
                           ", and the leanest plan takes ",
                           format_bytes(static_cast<double>(least))));
}

CompiledPtr run_passes(const Graph& graph, const PlanRequest& request, const Target& target,
                       Choices& choices, Memo& memo,
                       const std::function<void(const Program&)>& review = {}) {
  const Stopwatch watch;
  const bool optimises = request.gopt_level >= 2;
  Program program = lower_graph(graph, request, target.costs);
  trace("lowering", program);
  const OpenFlops naive_flops(program);

  order_contractions(program, request, target.costs, choices);
  trace("ordering", program);
  if (review) review(program);
  if (optimises && !request.memory_limit) {
    // A size that the caller says will vary, as attention's does, stays open.
    if (!request.varying_axes) fix_narrow_depths(program, target);
    multiply_bytes(program, target);
  }
  if (optimises && !request.path) {
    split_long_folds(program, target.l2_bytes);
    if (!request.memory_limit) share_scatters(program);
    trace("splitting folds", program);
  }

  plan_turns(program, request, target);
  const Planning planning = planning_for(program, request, target, choices, memo);
  place_buffers(program, request, target);
  CompiledPtr plan;
  if (request.memory_limit) {
    plan = finish_within(*request.memory_limit, program, planning, optimises, naive_flops);
  } else {
    choose_layouts(program, planning);
    plan = finish(std::move(program), planning, optimises, naive_flops);
  }
  if (is_debugging(1)) {
    debug_log(concat("compiled ", graph.name, " at gopt level ", request.gopt_level, " in ",
                     static_cast<int64_t>(watch.seconds() * 1e6), " us"));
  }
  return plan;
}

}  // namespace

PlanPtr compile(const Graph& graph, const PlanRequest& request, const Target& target,
                Choices& choices) {
  Memo memo;
  return compile(graph, request, target, choices, memo);
}

PlanPtr compile(const Graph& graph, const PlanRequest& request, const Target& target,
                Choices& choices, Memo& memo) {
  return plan_of(run_passes(graph, request, target, choices, memo), {});
}

CompiledPtr compile_class(const Graph& graph, const PlanRequest& request, const Target& target,
                          const std::function<void(const Program&)>& review) {
  Choices choices;
  Memo memo;
  return run_passes(graph, request, target, choices, memo, review);
}

}  // namespace einjit::jit
