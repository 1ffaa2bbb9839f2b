#include <algorithm>
#include <utility>
#include <vector>

#include "jit/ir/buffer_uses.h"
#include "jit/passes/passes.h"

namespace einjit::jit {
namespace {

// The partial results must be small beside the temporary that they spare.
constexpr double kLeastShrink = 32;

// The longest folded axis that the access runs through whole, if the kept ones are too few.
int axis_to_keep(const Program& program, const Statement& statement, const Access& access,
                 double limit) {
  const Buffer& buffer = program.buffers[access.buffer];
  const double bytes = bytes_touched(statement, access, buffer);
  const double result_bytes = bytes_touched(statement, statement.output, buffer);
  double slices = 1;
  int best = -1;
  for (int axis = 0; axis < std::ssize(statement.extents); ++axis) {
    const int64_t extent = statement.extents[axis];
    if (whole_dimension(access, buffer, axis, extent) < 0) continue;
    if (moves(statement.output, axis)) {
      slices *= static_cast<double>(extent);
    } else if (result_bytes * static_cast<double>(extent) * kLeastShrink <= bytes &&
               (best < 0 || extent > statement.extents[best])) {
      best = axis;
    }
  }
  return bytes / slices > limit ? best : -1;
}

// Leaves the partial folds in `statement`, and gives the statement that finishes them.
Statement split(Program& program, Statement& statement, int kept_axis) {
  Statement total{.fold = statement.fold,
                  .epilogue = std::exchange(statement.epilogue, std::nullopt),
                  .output = statement.output};
  Access partials{.buffer = static_cast<int>(program.buffers.size())};
  Access read = partials;
  std::vector<int> renumbered(statement.extents.size(), -1);
  for (int axis = 0; axis < std::ssize(statement.extents); ++axis) {
    if (axis != kept_axis && !moves(statement.output, axis)) continue;
    const int dim = static_cast<int>(total.extents.size());
    renumbered[axis] = dim;
    total.extents.push_back(statement.extents[axis]);
    partials.terms.push_back({axis, dim});
    read.terms.push_back({dim, dim});
  }
  const auto renumber = [&](Access& access) {
    for (IndexTerm& term : access.terms) term.axis = renumbered[term.axis];
  };
  for_each_read(total, renumber);
  renumber(total.output);
  total.factors.push_back({.inputs = {std::move(read)}});
  total.factors[0].expr.load(0, statement.dtype());
  program.buffers.push_back({.layout = {.dtype = statement.dtype(), .shape = total.extents}});
  statement.output = std::move(partials);
  return total;
}

}  // namespace

void split_long_folds(Program& program, int64_t bytes) {
  if (program.statements.size() < 2) return;
  const BufferUses uses(program);
  std::vector<Statement> statements;
  for (Statement& statement : program.statements) {
    int axis = -1;
    for (const Formula& factor : statement.factors) {
      for (const Access& access : factor.inputs) {
        const bool is_own = program.buffers[access.buffer].role == Buffer::Role::kTemporary &&
                            uses.readers[access.buffer].size() == 1 &&
                            uses.writers[access.buffer].size() == 1;
        if (is_own && axis < 0)
          axis = axis_to_keep(program, statement, access, static_cast<double>(bytes));
      }
    }
    statements.push_back(std::move(statement));
    if (axis >= 0) statements.push_back(split(program, statements.back(), axis));
  }
  program.statements = std::move(statements);
}

}  // namespace einjit::jit
