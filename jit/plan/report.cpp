#include "jit/plan/report.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/error.h"
#include "jit/plan/sequence.h"
#include "jit/schedule/slices.h"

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

OperandReport report_operand(const Program& program, const Statement& statement,
                             const Access& access) {
  const Buffer& buffer = program.buffers[access.buffer];
  OperandReport report;
  switch (buffer.role) {
    case Buffer::Role::kInput:
      report.name = concat("in", buffer.index);
      break;
    case Buffer::Role::kOutput:
      report.name = concat("out", buffer.index);
      break;
    case Buffer::Role::kTemporary:
      report.name = concat("t", access.buffer);
      break;
    case Buffer::Role::kConstant:
      report.name = concat("const", access.buffer);
      break;
  }
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(statement.extents); ++axis) {
    if (moves(access, axis)) axes.push_back(axis);
  }
  std::ranges::stable_sort(axes, std::greater{},
                           [&](int axis) { return std::abs(stride_along(access, buffer, axis)); });
  for (const int axis : axes) {
    report.labels += label_of(axis);
    report.shape.push_back(statement.extents[axis]);
  }
  return report;
}

bool folds(const Statement& statement) {
  for (int axis = 0; axis < std::ssize(statement.extents); ++axis) {
    if (!moves(statement.output, axis)) return true;
  }
  return false;
}

std::string kind_of(const Statement& statement) {
  if (folds(statement)) return statement.factors.size() > 1 ? "contraction" : "reduction";
  return statement.factors.size() == 1 && statement.factors[0].expr.is_load() && !statement.epilogue
             ? "copy"
             : "pointwise";
}

std::string labels_of(const std::vector<OperandReport>& operands) {
  std::string text;
  for (const OperandReport& operand : operands)
    text += concat(&operand == operands.data() ? "" : ",", operand.labels);
  return text;
}

StepReport report_statement(const Program& program, const Statement& statement, const Step& step,
                            double cycles) {
  StepReport report{.kind = kind_of(statement),
                    .backend = std::string(name_of(step.backend)),
                    .kernel = step.description,
                    .flops = flops_of(statement),
                    .estimated_seconds = cycles / kCyclesPerSecond};
  const auto add = [&](std::vector<OperandReport>& list, const Access& access) {
    list.push_back(report_operand(program, statement, access));
    report.bytes += bytes_touched(statement, access, program.buffers[access.buffer]);
  };
  for_each_read(statement, [&](const Access& access) { add(report.inputs, access); });
  add(report.outputs, statement.output);
  report.formula = concat(labels_of(report.inputs), "->", labels_of(report.outputs));
  for (int axis = 0; axis < std::ssize(statement.extents); ++axis) {
    report.sizes += concat(axis > 0 ? " " : "", label_of(axis), '=', statement.extents[axis]);
  }
  return report;
}

StepReport report_slices(const Program& program, const StepOutline& outline, const SlicedStep& step,
                         const BufferUses& uses) {
  StepReport report{.kind = "fused",
                    .backend = std::string(name_of(step.backend)),
                    .kernel = step.description,
                    .flops = outline.flops,
                    .estimated_seconds = outline.total_cycles / kCyclesPerSecond};
  std::vector<int> seen;
  for (size_t i = 0; i < outline.statements.size(); ++i) {
    const Statement& statement = program.statements[outline.statements[i]];
    report.parts.push_back(
        report_statement(program, statement, *step.body().steps()[i], outline.cycles[i]));
    const auto add = [&](std::vector<OperandReport>& list, const Access& access) {
      if (std::ranges::count(seen, access.buffer) > 0 ||
          is_private_to(outline.statements, program, uses, access.buffer))
        return;
      seen.push_back(access.buffer);
      list.push_back(report_operand(program, statement, access));
      report.bytes += bytes_touched(statement, access, program.buffers[access.buffer]);
    };
    for_each_read(statement, [&](const Access& access) { add(report.inputs, access); });
    add(report.outputs, statement.output);
  }
  report.formula = concat(outline.statements.size(), " kernels a slice");
  return report;
}

double applications_of(const Expr& expr) {
  return static_cast<double>(
      std::ranges::count(expr.nodes, ExprNode::Kind::kApply, &ExprNode::kind));
}

}  // namespace

// A complex product and sum are eight real operations.
double flops_of(const Statement& statement) {
  const auto points_of = [&](auto is_included) {
    double points = 1;
    for (int axis = 0; axis < std::ssize(statement.extents); ++axis) {
      if (is_included(axis)) points *= static_cast<double>(statement.extents[axis]);
    }
    return points;
  };
  const auto per_point = static_cast<double>(statement.factors.size() - (folds(statement) ? 0 : 1));
  double flops = per_point * points_of([](int) { return true; });
  for (const Formula& factor : statement.factors) {
    const double applications = applications_of(factor.expr);
    if (applications == 0) continue;
    flops += applications * points_of([&](int axis) {
               return std::ranges::any_of(
                   factor.inputs, [&](const Access& access) { return moves(access, axis); });
             });
  }
  if (statement.epilogue) {
    flops += applications_of(statement.epilogue->expr) *
             points_of([&](int axis) { return moves(statement.output, axis); });
  }
  return is_complex(statement.dtype()) ? 4 * flops : flops;
}

std::vector<StepOutline> outline_of(const Draft& draft) {
  std::vector<StepOutline> outlines;
  for (const StepDraft& step : draft.steps) {
    StepOutline& outline = outlines.emplace_back(StepOutline{.statements = step.statements,
                                                             .sliced = step.slices != nullptr,
                                                             .total_cycles = step.cycles});
    if (!step.slices) {
      outline.flops = flops_of(draft.scope.program.statements[step.statements.front()]);
      continue;
    }
    const SliceDraft& slices = *step.slices;
    const Draft& body = slices.bodies.front();
    for (size_t i = 0; i < step.statements.size(); ++i) {
      double flops = flops_of(draft.scope.program.statements[step.statements[i]]);
      for (size_t axis = 0; axis < slices.extents.size(); ++axis) {
        if (slices.statement_axes[axis][i] < 0)
          flops *= static_cast<double>(ceil_div(slices.extents[axis], slices.steps[axis]));
      }
      outline.flops += flops;
      outline.cycles.push_back(step.cycles * body.steps[i].cycles / body.cycles);
    }
  }
  return outlines;
}

std::vector<StepReport> report_steps(const Program& program,
                                     const std::vector<StepOutline>& outlines,
                                     const Sequence& sequence) {
  const BufferUses uses(program);
  std::vector<StepReport> reports;
  for (size_t i = 0; i < outlines.size(); ++i) {
    const StepOutline& outline = outlines[i];
    const Step& step = *sequence.steps()[i];
    reports.push_back(
        outline.sliced ? report_slices(program, outline, static_cast<const SlicedStep&>(step), uses)
                       : report_statement(program, program.statements[outline.statements.front()],
                                          step, outline.total_cycles));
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
