#include "jit/schedule/slices.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

namespace einjit::jit {
namespace {

double slice_count(const SliceDraft& slices) {
  double count = 1;
  for (size_t i = 0; i < slices.extents.size(); ++i)
    count *= static_cast<double>(ceil_div(slices.extents[i], slices.steps[i]));
  return count;
}

Planning body_planning(const SliceDraft& slices, Planning planning) {
  planning.resources.repeats *= slice_count(slices) / slices.threads;
  if (slices.threads > 1) planning.resources.threads = 1;
  planning.fuse = false;
  return planning;
}

// Builds the program of one slice. Each access to a buffer that outlives the slice becomes a
// window of its own, since two accesses to one buffer may move differently from slice to slice.
class BodyBuilder {
 public:
  BodyBuilder(const Scope& scope, const BufferUses& uses, const SliceGroup& group,
              SliceDraft& slices)
      : scope_(scope), uses_(uses), group_(group), slices_(slices) {}

  Scope build() {
    for (member_ = 0; member_ < group_.statements.size(); ++member_) {
      Statement statement = scope_.program.statements[group_.statements[member_]];
      for (const Slicing::Axis& axis : group_.axes) {
        if (axis.statement_axis[member_] >= 0)
          statement.extents[axis.statement_axis[member_]] = axis.step;
      }
      for_each_read(statement, [&](Access& access) { redirect(statement, access); });
      redirect(statement, statement.output);
      body_.program.statements.push_back(std::move(statement));
    }
    // What a slice touches again is in cache only if the whole slice is.
    for (const auto& [buffer, bytes] : touched_again_) {
      body_.traits[buffer].locality = locality_of(std::max(bytes, own_bytes_ / 2));
    }
    for (const BufferTraits& traits : body_.traits) body_.reorderable.push_back(!traits.is_window);
    return std::move(body_);
  }

 private:
  int add_buffer(Buffer buffer, BufferTraits traits, SliceDraft::Window window) {
    body_.program.buffers.push_back(std::move(buffer));
    body_.traits.push_back(traits);
    slices_.windows.push_back(std::move(window));
    return static_cast<int>(body_.traits.size()) - 1;
  }

  void redirect(const Statement& statement, Access& access) {
    const bool is_own = is_private_to(group_.statements, scope_.program, uses_, access.buffer);
    access.buffer = is_own ? own_temporary(access) : window_for(statement, access);
  }

  int own_temporary(const Access& access) {
    const auto [entry, is_new] = own_.try_emplace(access.buffer, 0);
    if (!is_new) return entry->second;
    Buffer buffer = scope_.program.buffers[access.buffer];
    for (const Slicing::Axis& axis : group_.axes) {
      for (const IndexTerm& term : access.terms) {
        if (term.axis == axis.statement_axis[member_]) buffer.layout.shape[term.dim] = axis.step;
      }
    }
    std::vector<int> order(buffer.layout.shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{},
                             [&](int dim) { return buffer.layout.strides[dim]; });
    buffer.layout.strides =
        dense_strides(buffer.layout.shape, item_size(buffer.layout.dtype), order);
    const auto bytes = static_cast<double>(element_count(buffer.layout.shape)) *
                       static_cast<double>(item_size(buffer.layout.dtype));
    own_bytes_ += bytes;
    entry->second = add_buffer(std::move(buffer), {.aligned = true}, {});
    touched_again_.emplace_back(entry->second, bytes);
    return entry->second;
  }

