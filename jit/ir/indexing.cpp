#include "jit/ir/indexing.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <utility>

namespace einjit::jit {
namespace {

auto key_of(const Motion& motion) {
  return std::tuple(motion.dim, motion.axis, motion.step.identity());
}

// Makes equal indices compare equal.
void canonicalize(Access& access) {
  std::vector<Motion>& motions = access.motions;
  std::ranges::sort(motions, {}, key_of);
  for (size_t i = 1; i < motions.size(); ++i) {
    if (motions[i].dim != motions[i - 1].dim || motions[i].axis != motions[i - 1].axis) continue;
    motions[i].step += std::exchange(motions[i - 1].step, 0);
  }
  std::erase_if(motions, [](const Motion& motion) { return motion.step == Size(0); });
  while (!access.start.empty() && access.start.back() == Size(0)) access.start.pop_back();
}

void add_axes(const Access& access, std::vector<int>& axes) {
  for (const Motion& motion : access.motions) axes.push_back(motion.axis);
  for (const Lookup& lookup : access.lookups) add_axes(lookup.table, axes);
}

std::vector<int> distinct(std::vector<int> axes) {
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

template <class List>
double volume_of(const List& shape) {
  double points = 1;
  for (const auto extent : shape) {
    if (static_cast<double>(extent) == 0) return 0;
    points *= static_cast<double>(extent);
  }
  return points;
}

}  // namespace

Access identity_access(int buffer, const Sizes& shape) {
  Access access = {.buffer = buffer};
  access.motions.reserve(shape.size());
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!is_unit(shape[axis])) access.motions.push_back({axis, axis});
  }
  return access;
}

Access access_along(int buffer, const std::vector<int>& axes) {
  Access access = {.buffer = buffer};
  for (int dim = 0; dim < std::ssize(axes); ++dim) access.motions.push_back({axes[dim], dim});
  return access;
}

Size start_of(const Access& access, int dim) {
  return dim < access.start.size() ? access.start[dim] : Size(0);
}

void add_to_start(Access& access, int dim, Size offset) {
  if (offset == Size(0)) return;
  if (access.start.size() <= dim) access.start.resize(dim + 1, 0);
  access.start[dim] += offset;
}

void pad_starts(Statement& statement, const std::vector<Buffer>& buffers) {
  for_each_access(statement, [&](Access& access) {
    if (!access.start.empty()) access.start.resize(buffers[access.buffer].layout.shape.size(), 0);
  });
}

Access compose(const Access& outer, const Access& inner) {
  Access result = {.buffer = inner.buffer, .start = inner.start};
  result.motions.reserve(inner.motions.size());
  for (const Motion& motion : inner.motions) {
    add_to_start(result, motion.dim, motion.step * start_of(outer, motion.axis));
    auto part = std::ranges::lower_bound(outer.motions, motion.axis, {}, &Motion::dim);
    for (; part != outer.motions.end() && part->dim == motion.axis; ++part) {
      result.motions.push_back({part->axis, motion.dim, part->step * motion.step});
    }
    for (const Lookup& lookup : outer.lookups) {
      if (lookup.dim == motion.axis)
        result.lookups.push_back(
            {lookup.table, motion.dim, lookup.step * motion.step, lookup.extent});
    }
  }
  for (const Lookup& lookup : inner.lookups)
    result.lookups.push_back(
        {compose(outer, lookup.table), lookup.dim, lookup.step, lookup.extent});
  canonicalize(result);
  return result;
}

bool precedes(const Access& a, const Access& b) {
  if (a.buffer != b.buffer) return a.buffer < b.buffer;
  if (a.start != b.start) return a.start < b.start;
  if (a.motions != b.motions)
    return std::ranges::lexicographical_compare(a.motions, b.motions, {}, key_of, key_of);
  return std::ranges::lexicographical_compare(
      a.lookups, b.lookups, [](const Lookup& x, const Lookup& y) {
        return x.table != y.table
                   ? precedes(x.table, y.table)
                   : std::pair(x.dim, x.step.identity()) < std::pair(y.dim, y.step.identity());
      });
}

std::vector<int> axes_of(const Access& access) {
  std::vector<int> axes;
  axes.reserve(access.motions.size());
  add_axes(access, axes);
  return distinct(std::move(axes));
}

std::vector<int> axes_of(const Formula& formula) {
  std::vector<int> axes;
  for (const Access& input : formula.inputs) add_axes(input, axes);
  return distinct(std::move(axes));
}

bool may_repeat(const Access& access) {
  return std::ranges::any_of(access.lookups, [&](const Lookup& lookup) {
    return std::ranges::any_of(lookup.table.motions, [&](const Motion& motion) {
      return !strides_along(access, motion.axis);
    });
  });
}

bool folds(const Statement& statement) {
  if (statement.line) return true;
  for (int axis = 0; axis < std::ssize(statement.extents); ++axis) {
    if (!moves(statement.output, axis)) return true;
  }
  return false;
}

