#include "jit/plan/report.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/error.h"
#include "jit/ir/indexing.h"
#include "jit/ir/work.h"
#include "jit/onednn/matmul_form.h"
#include "jit/plan/loop_runner.h"
#include "jit/plan/repeat_runner.h"
#include "jit/schedule/planning.h"

namespace einjit::jit {
namespace {

// A statement has at most 63 axes.
char label_of(int axis) {
  return "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_#"[axis];
}

template <class List>
std::string joined(const List& numbers, const char* separator) {
  std::string text;
  for (const auto number : numbers) text += concat(text.empty() ? "" : separator, number);
  return text;
}

// A loop's buffers go by the names of those that they stand for.
BufferReport report_buffer(const Program& program, const Program& body, const Statement& statement,
                           const Access& access) {
  const Buffer& buffer = body.buffers[access.buffer];
  BufferReport report = {
      buffer_name(program, &body == &program ? access.buffer : buffer.origin.buffer)};
  std::vector<int> axes = axes_of(access);
  std::ranges::stable_sort(axes, std::greater{},
                           [&](int axis) { return std::abs(stride_along(access, buffer, axis)); });
  for (const int axis : axes) {
    report.labels += label_of(axis);
    report.shape.push_back(statement.extents[axis]);
  }
  return report;
}

std::string kind_of(const Statement& statement) {
  if (statement.line) return routine_name(statement);
  if (folds(statement)) return statement.factors.size() > 1 ? "contraction" : "reduction";
  if (!statement.output.lookups.empty()) return "scatter";
  const Formula& first = statement.factors[0];
  if (statement.factors.size() > 1 || !first.expr.is_load() || statement.epilogue ||
      statement.accumulates)
    return "pointwise";
  return first.inputs[0].lookups.empty() ? "copy" : "gather";
}

bool is_a_position(const Statement& statement, const Access& access) {
  return statement.line &&
         (&access == &statement.line->elements || &access == &statement.line->results);
}

std::string labels_of(const std::vector<BufferReport>& operands) {
  std::string text;
  for (const BufferReport& operand : operands)
    text += concat(&operand == operands.data() ? "" : ",", operand.labels);
  return text;
}

double bytes_moved(const Program& body, const Statement& statement, const Access& access) {
  const Buffer& buffer = body.buffers[access.buffer];
  return buffer.is_index ? 0 : bytes_touched(statement, access, buffer);
}

StepReport report_runner(std::string kind, const Runner& runner, double flops, double cycles) {
  const double seconds = cycles / kCyclesPerSecond;
  const double work = seconds / runner.spread.longest;
  return {.kind = std::move(kind),
          .backend = std::string(name_of(runner.backend)),
          .kernel = runner.description,
          .flops = flops,
          .estimated_seconds = seconds,
          .work_seconds = work,
          .serial_seconds = work * runner.spread.serial};
}

StepReport report_statement(const Program& program, const Program& body, const Statement& statement,
                            const Runner& runner, double cycles) {
  StepReport report = report_runner(kind_of(statement), runner, flops_of(statement), cycles);
  for_each_access(statement, [&](const Access& access) {
    if (is_a_position(statement, access)) return;
    (&access == &statement.output ? report.outputs : report.inputs)
        .push_back(report_buffer(program, body, statement, access));
    report.bytes += bytes_moved(body, statement, access);
  });
  if (statement.origin >= 0) report.origin = program.origins[statement.origin];
  report.formula = concat(labels_of(report.inputs), "->", labels_of(report.outputs));
  for (int axis = 0; axis < std::ssize(statement.extents); ++axis) {
    report.sizes += concat(axis > 0 ? " " : "", label_of(axis), '=', statement.extents[axis]);
  }
  return report;
}

StepReport report_loop(const Program& program, const Step& step, const LoopRunner& runner) {
  const Loop& loop = std::get<Loop>(step);
  const Program& body = loop.bodies.front();
  StepReport report = report_runner("fused", runner, flops_of(step), loop.cycles);
  if (runner.spread.threads == 1) report.work_seconds = report.serial_seconds = 0;
  std::vector<int> seen;
  for (size_t i = 0; i < body.steps.size(); ++i) {
    const Statement statement = unsliced(loop, i);
    const StepReport& part = report.parts.emplace_back(
        report_statement(program, body, statement, runner.body().step(i),
                         loop.cycles * cycles_of(body.steps[i]) / cycles_of(body)));
    if (runner.spread.threads == 1) {
      report.work_seconds += part.work_seconds;
      report.serial_seconds += part.serial_seconds;
    }
    for_each_access(statement, [&](const Access& access) {
      if (is_a_position(statement, access)) return;
      const Buffer& buffer = body.buffers[access.buffer];
      if (buffer.role != Buffer::Role::kAlias || std::ranges::count(seen, buffer.origin.buffer) > 0)
        return;
      seen.push_back(buffer.origin.buffer);
      (&access == &statement.output ? report.outputs : report.inputs)
          .push_back(report_buffer(program, body, statement, access));
      report.bytes += bytes_moved(body, statement, access);
    });
  }
  report.formula = concat(body.steps.size(), " kernels a slice");
  return report;
}

// The parts are those of one turn.
void add_turn(StepReport& report, const Call& call) {
  report.kind = "repeat";
  report.parts = call.turn->plan->steps();
  report.formula = concat(report.parts.size(), " steps a turn");
  report.flops = call.turn->flops;
  if (!report.parts.empty())
    report.backend = std::ranges::max(report.parts, {}, &StepReport::flops).backend;
}

StepReport report_call(const Program& program, const Step& step, const Runner& runner) {
  const auto* call = std::get_if<Call>(&step);
  const char* kind = call == nullptr                      ? "check"
                     : call->op->name() == "Searchsorted" ? "search"
                                                          : "call";
  StepReport report = report_runner(kind, runner, 0, cycles_of(step));
  for_each_use(step, [&](const Access& access, bool writes) {
    const OpenLayout& layout = program.buffers[access.buffer].layout;
    (writes ? report.outputs : report.inputs)
        .push_back({buffer_name(program, access.buffer), "", layout.shape});
    report.bytes += volume(layout.shape) * static_cast<double>(item_size(layout.dtype));
  });
  if (call != nullptr && call->op->name() == "External") report.backend = "numpy";
  if (call != nullptr && call->turn) add_turn(report, *call);
  return report;
}

void scale_times(StepReport& report, double share) {
  report.estimated_seconds *= share;
  report.work_seconds *= share;
  report.serial_seconds *= share;
  for (StepReport& part : report.parts) scale_times(part, share);
}

}  // namespace

std::vector<StepReport> report_steps(const Program& program, const Sequence& sequence,
                                     double share) {
  std::vector<StepReport> reports;
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    const Runner& runner = sequence.step(i);
    if (const auto* statement = std::get_if<Statement>(&step)) {
      reports.push_back(report_statement(program, program, *statement, runner, cycles_of(step)));
    } else if (std::holds_alternative<Loop>(step)) {
      reports.push_back(report_loop(program, step, static_cast<const LoopRunner&>(runner)));
    } else {
      reports.push_back(report_call(program, step, runner));
    }
    scale_times(reports.back(), share);
  }
  return reports;
}

