#include <algorithm>
#include <iterator>
#include <limits>
#include <utility>

#include "jit/passes/raise/indexing.h"
#include "jit/passes/slice/group_plan.h"

namespace einjit::jit::slicing {
namespace {

using Bits = std::array<uint64_t, 2>;

template <class Number>
Bits converted(Number value, DType from, DType to) {
  Bits bits = {};
  convert_loop(from, to)(reinterpret_cast<const char*>(&value), 0,
                         reinterpret_cast<char*>(bits.data()), 0, 1);
  return bits;
}

// The value that a fold leaves every other unchanged by.
Bits identity_of(Fold fold, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (fold == Fold::kSum) return {};
  if (fold == Fold::kProduct) return converted(1.0, DType::kFloat64, dtype);
  if (is_inexact(dtype)) {
    const double end = fold == Fold::kMax ? -kInfinity : kInfinity;
    return converted(std::array{end, end}, DType::kComplex128, dtype);
  }
  const bool is_signed = dtype >= DType::kInt8 && dtype <= DType::kInt64;
  const uint64_t lowest = is_signed ? uint64_t{1} << (8 * item_size(dtype) - 1) : 0;
  return converted(fold == Fold::kMax ? lowest : ~lowest, DType::kUInt64, dtype);
}

// The statement's epilogue and output, over only the axes that the output has.
Statement without_fold(const Statement& statement, Formula factor) {
  const std::vector<int> kept = axes_of(statement.output);
  Statement result = {
      .factors = {std::move(factor)}, .epilogue = statement.epilogue, .output = statement.output};
  for (const int axis : kept) result.extents.push_back(statement.extents[axis]);
  for_each_access(result, [&](Access& access) {
    for (IndexTerm& term : access.terms) {
      term.axis = static_cast<int>(std::ranges::find(kept, term.axis) - kept.begin());
    }
  });
  return result;
}

Access add_accumulator(const Statement& statement, DType dtype, Program& program) {
  Access access = {.buffer = static_cast<int>(program.buffers.size())};
  Layout& layout = program.buffers.emplace_back(Buffer{.layout = {.dtype = dtype}}).layout;
  for (const int axis : axes_of(statement.output)) {
    access.terms.push_back({axis, static_cast<int>(layout.shape.size())});
    layout.shape.push_back(statement.extents[axis]);
  }
  return access;
}

// Makes the statement fold into an accumulator, which a statement appended to the program fills
// beforehand. What is left to do once all slices have run goes to `after`.
void accumulate(Statement& statement, Accumulator accumulator, Program& program,
                std::vector<Statement>& after) {
  const DType dtype = accumulator.dtype;
  if (!accumulator.is_output) {
    Formula total = {.inputs = {add_accumulator(statement, dtype, program)}};
    total.expr.load(0, statement.dtype());
    after.push_back(without_fold(statement, total));
    statement.output = total.inputs[0];
  }
  statement.epilogue.reset();

  Formula identity;
  identity.expr.add({.kind = ExprNode::Kind::kConstant,
                     .dtype = dtype,
                     .bits = identity_of(statement.fold, dtype)});
  program.statements.push_back(without_fold(statement, std::move(identity)));

  Formula update = {.inputs = {statement.output}};
  const int so_far = update.expr.load(0, dtype);
  update.expr.apply(pointwise_of(statement.fold), dtype, so_far, update.expr.load(1, dtype));
  statement.epilogue = std::move(update);
}

bool writes_disjoint_parts(const GroupLoops& group, const SlicedLoop& sliced) {
  for (int member = 0; member < group.size(); ++member) {
    const bool is_own = group.written().at(group.statement(member).output.buffer).is_own;
    if (!is_own && sliced.effects[member] != Effect::kDivided) return false;
    if (group.is_terminal(member) && sliced.effects[member] == Effect::kPartial) return false;
  }
  return true;
}

}  // namespace

void append_group(const GroupLoops& group, const GroupPlan& plan, Program& program) {
  std::vector<Statement> range;
  std::vector<Statement> after;
  for (int member = 0; member < group.size(); ++member) {
    Statement& statement = range.emplace_back(group.statement(member));
    if (const auto accumulator = plan.accumulators[member]) {
      accumulate(statement, *accumulator, program, after);
    }
  }
  Slicing slicing = {.first = static_cast<int>(program.statements.size())};
  slicing.last = slicing.first + group.size();
  for (const SlicedLoop& sliced : plan.loops) {
    Slicing::Axis axis = {group.extents()[sliced.loop], sliced.step};
    for (int member = 0; member < group.size(); ++member) {
      axis.statement_axis.push_back(group.axis_in(member, sliced.loop));
    }
    slicing.axes.push_back(std::move(axis));
    slicing.independent &= writes_disjoint_parts(group, sliced);
  }
  if (!slicing.axes.empty()) program.slicings.push_back(std::move(slicing));
  std::ranges::move(range, std::back_inserter(program.statements));
  std::ranges::move(after, std::back_inserter(program.statements));
}

}  // namespace einjit::jit::slicing