std::pair<Size, Size> reach(const Sizes& extents, const Access& access, int dim) {
  Size low = start_of(access, dim);
  Size high = low;
  for (const Motion& motion : access.motions) {
    if (motion.dim == dim)
      (motion.step < 0 ? low : high) += motion.step * (extents[motion.axis] - 1);
  }
  for (const Lookup& lookup : access.lookups) {
    if (lookup.dim == dim) (lookup.step < 0 ? low : high) += lookup.step * (lookup.extent - 1);
  }
  return {low, high};
}

bool overlaps_itself(const Sizes& extents, const Access& access) {
  return std::ranges::any_of(access.motions, [&](const Motion& motion) {
    Size finer = 0;
    for (const Motion& other : access.motions) {
      if (&other != &motion && other.dim == motion.dim &&
          !is_surely_below(magnitude(motion.step), magnitude(other.step)))
        finer += magnitude(other.step) * (extents[other.axis] - 1);
    }
    return extents[motion.axis].most() > 1 && !is_surely_below(finer, magnitude(motion.step));
  });
}

int axis_through(const Access& access, int dim, const Sizes& extents, const Sizes& shape) {
  if (std::ranges::count(access.motions, dim, &Motion::dim) != 1 || looks_up(access, dim))
    return -1;
  const Motion& motion = *std::ranges::find(access.motions, dim, &Motion::dim);
  return is_unit(motion.step) && extents[motion.axis] == shape[dim] ? motion.axis : -1;
}

Size stride_along(const Access& access, const Buffer& buffer, int axis) {
  Size stride = 0;
  for (const Motion& motion : access.motions) {
    if (motion.axis == axis && !buffer.layout.strides.empty())
      stride += motion.step * buffer.layout.strides[motion.dim];
  }
  for (const Lookup& lookup : access.lookups) {
    if (strides_along(lookup.table, axis) && !buffer.layout.strides.empty())
      stride += lookup.step * buffer.layout.strides[lookup.dim];
  }
  return stride;
}

Sizes slice_strides(const std::vector<Loop::Axis>& axes, const Buffer& alias) {
  Sizes strides(axes.size());
  for (int axis = 0; axis < std::ssize(axes); ++axis)
    strides[axis] = axes[axis].slice * stride_along(alias.origin, alias, axis);
  return strides;
}

double bytes_touched(const Statement& statement, const Access& access, const Buffer& buffer) {
  auto bytes = static_cast<double>(item_size(buffer.layout.dtype));
  for (int axis = 0; axis < std::ssize(statement.extents); ++axis) {
    if (moves(access, axis)) bytes *= static_cast<double>(statement.extents[axis]);
  }
  if (!overlaps_itself(statement.extents, access)) return bytes;
  auto box = static_cast<double>(item_size(buffer.layout.dtype));
  for (int dim = 0; dim < std::ssize(buffer.layout.shape); ++dim) {
    const auto [low, high] = reach(statement.extents, access, dim);
    box *= static_cast<double>(high - low + 1);
  }
  return std::min(bytes, box);
}

void keep_axes(Statement& statement, const Sizes& extents, const std::vector<int>& axes) {
  Sizes kept;
  kept.reserve(axes.size());
  for (const int axis : axes) kept.push_back(extents[axis]);
  statement.extents = std::move(kept);
  for_each_access(statement, [&](Access& access) {
    for (Motion& motion : access.motions)
      motion.axis = static_cast<int>(std::ranges::lower_bound(axes, motion.axis) - axes.begin());
  });
}

Formula load_of(Access access, DType dtype) {
  Formula formula;
  formula.inputs.push_back(std::move(access));
  formula.expr.load(0, dtype);
  return formula;
}

double volume(const Dims& shape) { return volume_of(shape); }

double volume(const Sizes& shape) { return volume_of(shape); }

double volume(const Sizes& extents, const std::vector<int>& axes) {
  double points = 1;
  for (int axis : axes) points *= static_cast<double>(extents[axis]);
  return points;
}

Points::Points(const Sizes& shape)
    : estimate(volume(shape)), open_count(shape.is_open() ? element_count(shape) : Size(0)) {}

Points::Points(const Sizes& extents, const std::vector<int>& axes)
    : estimate(volume(extents, axes)) {
  if (std::ranges::none_of(axes, [&](int axis) { return extents[axis].is_open(); })) return;
  open_count = 1;
  for (const int axis : axes) open_count = checked_mul(open_count, extents[axis]);
}

LoopSpace::LoopSpace(const Sizes& extents) : extents_(extents), outer_part_(extents.size(), -1) {}

int LoopSpace::add_axis(Size extent) {
  extents_.push_back(extent);
  outer_part_.push_back(-1);
  return static_cast<int>(extents_.size()) - 1;
}

