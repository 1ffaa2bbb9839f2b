#include <algorithm>

#include "jit/ir/buffer_uses.h"
#include "jit/ir/indexing.h"
#include "jit/lower/phases.h"

namespace einjit::jit {
namespace {

// Calls visit(extents, access) on each read of a buffer that only statements read.
template <class Visitor>
void for_each_read_of(Program& program, const BufferUses& uses, int buffer, Visitor visit) {
  for (const int step : uses.readers[buffer]) {
    Statement& reader = program.statement(step);
    for_each_read(reader, [&](Access& read) {
      if (read.buffer == buffer) visit(reader.extents, read);
    });
  }
}

void trim(Program& program, const BufferUses& uses, Statement& sort, Motion written) {
  const int buffer = sort.output.buffer;
  Size& extent = program.buffers[buffer].layout.shape[written.dim];
  Size first = extent - 2;  // An axis keeps at least two elements.
  Size last = 0;
  for_each_read_of(program, uses, buffer, [&](const Sizes& extents, const Access& read) {
    const auto [low, high] = reach(extents, read, written.dim);
    first = smaller(first, low);
    last = larger(last, high);
  });
  extent = sort.extents[written.axis] = larger(last - first + 1, 2);
  for_each_read_of(program, uses, buffer, [&](const Sizes& /*extents*/, Access& read) {
    add_to_start(read, written.dim, -first);
  });
  for_each_read(sort, [&](Access& read) {
    for (const Motion& motion : read.motions) {
      if (motion.axis == written.axis) add_to_start(read, motion.dim, motion.step * first);
    }
  });
}

}  // namespace

// The last first, since what a trimmed sort no longer reads may be another's.
void trim_sorts(Program& program) {
  std::vector<Statement*> sorts;
  for_each_statement(program, [&](Statement& statement) {
    if (statement.line && statement.line->sorts() && statement.line->results.motions.size() == 1)
      sorts.push_back(&statement);
  });
  if (sorts.empty()) return;
  const BufferUses uses(program);
  const auto is_statement = [&](int step) { return program.is_statement(step); };
  for (auto each = sorts.rbegin(); each != sorts.rend(); ++each) {
    Statement& sort = **each;
    const int number = sort.output.buffer;
    const Buffer& buffer = program.buffers[number];
    if (buffer.role != Buffer::Role::kTemporary || !buffer.layout.strides.empty() ||
        uses.writers[number].size() != 1 ||
        !std::ranges::all_of(uses.readers[number], is_statement))
      continue;
    const int axis = sort.line->results.motions[0].axis;
    for (const Motion& motion : sort.output.motions) {
      if (motion.axis == axis &&
          axis_through(sort.output, motion.dim, sort.extents, buffer.layout.shape) == axis)
        trim(program, uses, sort, motion);
    }
  }
}

}  // namespace einjit::jit