std::string describe_schedule(const Task& task, const Schedule& schedule, const Nest& nest,
                              const TiledNest& tiled) {
  const int axis = tiled.tiling.vector_axis;
  Dims block;
  for (int other = 0; other < nest.rank(); ++other) {
    if (other != axis && !nest.folds(other) && tiled.block(other) > 1)
      block.push_back(tiled.block(other));
  }
  block.push_back(axis < 0 ? 1 : std::min(tiled.block(axis), nest.extents[axis]));
  const char* form = axis >= 0 && nest.folds(axis) ? "dot " : "vector ";
  std::string text =
      schedule.onednn ? "matmul" : concat(axis < 0 ? "scalar " : form, joined(block, "x"));
  const auto matmul = schedule.onednn ? onednn::matmul_form(nest, *task.target) : std::nullopt;
  if (matmul && matmul->panel_width > 0) text += " on panels";
  if (task.dot)
    text += concat(", words of ", name_of(task.dot->left), " by ", name_of(task.dot->right));
  for (size_t i = 0; i < task.factors.size(); ++i) {
    if (schedule.packed[i]) text += i == 0 ? ", left packed" : ", right packed";
  }
  if (schedule.staged) text += task.epilogue ? ", epilogue" : ", staged";
  if (schedule.spills) text += ", in L3";
  Dims tile;
  for (const int other : schedule.kernel_order) tile.push_back(schedule.tile[other]);
  if (schedule.tile != task.extents) text += concat(", tiles of ", joined(tile, "x"));
  return text;
}

std::string describe_nest(const Nest& nest, const TiledNest& tiled) {
  std::string text = concat("nest ", joined(nest.extents, "x"), ", strides");
  for (const Operand& input : nest.inputs) text += concat(" (", joined(input.strides, " "), ")");
  return concat(text, " -> (", joined(nest.output.strides, " "), "), vector axis ",
                tiled.tiling.vector_axis, ", unrolled ", joined(tiled.tiling.unroll, "x"),
                ", prefetch ", joined(tiled.tiling.prefetch, " "), ", ",
                static_cast<int64_t>(tiled.cost.total()), " cycles");
}

}  // namespace einjit::jit
