#include "jit/schedule/planning.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_set>
#include <utility>

#include "core/interrupt.h"
#include "core/size_class.h"
#include "jit/ir/buffer_uses.h"
#include "jit/ir/indexing.h"
#include "jit/schedule/layouts.h"
#include "jit/schedule/line_schedule.h"
#include "jit/schedule/stage.h"

namespace einjit::jit {
namespace {

constexpr int kSchedulesToTune = 6;

std::vector<Schedule> schedules_to_tune(const Task& task, const Planning& planning) {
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
  return schedules;
}

Schedule schedule_of(const Statement& statement, const Program& program, const Planning& planning) {
  Likeness question = planning.question_about(program.buffers);
  question.add(planning.is_tuning()).add_statement(statement);
  const std::vector<Schedule>& schedules = planning.memo->schedules.to(question.bytes(), [&] {
    const Task task = make_task(statement, program.buffers, *planning.target);
    if (planning.is_tuning()) return schedules_to_tune(task, planning);
    Effort effort(planning.allowance(least_cycles(task)));
    return find_schedules(task, planning.resources, effort);
  });
  if (!planning.is_tuning()) return schedules.front();
  const double seconds = schedules.front().cycles * planning.resources.repeats / kCyclesPerSecond;
  return schedules[planning.choices->pick(static_cast<int>(schedules.size()), seconds,
                                          question.bytes())];
}

double distinct_steps(const Program& program) {
  if (program.steps.size() < 2) return 1;
  std::unordered_set<std::string> kinds;
  for (const Step& step : program.steps)
    kinds.insert(Likeness(program.buffers).add_step(step).bytes());
  return static_cast<double>(kinds.size());
}

// A check is as fast as its indices can be read.
void schedule_check(Check& check, const Program& program, const Planning& planning) {
  const Costs& costs = planning.target->costs;
  const DType dtype = program.buffers[check.indices.buffer].layout.dtype;
  const double cycles =
      volume(check.extents) * static_cast<double>(item_size(dtype)) / costs.far_bytes_per_cycle;
  check.threads = planning.target->threads_worth(cycles, planning.resources.threads);
  check.cycles = costs.call_cycles + (cycles / check.threads);
}

Planning within(const Loop& loop, Planning planning) {
  planning.resources.repeats *= loop.slices() / loop.threads;
  if (loop.threads > 1) planning.resources.threads = 1;
  return planning;
}

// The temporaries shrink with the span, and keep the order of their dimensions.
Program on_stretch(Program body, const Loop::Span& span, Size length, const Target& target) {
  for (size_t member = 0; member < body.steps.size(); ++member) {
    Statement& statement = body.statement(member);
    const int axis = span.statement_axis[member];
    if (axis < 0) continue;
    statement.extents[axis] = length;
    statement.schedule.reset();
    const auto motion = std::ranges::find(statement.output.motions, axis, &Motion::axis);
    if (motion == statement.output.motions.end()) continue;
    Buffer& result = body.buffers[statement.output.buffer];
    result.layout.shape[motion->dim] = length;
    result.layout.strides = temporary_strides(result.layout, order_of_strides(result.layout));
    if (locality_of(2 * temporary_bytes(result), target) == Locality::kNear)
      result.traits.locality = Locality::kNear;
  }
  return body;
}

}  // namespace

Planning Planning::roughly() const {
  Planning rough = *this;
  rough.choices = nullptr;
  rough.optimise = false;
  rough.care /= 16;
  return rough;
}

Likeness Planning::question_about(const std::vector<Buffer>& buffers) const {
  const auto& [threads, scratch_bytes, frugal, onednn, may_use_onednn, repeats] = resources;
  Likeness question(buffers);
  question.add(threads, scratch_bytes, frugal, onednn, may_use_onednn, repeats, optimise, care,
               thrift);
  return question;
}

double Planning::allowance(double cycles) const {
  // Sharing work out well among many threads takes a longer search than the run's time suggests.
  const double threads = std::min<double>(resources.threads, std::sqrt(2.0 * resources.threads));
  const double stake = cycles * resources.repeats / threads;
  // A long run is usually one of many, and beside it the planning is hardly felt.
  return (6e4 * std::min(1.0, 32 * care * thrift)) +
         (care * std::min((3e4 * thrift) + (stake * std::clamp(stake / 4e6, 0.1, 0.7)), 6e7));
}

int64_t span_of(const OpenLayout& layout) {
  int64_t bytes = item_size(layout.dtype);
  for (size_t dim = 0; dim < layout.shape.size(); ++dim) {
    if (layout.shape[dim].most() == 0) return 0;
    bytes += (layout.shape[dim].most() - 1) * layout.strides[dim].most();
  }
  return bytes;
}

std::vector<int> order_of_strides(const OpenLayout& layout) {
  std::vector<int> order(layout.strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{},
                           [&](int dim) { return layout.strides[dim].estimate(); });
  return order;
}

Sizes temporary_strides(const OpenLayout& layout, const std::vector<int>& order) {
  const int64_t item_bytes = item_size(layout.dtype);
  Sizes room = layout.shape;
  if (room.size() > 1 &&
      volume(room) * static_cast<double>(item_bytes) <= kLargestSharedWorkspace) {
    Size& row = order.empty() ? room.back() : room[order.back()];
    if (row.is_open()) row = ceil_div(padded_row(checked_mul(row.most(), item_bytes)), item_bytes);
  }
  return dense_strides(room, item_bytes, order);
}

Planning planning_for(const Program& program, const PlanRequest& request, const Target& target,
                      Choices& choices, Memo& memo) {
  const auto is_aligned = [](const Buffer& buffer) { return buffer.layout.aligned; };
  Planning planning{
      .target = &target, .optimise = request.gopt_level >= 2, .choices = &choices, .memo = &memo};
  Resources& resources = planning.resources;
  resources.threads = std::min(request.threads, target.cores);
  resources.may_use_onednn = target.backend.value_or(Backend::kOneDnn) == Backend::kOneDnn &&
                             std::ranges::all_of(program.buffers, is_aligned);
  resources.onednn = resources.may_use_onednn && target.backend == Backend::kOneDnn;
  planning.care = program.steps.size() > 1 ? 0.5 : 1;
  // In a large network, most steps are tiny.
  planning.thrift = 1 / (1 + (distinct_steps(program) / 64));
  return planning;
}

void schedule_steps(Program& program, const Planning& planning) {
  for (Step& step : program.steps) {
    check_interrupt();
    if (auto* statement = std::get_if<Statement>(&step);
        statement != nullptr && !statement->schedule) {
      statement->schedule = schedule_of(*statement, program, planning);
    }
    if (auto* loop = std::get_if<Loop>(&step); loop != nullptr && loop->cycles == 0)
      schedule_loop(*loop, planning);
    if (auto* check = std::get_if<Check>(&step)) schedule_check(*check, program, planning);
    if (auto* call = std::get_if<Call>(&step))
      schedule_call(*call, program.buffers, *planning.target, planning.resources.threads);
  }
}

void estimate_loop(Loop& loop, const Planning& planning) {
  Program& body = loop.bodies.front();
  const Planning inner = within(loop, planning);
  choose_layouts(body, inner);
  schedule_steps(body, inner);

  double whole_slices = 1;
  for (const Loop::Axis& axis : loop.axes)
    whole_slices *= static_cast<double>(axis.extent) / static_cast<double>(axis.slice);
  const double rounds = loop.slices() < 8 * loop.threads ? std::ceil(loop.slices() / loop.threads)
                                                         : whole_slices / loop.threads;
  const Costs& costs = planning.target->costs;
  loop.cycles = (rounds * (cycles_of(body) + (2 * costs.call_cycles))) +
                (loop.threads > 1 ? costs.fork_cycles : 0);
}

void schedule_loop(Loop& loop, const Planning& planning) {
  if (loop.span && loop.span->extent.is_open()) {
    const Size extent = loop.span->extent;
    const int64_t shortest = std::min(extent.least(), loop.span->lengths.at(0));
    const Size stretch =
        SizeClass::part(extent, slice_part(loop.axes.size()), {shortest, extent.most()});
    loop.bodies.front() = on_stretch(loop.bodies.front(), *loop.span, stretch, *planning.target);
  }
  estimate_loop(loop, planning);
  Planning rarely = within(loop, planning);
  rarely.choices = nullptr;
  rarely.care /= 4;
  for (const Loop::Axis& axis : loop.axes) {
    for (size_t i = 0, count = loop.bodies.size(); i < count && axis.has_remainder(); ++i) {
      Program body = loop.bodies[i];
      for (size_t member = 0; member < body.steps.size(); ++member) {
        const int own_axis = axis.statement_axis[member];
        if (own_axis >= 0) body.statement(member).extents[own_axis] = axis.extent % axis.slice;
        body.statement(member).schedule.reset();
      }
      schedule_steps(body, rarely);
      loop.bodies.push_back(std::move(body));
    }
  }
  if (!loop.span || loop.span->extent.is_open()) return;
  const size_t variants = loop.bodies.size();
  for (const int64_t length : loop.span->lengths) {
    for (size_t i = 0; i < variants; ++i) {
      loop.bodies.push_back(on_stretch(loop.bodies[i], *loop.span, length, *planning.target));
      schedule_steps(loop.bodies.back(), rarely);
    }
  }
}

double cycles_of(const Step& step) {
  if (const auto* statement = std::get_if<Statement>(&step))
    return statement->schedule.value().cycles;
  if (const auto* check = std::get_if<Check>(&step)) return check->cycles;
  if (const auto* call = std::get_if<Call>(&step)) return call->cycles;
  const auto* loop = std::get_if<Loop>(&step);
  return loop != nullptr ? loop->cycles : 0;
}

double cycles_of(const Program& program) {
  double cycles = 0;
  for (const Step& step : program.steps) cycles += cycles_of(step);
  return cycles;
}

}  // namespace einjit::jit
