#include <algorithm>
#include <map>
#include <utility>

#include "core/size_class.h"
#include "jit/ir/indexing.h"
#include "jit/loops/group.h"
#include "jit/schedule/planning.h"

namespace einjit::jit {
namespace {

// Each access to a buffer that outlives the slice gets an alias of its own, since two accesses to
// one buffer may move differently from slice to slice.
class BodyBuilder {
 public:
  BodyBuilder(const Group& group, const std::vector<Loop::Axis>& axes, const Target& target)
      : group_(group), buffers_(group.program().buffers), axes_(axes), target_(target) {}

  Program build(std::vector<Statement> statements) {
    for (const Statement& statement : statements) written_.push_back(statement.output.buffer);
    for (member_ = 0; member_ < statements.size(); ++member_) {
      Statement& statement = statements[member_];
      statement.schedule.reset();
      for (size_t axis = 0; axis < axes_.size(); ++axis) {
        const int own = axes_[axis].statement_axis[member_];
        if (own >= 0) statement.extents[own] = extent_in_body(axis);
      }
      for_each_access(statement, [&](Access& access) {
        access.buffer =
            group_.owns(access.buffer) ? own_temporary(access) : alias_for(statement, access);
      });
      body_.steps.emplace_back(std::move(statement));
    }
    // What a slice touches again is in cache only if the whole slice is.
    for (const auto& [buffer, bytes] : touched_again_)
      body_.buffers[buffer].traits.locality = locality_of(std::max(bytes, own_bytes_ / 2), target_);
    return std::move(body_);
  }

 private:
  Size extent_in_body(size_t axis) const {
    const auto& [extent, slice, statement_axis] = axes_[axis];
    if (!extent.is_open() || slice == extent) return slice;
    return SizeClass::part(extent, slice_part(axis), {1, slice.most()});
  }

  // How the loop's axes move the access.
  Access origin_of(const Access& access) const {
    Access origin = {.buffer = access.buffer};
    for (int axis = 0; axis < std::ssize(axes_); ++axis) {
      for (const Motion& motion : access.motions) {
        if (motion.axis == axes_[axis].statement_axis[member_])
          origin.motions.push_back({axis, motion.dim, motion.step});
      }
    }
    return origin;
  }

  int own_temporary(const Access& access) {
    const auto [entry, is_new] = own_.try_emplace(access.buffer, body_.buffers.size());
    if (!is_new) return entry->second;
    Buffer& buffer = body_.buffers.emplace_back(buffers_[access.buffer]);
    buffer.origin = origin_of(access);
    buffer.traits = {.aligned = true, .reorderable = true};
    OpenLayout& layout = buffer.layout;
    for (const Motion& motion : buffer.origin.motions)
      layout.shape[motion.dim] = extent_in_body(motion.axis);
    layout.strides = temporary_strides(layout, order_of_strides(layout));
    own_bytes_ += temporary_bytes(buffer);
    touched_again_.emplace_back(entry->second, temporary_bytes(buffer));
    return entry->second;
  }

  int alias_for(const Statement& statement, const Access& access) {
    const Buffer& whole = buffers_[access.buffer];
    Buffer alias = {.role = Buffer::Role::kAlias,
                    .layout = whole.layout,
                    .is_index = whole.is_index,
                    .origin = origin_of(access),
                    .traits = whole.traits};
    const Sizes strides = slice_strides(axes_, alias);
    const bool is_written = std::ranges::count(written_, access.buffer) > 0;
    const auto seen = std::ranges::count_if(body_.buffers, [&](const Buffer& other) {
      return other.origin.buffer == access.buffer && slice_strides(axes_, other) == strides;
    });

    BufferTraits& traits = alias.traits;
    traits.reorderable = false;
    for (const Size stride : strides) traits.aligned &= divides(kLineBytes, stride);
    traits.bypasses_cache = traits.bypasses_cache && group_.uses().readers[access.buffer].empty();
    for (auto axis = std::ssize(axes_) - 1; axis >= 0 && strides[axis] == Size(0) && !is_written;
         --axis)
      traits.period *= ceil_div(axes_[axis].extent, axes_[axis].slice);
    if (traits.locality == Locality::kFar) traits.next_slice = strides.back();
    traits.fetches_next_slice = seen == 1 && !is_written;

    const int index = static_cast<int>(body_.buffers.size());
    if ((seen > 0 || strides.back() == Size(0)) && !whole.is_index && access.lookups.empty())
      touched_again_.emplace_back(index, bytes_touched(statement, access, whole));
    body_.buffers.push_back(std::move(alias));
    return index;
  }

  const Group& group_;
  const std::vector<Buffer>& buffers_;
  const std::vector<Loop::Axis>& axes_;
  const Target& target_;
  Program body_;
  size_t member_ = 0;
  std::vector<int> written_;
  std::map<int, int> own_;
  std::vector<std::pair<int, double>> touched_again_;
  double own_bytes_ = 0;
};

// A few slices of an open axis shrink with it, so that the threads still have equal shares.
Size even_slice(Size extent, int64_t slice) {
  constexpr int64_t kManySlices = 32;
  const int64_t count = ceil_div(extent.most(), slice);
  if (!extent.is_open() || count > kManySlices) return slice;
  if (count == 1) return extent;
  int64_t unit = 1;
  for (const int64_t multiple : {2, 4, 16}) {
    if (slice % multiple == 0 && 16 * multiple * count <= extent.least()) unit = multiple;
  }
  return ceil_div(extent, count * unit) * unit;
}

}  // namespace

Loop make_loop(const Group& group, const std::vector<Cut>& cuts, std::vector<Statement> statements,
               const Target& target) {
  Loop loop;
  for (const Cut& cut : cuts) {
    const Size extent = group.extents()[cut.axis];
    Loop::Axis& axis = loop.axes.emplace_back(Loop::Axis{extent, even_slice(extent, cut.slice)});
    for (int member = 0; member < group.size(); ++member)
      axis.statement_axis.push_back(group.own_axis(member, cut.axis));
  }
  loop.bodies.push_back(BodyBuilder(group, loop.axes, target).build(std::move(statements)));
  return loop;
}

Loop make_loop(const Group& group, const std::vector<Cut>& cuts, const Target& target) {
  std::vector<Statement> statements;
  statements.reserve(group.size());
  for (int member = 0; member < group.size(); ++member)
    statements.push_back(group.statement(member));
  return make_loop(group, cuts, std::move(statements), target);
}

}  // namespace einjit::jit