void LoopSpace::resolve(Access& access) const {
  for (Lookup& lookup : access.lookups) resolve(lookup.table);
  for (size_t i = 0; i < access.motions.size();) {
    const Motion motion = access.motions[i];
    const int outer = outer_part_[motion.axis];
    if (outer < 0) {
      ++i;
      continue;
    }
    access.motions[i] = {outer, motion.dim, motion.step * extents_[outer + 1]};
    access.motions.push_back({outer + 1, motion.dim, motion.step});
  }
  canonicalize(access);
}

// After how many steps the motion's remainder by `radix` repeats, if that divides its axis evenly.
// Otherwise the whole extent.
Size LoopSpace::period(const Motion& motion, Size radix) const {
  const Size extent = extents_[motion.axis];
  const Size remainder = magnitude(motion.step % radix);
  if (remainder == Size(0) || !divides(remainder, radix)) return extent;
  return divides(radix / remainder, extent) ? radix / remainder : extent;
}

bool LoopSpace::can_divide(const Access& access, int dim, Size radix) const {
  Size low = start_of(access, dim) % radix;
  Size high = low;
  for (const Lookup& lookup : access.lookups) {
    if (lookup.dim == dim)
      (lookup.step < 0 ? low : high) += lookup.step % radix * (lookup.extent - 1);
  }
  for (const Motion& motion : access.motions) {
    if (motion.dim == dim)
      (motion.step < 0 ? low : high) += motion.step % radix * (period(motion, radix) - 1);
  }
  return low.least() >= 0 && is_surely_below(high, radix);
}

void LoopSpace::divide(Access& access, int dim, Size radix, int low_dim) {
  for (const Motion& motion : access.motions) {
    if (motion.dim != dim) continue;
    const Size inner = period(motion, radix);
    if (inner == extents_[motion.axis]) continue;
    const int outer = add_axis(extents_[motion.axis] / inner);
    add_axis(inner);
    outer_part_[motion.axis] = outer;
  }
  resolve(access);
  for (size_t i = 0, count = access.motions.size(); i < count; ++i) {
    const Motion motion = access.motions[i];
    if (motion.dim != dim) continue;
    access.motions[i].step /= radix;
    access.motions.push_back({motion.axis, low_dim, motion.step % radix});
  }
  for (size_t i = 0, count = access.lookups.size(); i < count; ++i) {
    const Lookup lookup = access.lookups[i];
    if (lookup.dim != dim) continue;
    access.lookups[i].step /= radix;
    access.lookups.push_back({lookup.table, low_dim, lookup.step % radix, lookup.extent});
  }
  std::erase_if(access.lookups, [](const Lookup& lookup) { return lookup.step == Size(0); });
  const Size start = start_of(access, dim);
  add_to_start(access, dim, start / radix - start);
  add_to_start(access, low_dim, start % radix);
  canonicalize(access);
}

std::optional<Access> LoopSpace::solve(const Access& linear, Access index) {
  std::vector<Motion> digits = linear.motions;
  std::ranges::sort(digits, {}, [](const Motion& motion) {
    return std::pair(motion.dim, -motion.step.estimate());
  });
  const auto leads = [&](size_t i) { return i == 0 || digits[i - 1].dim != digits[i].dim; };

  // Each index starts in its leading digit, and sheds the others from the last.
  Access to_leading_digits;
  for (size_t i = 0; i < digits.size(); ++i) {
    if (leads(i)) to_leading_digits.motions.push_back({digits[i].dim, digits[i].axis});
  }
  index = compose(index, to_leading_digits);
  resolve(index);
  for (size_t i = digits.size(); i-- > 0;) {
    if (leads(i)) continue;
    size_t leader = i;
    while (!leads(leader)) --leader;
    const Size radix = digits[i - 1].step / digits[i].step;
    if (!can_divide(index, digits[leader].axis, radix)) return std::nullopt;
    divide(index, digits[leader].axis, radix, digits[i].axis);
  }
  return index;
}

void LoopSpace::apply_to(Statement& statement) const {
  std::vector<int> number(extents_.size(), -1);
  std::vector<bool> seen(extents_.size(), false);
  std::vector<int> pending;
  statement.extents.clear();
  for (int first = 0; first < extents_.size(); ++first) {
    if (!seen[first]) pending.push_back(first);
    while (!pending.empty()) {
      const int axis = pending.back();
      pending.pop_back();
      seen[axis] = true;
      if (outer_part_[axis] >= 0) {
        pending.insert(pending.end(), {outer_part_[axis] + 1, outer_part_[axis]});
      } else if (!is_unit(extents_[axis])) {
        number[axis] = static_cast<int>(statement.extents.size());
        statement.extents.push_back(extents_[axis]);
      }
    }
  }
  for_each_access(statement, [&](Access& access) { resolve(access); });
  for_each_access(statement, [&](Access& access) {
    for (Motion& motion : access.motions) motion.axis = number[motion.axis];
    canonicalize(access);
  });
}

}  // namespace einjit::jit
