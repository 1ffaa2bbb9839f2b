#include "jit/schedule/draft.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/interrupt.h"
#include "jit/schedule/fusion.h"
#include "jit/schedule/layouts.h"
#include "jit/schedule/slices.h"

namespace einjit::jit {
namespace {

constexpr int kSchedulesToTune = 6;
constexpr double kCyclesWorthRedrafting = 2e5;

Schedule tuned_schedule(const Task& task, const Planning& planning) {
  Effort effort(1e8);
  std::vector<Schedule> schedules =
      find_schedules(task, planning.resources, effort, kSchedulesToTune);
  Resources with_onednn = planning.resources;
  with_onednn.onednn = with_onednn.may_use_onednn;
  Schedule library = std::move(find_schedules(task, with_onednn, effort).front());
  if (library.onednn) schedules.insert(schedules.begin() + 1, std::move(library));
  Effort usual(planning.allowance(least_cycles(task)));
  schedules.insert(schedules.begin(),
                   std::move(find_schedules(task, planning.resources, usual).front()));
  const double seconds = schedules.front().cycles * planning.resources.repeats / kCyclesPerSecond;
  return std::move(schedules[planning.choices->pick(static_cast<int>(schedules.size()), seconds)]);
}

StepDraft draft_statement(const Scope& scope, int index, const Planning& planning) {
  check_interrupt();
  StepDraft step{
      .statements = {index},
      .task = make_task(scope.program.statements[index], scope.program.buffers, scope.traits)};
  if (planning.choices != nullptr && planning.choices->exploring()) {
    step.schedule = tuned_schedule(step.task, planning);
  } else {
    Effort effort(planning.allowance(least_cycles(step.task)));
    step.schedule = std::move(find_schedules(step.task, planning.resources, effort).front());
  }
  step.cycles = step.schedule.cycles;
  return step;
}

// The program's own slicings bound its memory, so they are followed, one slice at a time.
std::vector<StepDraft> draft_in_order(const Scope& scope, const Planning& planning) {
  const Program& program = scope.program;
  std::vector<StepDraft> steps;
  auto slicing = program.slicings.begin();
  for (int index = 0; index < std::ssize(program.statements);) {
    if (slicing == program.slicings.end() || slicing->first != index) {
      steps.push_back(draft_statement(scope, index++, planning));
      continue;
    }
    SliceGroup group{.axes = slicing->axes};
    for (; index < slicing->last; ++index) group.statements.push_back(index);
    steps.push_back(draft_slices(scope, BufferUses(program), group, planning));
    add_remainders(steps.back(), planning);
    ++slicing;
  }
  return steps;
}

// Steps are drafted roughly at first, since the care spent on one that is then fused is lost.
std::vector<StepDraft> draft_fused(const Scope& scope, const Planning& planning) {
  std::vector<StepDraft> steps =
      fuse_steps(scope, draft_in_order(scope, planning.roughly()), planning);
  for (StepDraft& step : steps) {
    const bool is_tuned = planning.choices != nullptr && planning.choices->exploring();
    if (!step.slices && (step.cycles > kCyclesWorthRedrafting || is_tuned))
      step = draft_statement(scope, step.statements.front(), planning);
  }
  return steps;
}

}  // namespace

Planning Planning::roughly() const {
  Planning rough = *this;
  rough.choices = nullptr;
  rough.optimise = false;
  rough.care /= 16;

  return rough;
}

double Planning::allowance(double cycles) const {
  const double stake = cycles * resources.repeats / resources.threads;
  // A long run is usually one of many, and beside it the planning is hardly felt.
  return (6e4 * std::min(1.0, 32 * care)) +
         (care * std::min(3e4 + (stake * std::clamp(stake / 4e6, 0.1, 0.7)), 6e7));
}

Locality locality_of(double bytes) {
  return bytes <= memory_model().l2_bytes / 2 ? Locality::kNear : Locality::kFar;
}

int64_t span_of(const Layout& layout) {
  int64_t bytes = item_size(layout.dtype);
  for (size_t dim = 0; dim < layout.shape.size(); ++dim) {
    if (layout.shape[dim] == 0) return 0;
    bytes += (layout.shape[dim] - 1) * layout.strides[dim];
  }
  return bytes;
}

Draft draft_scope(Scope scope, const Planning& planning) {
  choose_layouts(scope, planning);
  const bool fuses =
      planning.fuse && scope.program.slicings.empty() && scope.program.statements.size() > 1;
  Draft draft{.steps = fuses ? draft_fused(scope, planning) : draft_in_order(scope, planning)};
  for (const StepDraft& step : draft.steps) draft.cycles += step.cycles;
  draft.scope = std::move(scope);
  return draft;
}

}  // namespace einjit::jit
