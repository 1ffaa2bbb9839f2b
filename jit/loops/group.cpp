#include "jit/loops/group.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "jit/ir/indexing.h"

namespace einjit::jit {

Group::Group(const Program& program, const BufferUses& uses, std::vector<int> members)
    : program_(&program), uses_(&uses), members_(std::move(members)) {
  for (int member = 0; member < size(); ++member) {
    const Statement& next = statement(member);
    first_axes_.push_back(static_cast<int>(extents_.size()));
    extents_.insert(extents_.end(), next.extents.begin(), next.extents.end());
    const int buffer = next.output.buffer;
    written_[buffer].uses.reserve(uses.writers[buffer].size() + uses.readers[buffer].size());
  }
  for (int member = 0; member < size(); ++member) {
    const Statement& next = statement(member);
    for_each_read(next, [&](const Access& read) {
      const auto source = written_.find(read.buffer);
      if (source != written_.end()) source->second.uses.push_back({member, &read});
    });
    written_[next.output.buffer].uses.push_back({member, &next.output, true});
  }
  axes_.resize(extents_.size());
  std::iota(axes_.begin(), axes_.end(), 0);
  must_stay_whole_.resize(extents_.size());
  for (int member = 0; member < size(); ++member) {
    const Access& output = statement(member).output;
    for (const int axis : output.lookups.empty() ? std::vector<int>() : axes_of(output))
      must_stay_whole_[first_axes_[member] + axis] = !strides_along(output, axis);
    if (const std::optional<Line>& line = statement(member).line) {
      for (const Access* positions : {&line->elements, &line->results}) {
        for (const int axis : axes_of(*positions))
          must_stay_whole_[first_axes_[member] + axis] = true;
      }
    }
  }
  for (auto& [number, buffer] : written_) {
    buffer.is_own = program.buffers[number].role == Buffer::Role::kTemporary &&
                    std::ranges::includes(members_, uses.writers[number]) &&
                    std::ranges::includes(members_, uses.readers[number]);
    link(buffer, program.buffers[number].layout.shape);
  }
  for (int axis = 0; axis < std::ssize(axes_); ++axis) {
    axes_[axis] = find(axis);
    if (must_stay_whole_[axis]) must_stay_whole_[axes_[axis]] = true;
  }
  for (auto& [number, buffer] : written_) {
    for (int& axis : buffer.dim_axes) axis = axis < 0 ? -1 : find(axis);
  }
}

int Group::find(int axis) {
  while (axes_[axis] != axis) axis = axes_[axis] = axes_[axes_[axis]];
  return axis;
}

// A dimension that some use indexes in another way must be written whole in each slice. The
// group's own temporaries do not move with the slices, so there it must be read whole too.
void Group::link(Written& buffer, const Sizes& shape) {
  std::vector<int> axes;
  axes.reserve(buffer.uses.size());
  buffer.dim_axes.reserve(shape.size());
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    axes.clear();
    for (const Use& use : buffer.uses) {
      const int axis = axis_through(*use.access, dim, statement(use.member).extents, shape);
      if (axis >= 0) axes.push_back(first_axes_[use.member] + axis);
    }
    if (axes.size() == buffer.uses.size()) {
      for (const int axis : axes) axes_[find(axis)] = find(axes[0]);
      buffer.dim_axes.push_back(axes[0]);
      continue;
    }
    buffer.dim_axes.push_back(-1);
    if (buffer.uses.size() == 1 && !buffer.is_own) continue;
    for (const Use& use : buffer.uses) {
      for (const Motion& motion : use.access->motions) {
        if ((use.writes || buffer.is_own) && motion.dim == dim) {
          must_stay_whole_[first_axes_[use.member] + motion.axis] = true;
        }
      }
    }
  }
}

int Group::own_axis(int member, int axis) const {
  for (int own = 0; own < std::ssize(statement(member).extents); ++own) {
    if (axis_of(member, own) == axis) return own;
  }
  return -1;
}

bool Group::is_terminal(int member) const {
  return written_.at(statement(member).output.buffer).uses.size() == 1;
}

// A partial result is either accumulated, or passed on unchanged to statements that are linear in
// it, which defers its sum to them.
bool Group::may_be_partial(int member) const {
  const Statement& writer = statement(member);
  if (is_terminal(member)) {
    // The epilogue runs after the last slice, when the group's own temporaries are gone.
    return !writer.epilogue || std::ranges::none_of(writer.epilogue->inputs, [&](const Access& in) {
      return owns(in.buffer);
    });
  }
  const Written& buffer = written_.at(writer.output.buffer);
  const bool is_plain_sum = writer.fold == Fold::kSum && !writer.epilogue &&
                            program_->buffers[writer.output.buffer].layout.dtype == writer.dtype();
  return is_plain_sum && buffer.is_own &&
         std::all_of(buffer.uses.begin() + 1, buffer.uses.end(), [&](const Use& use) {
           return use.member > member && !use.writes && is_linear_in(use.member, *use.access);
         });
}

// The next slice must find what this one did: a buffer that outlives them is not read first.
bool Group::may_be_repeated(int member) const {
  const Written& buffer = written_.at(statement(member).output.buffer);
  if (statement(member).accumulates) return buffer.is_own;
  return buffer.is_own || std::ranges::none_of(buffer.uses, [&](const Use& use) {
           return !use.writes && use.member <= member;
         });
}

bool Group::is_linear_in(int member, const Access& read) const {
  const Statement& reader = statement(member);
  return reader.fold == Fold::kSum && !reader.line &&
         reader.dtype() == program_->buffers[read.buffer].layout.dtype &&
         std::ranges::any_of(reader.factors, [&](const Formula& factor) {
           return factor.expr.is_load() && factor.inputs.data() == &read;
         });
}

std::vector<Effect> Group::effects(int axis) const {
  if (must_stay_whole_[axis]) return {};
  std::vector<Effect> result(size(), Effect::kRepeated);
  for (int member = 0; member < size(); ++member) {
    const Statement& next = statement(member);
    // A statement may meet the axis only once: as its own, or through one partial factor.
    int meetings = result[member] == Effect::kPartial ? 1 : 0;
    for (int own = 0; own < std::ssize(next.extents); ++own) {
      if (axis_of(member, own) != axis) continue;
      if (++meetings > 1) return {};
      result[member] = moves(next.output, own) ? Effect::kDivided : Effect::kPartial;
    }
    if (result[member] == Effect::kRepeated && !may_be_repeated(member)) return {};
    if (result[member] != Effect::kPartial) continue;
    if (!may_be_partial(member)) return {};
    for (const Use& use : written_.at(next.output.buffer).uses) {
      if (use.writes) continue;
      if (std::exchange(result[use.member], Effect::kPartial) == Effect::kPartial) return {};
    }
  }
  return result;
}

}  // namespace einjit::jit
