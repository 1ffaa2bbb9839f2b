// Each struct is taken apart whole, so that a new member cannot be forgotten here.

#include "jit/ir/likeness.h"

#include <algorithm>

namespace einjit::jit {

Likeness::Likeness(const std::vector<Buffer>& buffers) : all_(&buffers) {
  met_.reserve(8);
  bytes_.reserve(256);
}

Likeness& Likeness::add_buffer(int buffer) {
  const size_t place = std::ranges::find(met_, buffer) - met_.begin();
  add(place);
  if (place < met_.size()) return *this;
  met_.push_back(buffer);
  const auto& [role, index, layout, constant, elements, is_index, is_updated, origin, traits] =
      (*all_)[buffer];
  const auto& [dtype, shape, strides, swapped, aligned] = layout;
  const auto& [locality, is_recent, on_lines, bypasses_cache, reorderable, fetches_next_slice,
               period, next_slice] = traits;
  add_motions(origin.motions);
  return add(role, is_index, is_updated, dtype, shape, strides, swapped, aligned, locality,
             is_recent, on_lines, bypasses_cache, reorderable, fetches_next_slice, period,
             next_slice);
}

void Likeness::add_motions(const std::vector<Motion>& motions) {
  add(motions.size());
  for (const auto& [axis, dim, step] : motions) add(axis, dim, step);
}

void Likeness::add_access(const Access& access) {
  const auto& [buffer, motions, start, lookups] = access;
  add_buffer(buffer).add_motions(motions);
  add(start, lookups.size());
  for (const auto& [table, dim, step, extent] : lookups) add(dim, step, extent).add_access(table);
}

void Likeness::add_formula(const Formula& formula) {
  add(formula.expr.nodes.size(), formula.inputs.size());
  for (const auto& [kind, dtype, mode, args, bits] : formula.expr.nodes) {
    add(kind, dtype, mode, bits[0], bits[1]);
    for (const int argument : args) add(argument + 1);
  }
  for (const Access& input : formula.inputs) add_access(input);
}

void Likeness::add_schedule(const Schedule& schedule) {
  const auto& [vector_axis, packed, staged, widened, onednn, in_words, spills, brief, looks_ahead,
               kernel_order, tile_order, inner_tile_loops, tile, threads, parts, splits, cycles] =
      schedule;
  add(vector_axis + 1, packed, staged, widened, onednn, in_words, spills, brief, looks_ahead,
      kernel_order, tile_order, inner_tile_loops, tile, threads, parts, splits, cycles);
}

Likeness& Likeness::add_statement(const Statement& statement) {
  const auto& [extents, factors, fold, epilogue, output, accumulates, line, written_path, schedule,
               origin] = statement;
  add(extents, fold, accumulates, written_path, factors.size(), epilogue.has_value(),
      line.has_value(), schedule.has_value());
  for (const Formula& factor : factors) add_formula(factor);
  if (epilogue) add_formula(*epilogue);
  add_access(output);
  if (line) {
    const auto& [routine, reverse, elements, results] = *line;
    add(routine, reverse).add_access(elements);
    add_access(results);
  }
  if (schedule) add_schedule(*schedule);
  return *this;
}

void Likeness::add_loop(const Loop& loop) {
  const auto& [axes, span, bodies, threads, cycles] = loop;
  add(axes.size(), span.has_value(), bodies.size(), threads, cycles);
  if (span) {
    const auto& [extent, statement_axis, lengths, from_start, from_end] = *span;
    add(extent, statement_axis, lengths, from_start.size(), from_end.size());
    for (const Access& table : from_start) add_access(table);
    for (const Access& table : from_end) add_access(table);
  }
  for (const auto& [extent, slice, statement_axis] : axes) add(extent, slice, statement_axis);
  for (const Program& body : bodies) {
    Likeness inner(body.buffers);
    for (const Step& step : body.steps) inner.add_step(step);
    add(inner.met_, inner.bytes_.size());
    bytes_ += inner.bytes_;
  }
  for (const Buffer& buffer : bodies.front().buffers) {
    if (buffer.role == Buffer::Role::kAlias) add_buffer(buffer.origin.buffer);
  }
}

Likeness& Likeness::add_step(const Step& step) {
  add(step.index());
  if (const auto* statement = std::get_if<Statement>(&step)) {
    add_statement(*statement);
  } else if (const auto* loop = std::get_if<Loop>(&step)) {
    add_loop(*loop);
  } else if (const auto* call = std::get_if<Call>(&step)) {
    const auto& [op, inputs, output, threads, cycles, turn] = *call;
    add(reinterpret_cast<uintptr_t>(op.get()), threads, cycles, inputs.size());
    for (const Access& input : inputs) add_access(input);
    add_access(output);
  } else {
    const auto& [extents, indices, table, axis, extent, wraps, may_fail, threads, cycles] =
        std::get<Check>(step);
    add(extents, axis, extent, wraps, may_fail, threads, cycles).add_access(indices);
    add_access(table);
  }
  return *this;
}

Program excerpt_of(const Program& program, const Step& step, const std::vector<int>& buffers) {
  Program excerpt = {.steps = {step}};
  excerpt.buffers.reserve(buffers.size());
  for (const int buffer : buffers) excerpt.buffers.push_back(program.buffers[buffer]);
  for_each_use(excerpt.steps.front(), [&](Access& access, bool) {
    access.buffer = static_cast<int>(std::ranges::find(buffers, access.buffer) - buffers.begin());
  });
  return excerpt;
}

}  // namespace einjit::jit
