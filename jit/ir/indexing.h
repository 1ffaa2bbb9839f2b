#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "jit/ir/program.h"

// Affine index arithmetic. Here an access's `start` may be shorter than its buffer's rank, until
// `pad_starts` completes it.
namespace einjit::jit {

// An open extent counts as longer, even if it may be 1.
inline bool is_unit(Size extent) { return extent == Size(1); }

// Each axis whose extent is not 1 moves the dimension of the same number.
Access identity_access(int buffer, const Sizes& shape);

// Each of the axes moves the dimension of its place in the list.
Access access_along(int buffer, const std::vector<int>& axes);

Size start_of(const Access& access, int dim);
void add_to_start(Access& access, int dim, Size offset);
void pad_starts(Statement& statement, const std::vector<Buffer>& buffers);

// `inner` as seen from the loops of `outer`, whose dimensions are `inner`'s axes. The motions of
// `outer` must be sorted by dimension, as the result's are. Only one of them may have look-ups.
Access compose(const Access& outer, const Access& inner);

bool precedes(const Access& a, const Access& b);

// The loop axes that an access moves along, by look-ups too, in increasing order.
std::vector<int> axes_of(const Access& access);
std::vector<int> axes_of(const Formula& formula);

// Whether the axis moves it by a fixed step.
inline bool strides_along(const Access& access, int axis) {
  return std::ranges::find(access.motions, axis, &Motion::axis) != access.motions.end();
}
inline bool moves(const Access& access, int axis) {
  return strides_along(access, axis) ||
         std::ranges::any_of(access.lookups, [&](const Lookup& lookup) {
           return strides_along(lookup.table, axis);
         });
}
inline bool looks_up(const Access& access, int dim) {
  return std::ranges::find(access.lookups, dim, &Lookup::dim) != access.lookups.end();
}
// Whether different points may come to the same element through its look-ups.
bool may_repeat(const Access& access);
inline bool scatters(const Statement& statement) {
  return statement.accumulates || may_repeat(statement.output);
}
bool folds(const Statement& statement);

// The lowest and the highest index that an access reaches along a dimension.
std::pair<Size, Size> reach(const Sizes& extents, const Access& access, int dim);

// Whether two points of the loops may reach the same element, although each axis moves the access.
bool overlaps_itself(const Sizes& extents, const Access& access);

// The axis that alone runs through all of a dimension, forwards, or -1.
int axis_through(const Access& access, int dim, const Sizes& extents, const Sizes& shape);

// The bytes that one step along an axis moves the access. 0 until the buffer has strides. A look-up
// counts as if its table counted up.
Size stride_along(const Access& access, const Buffer& buffer, int axis);
// The bytes that an alias moves from slice to slice, along each axis of its loop.
Sizes slice_strides(const std::vector<Loop::Axis>& axes, const Buffer& alias);
// The distinct bytes that a statement touches through an access.
double bytes_touched(const Statement& statement, const Access& access, const Buffer& buffer);

// Restates the statement in only `axes`, which ascend and include all that its accesses move along.
void keep_axes(Statement& statement, const Sizes& extents, const std::vector<int>& axes);

// A formula that reads one element.
Formula load_of(Access access, DType dtype);

// Sizes that are only compared are held as doubles, because they may overflow 64 bits.
double volume(const Dims& shape);
double volume(const Sizes& shape);
double volume(const Sizes& extents, const std::vector<int>& axes);

// A volume whose equality with another is more than an estimate.
struct Points {
  explicit Points(const Sizes& shape);
  Points(const Sizes& extents, const std::vector<int>& axes);

  double estimate = 0;
  Size open_count;  // 0 unless it is open.

  bool operator==(const Points&) const = default;
};

// A statement's loop axes, each of which may be split in two. Accesses stay valid across a split,
// and `resolve` restates them in the finest axes.
class LoopSpace {
 public:
  LoopSpace() = default;
  explicit LoopSpace(const Sizes& extents);

  int add_axis(Size extent);
  void resolve(Access& access) const;
  // How many times the access reads, leaving out the axes that do not move it.
  Points points(const Access& access) const { return {extents_, axes_of(access)}; }
  bool overlaps(const Access& access) const { return overlaps_itself(extents_, access); }

  // Whether a resolved access's index along `dim` has an affine quotient and remainder by `radix`.
  bool can_divide(const Access& access, int dim, Size radix) const;
  // Leaves the quotient in `dim` and moves the remainder to `low_dim`, splitting axes as needed.
  void divide(Access& access, int dim, Size radix, int low_dim);

  // Solves `linear(x) = index` for x. `linear` numbers its dimensions' elements in mixed radix.
  // Gives nothing when x is not affine in any refinement of these loops.
  std::optional<Access> solve(const Access& linear, Access index);

  // Numbers the finest axes from 0, without those of extent 1, and restates the statement in them.
  void apply_to(Statement& statement) const;

 private:
  Size period(const Motion& motion, Size radix) const;

  Sizes extents_;
  std::vector<int> outer_part_;  // The inner part is the next axis. -1 for an axis not split.
};

}  // namespace einjit::jit
