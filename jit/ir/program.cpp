#include "jit/ir/program.h"

namespace einjit::jit {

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