  int window_for(const Statement& statement, const Access& access) {
    const Buffer& buffer = scope_.program.buffers[access.buffer];
    SliceDraft::Window window{.buffer = access.buffer};
    BufferTraits traits = scope_.traits[access.buffer];
    for (const Slicing::Axis& axis : group_.axes) {
      window.steps.push_back(axis.step *
                             stride_along(access, buffer, axis.statement_axis[member_]));
      traits.aligned = traits.aligned && window.steps.back() % kLineBytes == 0;
    }

    const bool is_written =
        std::ranges::find_first_of(uses_.writers[access.buffer], group_.statements) !=
        uses_.writers[access.buffer].end();
    traits.is_window = true;
    traits.bypasses_cache = traits.bypasses_cache && uses_.readers[access.buffer].empty();
    for (auto axis = std::ssize(group_.axes) - 1;
         axis >= 0 && window.steps[axis] == 0 && !is_written; --axis) {
      traits.period *= ceil_div(group_.axes[axis].extent, group_.axes[axis].step);
    }
    if (traits.locality == Locality::kFar) traits.next_slice = window.steps.back();
    const auto seen = std::ranges::count_if(slices_.windows, [&](const SliceDraft::Window& other) {
      return other.buffer == window.buffer && other.steps == window.steps;
    });
    traits.fetches_next_slice = seen == 1 && !is_written;
    const bool again = seen > 0 || window.steps.back() == 0;
    const int index = add_buffer(buffer, traits, std::move(window));
    if (again) touched_again_.emplace_back(index, bytes_touched(statement, access, buffer));
    return index;
  }

  const Scope& scope_;
  const BufferUses& uses_;
  const SliceGroup& group_;
  SliceDraft& slices_;
  Scope body_;
  size_t member_ = 0;
  std::map<int, int> own_;
  std::vector<std::pair<int, double>> touched_again_;
  double own_bytes_ = 0;
};

}  // namespace

bool is_private_to(const std::vector<int>& statements, const Program& program,
                   const BufferUses& uses, int buffer) {
  return program.buffers[buffer].role == Buffer::Role::kTemporary &&
         std::ranges::includes(statements, uses.writers[buffer]) &&
         std::ranges::includes(statements, uses.readers[buffer]);
}

StepDraft draft_slices(const Scope& scope, const BufferUses& uses, const SliceGroup& group,
                       const Planning& planning) {
  StepDraft step{.statements = group.statements, .slices = std::make_unique<SliceDraft>()};
  SliceDraft& slices = *step.slices;
  slices.threads = group.threads;
  for (const Slicing::Axis& axis : group.axes) {
    slices.extents.push_back(axis.extent);
    slices.steps.push_back(axis.step);
    slices.statement_axes.push_back(axis.statement_axis);
  }
  Scope body = BodyBuilder(scope, uses, group, slices).build();
  slices.bodies.push_back(draft_scope(std::move(body), body_planning(slices, planning)));

  double whole_slices = 1;
  for (const Slicing::Axis& axis : group.axes)
    whole_slices *= static_cast<double>(axis.extent) / static_cast<double>(axis.step);
  const double rounds = slice_count(slices) < 8 * slices.threads
                            ? std::ceil(slice_count(slices) / slices.threads)
                            : whole_slices / slices.threads;
  step.cycles = (rounds * (slices.bodies.front().cycles + (2 * kCallCycles))) +
                (slices.threads > 1 ? kForkCycles : 0);
  return step;
}

void add_remainders(StepDraft& step, const Planning& planning) {
  SliceDraft& slices = *step.slices;
  Planning rarely = body_planning(slices, planning);
  rarely.choices = nullptr;
  rarely.optimise = false;
  rarely.care /= 4;
  for (size_t axis = 0; axis < slices.extents.size(); ++axis) {
    const int64_t remainder = slices.extents[axis] % slices.steps[axis];
    for (size_t i = 0, count = slices.bodies.size(); i < count && remainder != 0; ++i) {
      Scope body = slices.bodies[i].scope;
      for (size_t member = 0; member < body.program.statements.size(); ++member) {
        const int own_axis = slices.statement_axes[axis][member];
        if (own_axis >= 0) body.program.statements[member].extents[own_axis] = remainder;
      }
      slices.bodies.push_back(draft_scope(std::move(body), rarely));
    }
  }
}

}  // namespace einjit::jit
