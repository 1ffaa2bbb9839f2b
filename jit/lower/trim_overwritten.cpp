#include <algorithm>
#include <optional>
#include <utility>

#include "jit/ir/buffer_uses.h"
#include "jit/ir/indexing.h"
#include "jit/lower/boxes.h"
#include "jit/lower/phases.h"

namespace einjit::jit {
namespace {

// The part of a statement that writes all of its buffer, which writes only that box.
Statement writing_only(const Statement& whole, const Box& box) {
  Box part = {whole.extents, whole.extents};
  for (const auto& [axis, dim, step] : whole.output.motions) {
    part.start[axis] = box.start[dim];
    part.extents[axis] = box.extents[dim];
  }
  return restricted(whole, part);
}

// The parts of the shape outside the box. Nothing if a margin's width is open.
std::optional<std::vector<Box>> frame_around(const Box& box, const Sizes& shape) {
  std::vector<Box> frame;
  Box rest = {Sizes(shape.size(), 0), shape};
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const Size end = box.start[dim] + box.extents[dim];
    for (const auto& [start, width] :
         {std::pair(Size(0), box.start[dim]), std::pair(end, shape[dim] - end)}) {
      if (width.is_open()) return std::nullopt;
      if (width == Size(0)) continue;
      frame.push_back(rest);
      frame.back().start[dim] = start;
      frame.back().extents[dim] = width;
    }
    rest.start[dim] = box.start[dim];
    rest.extents[dim] = box.extents[dim];
  }
  return frame;
}

std::optional<std::vector<Box>> surviving_frame(const Program& program, const BufferUses& uses,
                                                int step) {
  if (!program.is_statement(step) || !only_moves(program.statement(step))) return std::nullopt;
  const int buffer = program.statement(step).output.buffer;
  const Sizes& shape = program.buffers[buffer].layout.shape;
  const auto next = std::ranges::upper_bound(uses.writers[buffer], step);
  const auto read = std::ranges::upper_bound(uses.readers[buffer], step);
  if (volume(shape) < kLeastBoxElements || next == uses.writers[buffer].end() ||
      !program.is_statement(*next) || (read != uses.readers[buffer].end() && *read <= *next))
    return std::nullopt;
  const std::optional<Box> first = written_box(program, program.statement(step));
  const std::optional<Box> second = written_box(program, program.statement(*next));
  if (!first || first->extents != shape || !second ||
      volume(second->extents) < kLeastBoxShare * volume(shape))
    return std::nullopt;
  return frame_around(*second, shape);
}

}  // namespace

void trim_overwritten(Program& program) {
  if (program.steps.size() < 2) return;
  const BufferUses uses(program);
  std::vector<Step> steps;
  for (int step = 0; step < std::ssize(program.steps); ++step) {
    if (const auto frame = surviving_frame(program, uses, step)) {
      for (const Box& part : *frame)
        steps.emplace_back(writing_only(program.statement(step), part));
    } else {
      steps.push_back(std::move(program.steps[step]));
    }
  }
  program.steps = std::move(steps);
}

}  // namespace einjit::jit
