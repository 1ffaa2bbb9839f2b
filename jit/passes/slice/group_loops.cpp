#include "jit/passes/slice/group_loops.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "jit/passes/raise/indexing.h"

namespace einjit::jit::slicing {
namespace {

// The axis that alone runs along the whole of a dimension, or -1.
int plain_axis(const Access& access, int dim, const Dims& extents, const Dims& shape) {
  if (std::ranges::count(access.terms, dim, &IndexTerm::dim) != 1) return -1;
  const IndexTerm& term = *std::ranges::find(access.terms, dim, &IndexTerm::dim);
  return term.step == 1 && extents[term.axis] == shape[dim] ? term.axis : -1;
}

}  // namespace

GroupLoops::GroupLoops(const Program& program, Group group, const std::vector<Lifetime>& lives)
    : program_(&program), group_(std::move(group)) {
  for (int member = 0; member < size(); ++member) {
    const Statement& next = statement(member);
    first_axes_.push_back(static_cast<int>(extents_.size()));
    extents_.insert(extents_.end(), next.extents.begin(), next.extents.end());
    written_.try_emplace(next.output.buffer);
  }
  for (int member = 0; member < size(); ++member) {
    const Statement& next = statement(member);
    for_each_read(next, [&](const Access& read) {
      if (written_.contains(read.buffer)) written_[read.buffer].uses.push_back({member, &read});
    });
    written_[next.output.buffer].uses.push_back({member, &next.output, true});
  }
  loops_.resize(extents_.size());
  std::iota(loops_.begin(), loops_.end(), 0);
  must_stay_whole_.resize(extents_.size());
  for (auto& [number, buffer] : written_) {
    buffer.is_own = program.buffers[number].role == Buffer::Role::kTemporary &&
                    lives[number].first == lives[number].last;
    link(buffer, program.buffers[number].layout.shape);
  }
  for (int axis = 0; axis < std::ssize(loops_); ++axis) {
    loops_[axis] = find(axis);
    if (must_stay_whole_[axis]) must_stay_whole_[loops_[axis]] = true;
  }
  for (auto& [number, buffer] : written_) {
    for (int& loop : buffer.dim_loops) loop = loop < 0 ? -1 : find(loop);
  }
}

int GroupLoops::find(int axis) {
  while (loops_[axis] != axis) axis = loops_[axis] = loops_[loops_[axis]];
  return axis;
}

// A dimension that some use indexes in another way must be written whole in each slice.
void GroupLoops::link(Written& buffer, const Dims& shape) {
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    std::vector<int> axes;
    for (const Use& use : buffer.uses) {
      const int axis = plain_axis(*use.access, dim, statement(use.member).extents, shape);
      if (axis >= 0) axes.push_back(first_axes_[use.member] + axis);
    }
    if (axes.size() == buffer.uses.size()) {
      for (const int axis : axes) loops_[find(axis)] = find(axes[0]);
      buffer.dim_loops.push_back(axes[0]);
      continue;
    }
    buffer.dim_loops.push_back(-1);
    if (buffer.uses.size() == 1 && !buffer.is_own) continue;
    for (const Use& use : buffer.uses) {
      for (const IndexTerm& term : use.access->terms) {
        if (use.writes && term.dim == dim) {
          must_stay_whole_[first_axes_[use.member] + term.axis] = true;
        }
      }
    }
  }
}

int GroupLoops::axis_in(int member, int loop) const {
  for (int axis = 0; axis < std::ssize(statement(member).extents); ++axis) {
    if (loop_of(member, axis) == loop) return axis;
  }
  return -1;
}

bool GroupLoops::is_terminal(int member) const {
  return written_.at(statement(member).output.buffer).uses.size() == 1;
}

// A partial result is either accumulated, or passed on unchanged to statements that are linear in
// it, which defers its sum to them.
bool GroupLoops::may_be_partial(int member) const {
  const Statement& writer = statement(member);
  if (is_terminal(member)) {
    // The epilogue runs after the last slice, when the group's own temporaries are gone.
    return !writer.epilogue || std::ranges::none_of(writer.epilogue->inputs, [&](const Access& in) {
      return written_.contains(in.buffer) && written_.at(in.buffer).is_own;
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

bool GroupLoops::is_linear_in(int member, const Access& read) const {
  const Statement& reader = statement(member);
  return reader.fold == Fold::kSum &&
         reader.dtype() == program_->buffers[read.buffer].layout.dtype &&
         std::ranges::any_of(reader.factors, [&](const Formula& factor) {
           return factor.expr.is_load() && factor.inputs.data() == &read;
         });
}

std::vector<Effect> GroupLoops::effects(int loop) const {
  if (must_stay_whole_[loop]) return {};
  std::vector<Effect> result(size(), Effect::kRepeated);
  for (int member = 0; member < size(); ++member) {
    const Statement& next = statement(member);
    // A statement may meet the loop only once: as an axis, or through one partial factor.
    int meetings = result[member] == Effect::kPartial ? 1 : 0;
    for (int axis = 0; axis < std::ssize(next.extents); ++axis) {
      if (loop_of(member, axis) != loop) continue;
      if (++meetings > 1) return {};
      const bool is_kept = std::ranges::count(next.output.terms, axis, &IndexTerm::axis) > 0;
      result[member] = is_kept ? Effect::kDivided : Effect::kPartial;
    }
    if (result[member] != Effect::kPartial) continue;
    if (!may_be_partial(member)) return {};
    for (const Use& use : written_.at(next.output.buffer).uses) {
      if (use.writes) continue;
      if (std::exchange(result[use.member], Effect::kPartial) == Effect::kPartial) return {};
    }
  }
  return result;
}

}  // namespace einjit::jit::slicing
