#include "jit/lower/boxes.h"

#include <algorithm>

#include "jit/ir/indexing.h"

namespace einjit::jit {

std::optional<Box> box_reached(const Sizes& extents, const Access& access, size_t rank) {
  if (!access.lookups.empty()) return std::nullopt;
  Box box = {.extents = Sizes(rank, 1)};
  for (int dim = 0; dim < static_cast<int>(rank); ++dim) box.start.push_back(start_of(access, dim));
  for (const auto& [axis, dim, step] : access.motions) {
    if (step != Size(1) || !is_unit(box.extents[dim]) ||
        std::ranges::count(access.motions, axis, &Motion::axis) > 1)
      return std::nullopt;
    box.extents[dim] = extents[axis];
  }
  return box;
}

std::optional<Box> written_box(const Program& program, const Statement& statement) {
  if (statement.accumulates) return std::nullopt;
  return box_reached(statement.extents, statement.output,
                     program.buffers[statement.output.buffer].layout.shape.size());
}

bool only_moves(const Statement& statement) {
  return statement.factors.size() == 1 && statement.factors[0].expr.nodes.size() == 1 &&
         !statement.epilogue && !statement.line && !folds(statement);
}

Statement restricted(Statement statement, const Box& part) {
  for_each_access(statement, [&](Access& access) {
    for (const auto& [axis, dim, step] : access.motions)
      add_to_start(access, dim, step * part.start[axis]);
    std::erase_if(access.motions,
                  [&](const Motion& motion) { return is_unit(part.extents[motion.axis]); });
  });
  keep_axes(statement, part.extents, axes_of(statement.output));
  return statement;
}

}  // namespace einjit::jit
