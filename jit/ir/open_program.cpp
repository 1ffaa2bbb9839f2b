#include "jit/ir/open_program.h"

#include <utility>

namespace einjit::jit {
namespace {

template <class List, class Visitor>
void visit_all(List& sizes, Visitor& visit) {
  for (auto& size : sizes) visit(size);
}

template <class AnyAccess, class Visitor>
void visit_access(AnyAccess& access, Visitor& visit) {
  for (auto& motion : access.motions) visit(motion.step);
  visit_all(access.start, visit);
  for (auto& lookup : access.lookups) {
    visit(lookup.step);
    visit(lookup.extent);
  }
}

// All but those in the bodies of its loops.
template <class AnyProgram, class Visitor>
void for_each_own_size(AnyProgram& program, Visitor visit) {
  for (auto& buffer : program.buffers) {
    visit_all(buffer.layout.shape, visit);
    visit_all(buffer.layout.strides, visit);
    visit_all(buffer.elements, visit);
    visit_access(buffer.origin, visit);
    visit(buffer.traits.period);
    visit(buffer.traits.next_slice);
  }
  for (auto& step : program.steps) {
    for_each_use(step, [&](auto& access, bool) { visit_access(access, visit); });
    if (auto* statement = std::get_if<Statement>(&step)) visit_all(statement->extents, visit);
    if (auto* check = std::get_if<Check>(&step)) {
      visit_all(check->extents, visit);
      visit(check->extent);
    }
    if (auto* loop = std::get_if<Loop>(&step)) {
      for (auto& axis : loop->axes) {
        visit(axis.extent);
        visit(axis.slice);
      }
      if (loop->span) visit(loop->span->extent);
    }
  }
}

}  // namespace

bool has_open_sizes(const Program& program) {
  bool found = false;
  for_each_own_size(program, [&](Size size) { found |= size.is_open(); });
  for (const Step& step : program.steps) {
    if (const auto* loop = std::get_if<Loop>(&step))
      found = found || has_open_sizes(loop->bodies.front());
  }
  return found;
}

Program with_sizes(Program program, SizeValues values) {
  for_each_own_size(program, [&](Size& size) { size = values(size); });
  for (Step& step : program.steps) {
    auto* loop = std::get_if<Loop>(&step);
    if (loop == nullptr) continue;
    for (size_t axis = 0; axis < loop->axes.size(); ++axis)
      values.set_part(slice_part(axis), loop->axes[axis].slice);
    if (loop->span) values.set_part(slice_part(loop->axes.size()), loop->span->extent);
    for (Program& body : loop->bodies) body = with_sizes(std::move(body), values);
  }
  return program;
}

}  // namespace einjit::jit
