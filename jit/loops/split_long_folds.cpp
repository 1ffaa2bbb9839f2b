#include <algorithm>
#include <utility>
#include <vector>

#include "jit/ir/buffer_uses.h"
#include "jit/ir/indexing.h"
#include "jit/ir/pieces.h"
#include "jit/loops/slicer.h"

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
  for (const int axis : axes_of(access)) {
    if (!strides_along(access, axis)) continue;
    const int64_t extent = statement.extents[axis].estimate();
    const int dim = std::ranges::find(access.motions, axis, &Motion::axis)->dim;
    if (axis_through(access, dim, statement.extents, buffer.layout.shape) != axis) continue;
    if (moves(statement.output, axis)) {
      slices *= static_cast<double>(extent);
    } else if (result_bytes * static_cast<double>(extent) * kLeastShrink <= bytes &&
               (best < 0 || extent > statement.extents[best].estimate())) {
      best = axis;
    }
  }
  // Of windows, only the channels are kept whole, and they may well be innermost.
  if (overlaps_itself(statement.extents, access)) slices = 1;
  return bytes / slices > limit ? best : -1;
}

// Leaves the partial folds in `statement`, and gives the statement that finishes them.
Statement split(Program& program, Statement& statement, int kept_axis) {
  Statement total{.fold = statement.fold,
                  .epilogue = std::exchange(statement.epilogue, std::nullopt),
                  .output = statement.output,
                  .origin = statement.origin};
  std::vector<int> axes = axes_of(statement.output);
  axes.insert(std::ranges::lower_bound(axes, kept_axis), kept_axis);
  Access partials = access_along(static_cast<int>(program.buffers.size()), axes);
  total.factors.push_back(load_of(partials, statement.dtype()));
  keep_axes(total, statement.extents, axes);
  program.buffers.push_back({.layout = {.dtype = statement.dtype(), .shape = total.extents}});
  statement.output = std::move(partials);
  return total;
}

int axis_to_keep(const Program& program, const std::vector<bool>& is_own,
                 const Statement& statement, double limit) {
  for (const Formula& factor : statement.factors) {
    for (const Access& access : factor.inputs) {
      const int axis = is_own[access.buffer] ? axis_to_keep(program, statement, access, limit) : -1;
      if (axis >= 0) return axis;
    }
  }
  return -1;
}

}  // namespace

void split_long_folds(Program& program, double bytes) {
  if (program.steps.size() < 2) return;
  const BufferUses uses(program);
  std::vector<bool> is_own(program.buffers.size());
  for (int buffer = 0; buffer < std::ssize(is_own); ++buffer) {
    is_own[buffer] = program.buffers[buffer].role == Buffer::Role::kTemporary &&
                     uses.readers[buffer].size() == 1 &&
                     (uses.writers[buffer].size() == 1 || is_in_pieces(program, uses, buffer));
  }
  for (Step& step : std::exchange(program.steps, {})) {
    auto* statement = std::get_if<Statement>(&program.steps.emplace_back(std::move(step)));
    const bool may_split = statement != nullptr && !statement->line;
    const int axis = may_split ? axis_to_keep(program, is_own, *statement, bytes) : -1;
    if (axis >= 0) program.steps.emplace_back(split(program, *statement, axis));
  }
}

}  // namespace einjit::jit
