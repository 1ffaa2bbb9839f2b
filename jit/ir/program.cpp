#include "jit/ir/program.h"

namespace einjit::jit {

// Clang 16 crashes on a default one, which recurs through Lookup's.
bool Access::operator==(const Access& other) const {
  const auto& [own_buffer, own_motions, own_start, own_lookups] = *this;
  return own_buffer == other.buffer && own_motions == other.motions && own_start == other.start &&
         own_lookups == other.lookups;
}

double Loop::slices() const {
  double count = 1;
  for (const Axis& axis : axes) count *= static_cast<double>(axis.slices());
  return count;
}

Statement unsliced(const Loop& loop, size_t statement) {
  Statement whole = loop.bodies.front().statement(statement);
  for (const Loop::Axis& axis : loop.axes) {
    const int own = axis.statement_axis[statement];
    if (own >= 0) whole.extents[own] = axis.extent;
  }
  if (loop.span && loop.span->statement_axis[statement] >= 0)
    whole.extents[loop.span->statement_axis[statement]] = loop.span->extent;
  return whole;
}

}  // namespace einjit::jit
