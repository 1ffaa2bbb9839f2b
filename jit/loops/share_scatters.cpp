#include <algorithm>
#include <bit>
#include <utility>

#include "jit/ir/formulas.h"
#include "jit/ir/indexing.h"
#include "jit/loops/slicer.h"

namespace einjit::jit {
namespace {

// These follow from sizes alone, so that the bits do not depend on the number of threads.
constexpr double kLeastPoints = 4096;

constexpr double kPointsPerCopiedElement = 4;
constexpr uint64_t kMostShares = 8;

// The outermost axis along which a scatter of less than a cache line per index may repeat, or -1.
int axis_to_share(const Statement& statement) {
  if (!statement.accumulates) return -1;
  // A share of a long product may overflow where the whole does not.
  if (statement.fold == Fold::kProduct && is_inexact(statement.dtype())) return -1;
  int outermost = -1;
  auto row_bytes = static_cast<double>(item_size(statement.dtype()));
  for (int axis = static_cast<int>(statement.extents.size()) - 1; axis >= 0; --axis) {
    if (strides_along(statement.output, axis)) {
      row_bytes *= static_cast<double>(statement.extents[axis]);
    } else {
      outermost = axis;
    }
  }
  return row_bytes < kLineBytes ? outermost : -1;
}

int64_t shares_for(const Statement& statement, int axis, const OpenLayout& destination) {
  const double points = volume(statement.extents);
  if (points < kLeastPoints) return 1;
  const double most = std::clamp(points / (kPointsPerCopiedElement * volume(destination.shape)),
                                 1.0, static_cast<double>(statement.extents[axis]) / 2);
  return static_cast<int64_t>(std::min(std::bit_floor(static_cast<uint64_t>(most)), kMostShares));
}

// The statement in other loops, which `loops` maps to its own axes.
Statement restated(Statement statement, const Access& loops) {
  for (Access& input : statement.factors[0].inputs) input = compose(loops, input);
  statement.output = compose(loops, statement.output);
  return statement;
}

// One copy of the destination per share, each on cache lines of its own.
Buffer copies_of(const OpenLayout& destination, int64_t shares) {
  OpenLayout layout = dense_layout(destination.dtype, destination.shape);
  const Size bytes = round_up(span_of(layout), 2 * kLineBytes) + (2 * kLineBytes);
  layout.shape.push_back(shares);
  layout.strides.push_back(bytes);
  return {.layout = std::move(layout)};
}

// A sum is subtracted with its sign turned, so that a -0 which no index names stays as it is.
Formula gathering_into(const Access& destination, Fold fold, DType dtype) {
  if (fold != Fold::kSum || !is_inexact(dtype)) return folding_into(destination, fold, dtype);
  Formula formula = load_of(destination, dtype);
  Expr& expr = formula.expr;
  const int zero = expr.add({.kind = ExprNode::Kind::kConstant, .dtype = dtype});
  expr.apply(Pointwise::kSub, dtype, 0,
             expr.apply(Pointwise::kSub, dtype, zero, expr.load(1, dtype)));
  return formula;
}

void append_shared(Program& program, const Statement& whole, int axis, int64_t shares) {
  const Sizes shape = program.buffers[whole.output.buffer].layout.shape;
  const DType dtype = whole.dtype();
  const auto rank = static_cast<int>(whole.extents.size());
  const Size length = whole.extents[axis] / shares;
  const auto copies = static_cast<int>(program.buffers.size());
  program.buffers.push_back(copies_of(program.buffers[whole.output.buffer].layout, shares));
  const Sizes all = program.buffers[copies].layout.shape;
  const auto append = [&](Statement statement, const Sizes& extents) {
    LoopSpace(extents).apply_to(statement);
    pad_starts(statement, program.buffers);
    program.steps.emplace_back(std::move(statement));
  };
  append({.factors = {identity_of(whole.fold, dtype)}, .output = identity_access(copies, all)},
         all);

  Access loops = identity_access(0, whole.extents);
  loops.motions.insert(loops.motions.begin() + axis, {rank, axis, length});
  Sizes extents = whole.extents;
  extents[axis] = length;
  extents.push_back(shares);
  Statement shared = restated(whole, loops);
  shared.output.buffer = copies;
  shared.output.motions.push_back({rank, static_cast<int>(shape.size())});
  append(std::move(shared), extents);

  const Access destination = identity_access(whole.output.buffer, shape);
  append({.factors = {load_of(identity_access(copies, all), dtype)},
          .fold = whole.fold,
          .epilogue = gathering_into(destination, whole.fold, dtype),
          .output = destination},
         all);

  extents = whole.extents;
  extents[axis] -= shares * length;
  if (extents[axis] == Size(0)) return;
  loops = identity_access(0, extents);
  add_to_start(loops, axis, shares * length);
  append(restated(whole, loops), extents);
}

}  // namespace

void share_scatters(Program& program) {
  for (Step& step : std::exchange(program.steps, {})) {
    const auto* statement = std::get_if<Statement>(&step);
    const int axis = statement != nullptr ? axis_to_share(*statement) : -1;
    const int64_t shares =
        axis < 0 ? 1
                 : shares_for(*statement, axis, program.buffers[statement->output.buffer].layout);
    if (shares > 1) {
      append_shared(program, *statement, axis, shares);
    } else {
      program.steps.push_back(std::move(step));
    }
  }
}

}  // namespace einjit::jit
