#include "jit/passes/raise/indexing.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <utility>

namespace einjit::jit {
namespace {

auto key_of(const IndexTerm& term) { return std::tuple(term.dim, term.axis, term.step); }

// Makes equal indices compare equal.
void canonicalize(Access& access) {
  std::vector<IndexTerm>& terms = access.terms;
  std::ranges::sort(terms, {}, key_of);
  for (size_t i = 1; i < terms.size(); ++i) {
    if (terms[i].dim != terms[i - 1].dim || terms[i].axis != terms[i - 1].axis) continue;
    terms[i].step += std::exchange(terms[i - 1].step, 0);
  }
  std::erase_if(terms, [](const IndexTerm& term) { return term.step == 0; });
  while (!access.start.empty() && access.start.back() == 0) access.start.pop_back();
}

}  // namespace

Access identity_access(int buffer, const Dims& shape) {
  Access access = {.buffer = buffer};
  access.terms.reserve(shape.size());
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) access.terms.push_back({axis, axis});
  }
  return access;
}

int64_t start_of(const Access& access, int dim) {
  return dim < access.start.size() ? access.start[dim] : 0;
}

void add_to_start(Access& access, int dim, int64_t offset) {
  if (offset == 0) return;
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
  result.terms.reserve(inner.terms.size());
  for (const IndexTerm& term : inner.terms) {
    add_to_start(result, term.dim, term.step * start_of(outer, term.axis));
    auto part = std::ranges::lower_bound(outer.terms, term.axis, {}, &IndexTerm::dim);
    for (; part != outer.terms.end() && part->dim == term.axis; ++part) {
      result.terms.push_back({part->axis, term.dim, part->step * term.step});
    }
  }
  canonicalize(result);
  return result;
}

bool precedes(const Access& a, const Access& b) {
  if (a.buffer != b.buffer) return a.buffer < b.buffer;
  if (a.start != b.start) return a.start < b.start;
  return std::ranges::lexicographical_compare(a.terms, b.terms, {}, key_of, key_of);
}

std::vector<int> axes_of(const Access& access) {
  std::vector<int> axes;
  axes.reserve(access.terms.size());
  for (const IndexTerm& term : access.terms) axes.push_back(term.axis);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

double volume(const Dims& shape) {
  if (std::ranges::count(shape, 0) > 0) return 0;
  double points = 1;
  for (int64_t extent : shape) points *= static_cast<double>(extent);
  return points;
}

double volume(const Dims& extents, const std::vector<int>& axes) {
  double points = 1;
  for (int axis : axes) points *= static_cast<double>(extents[axis]);
  return points;
}

LoopSpace::LoopSpace(const Dims& extents) : extents_(extents), outer_part_(extents.size(), -1) {}

int LoopSpace::add_axis(int64_t extent) {
  extents_.push_back(extent);
  outer_part_.push_back(-1);
  return static_cast<int>(extents_.size()) - 1;
}

void LoopSpace::resolve(Access& access) const {
  for (size_t i = 0; i < access.terms.size();) {
    const IndexTerm term = access.terms[i];
    const int outer = outer_part_[term.axis];
    if (outer < 0) {
      ++i;
      continue;
    }
    access.terms[i] = {outer, term.dim, term.step * extents_[outer + 1]};
    access.terms.push_back({outer + 1, term.dim, term.step});
  }
  canonicalize(access);
}

// After how many steps the term's remainder by `radix` repeats, if that divides its axis evenly.
// Otherwise the whole extent.
int64_t LoopSpace::period(const IndexTerm& term, int64_t radix) const {
  const int64_t extent = extents_[term.axis];
  const int64_t remainder = std::abs(term.step % radix);
  if (remainder == 0 || radix % remainder != 0) return extent;
  return extent % (radix / remainder) == 0 ? radix / remainder : extent;
}

bool LoopSpace::can_divide(const Access& access, int dim, int64_t radix) const {
  int64_t low = start_of(access, dim) % radix;
  int64_t high = low;
  for (const IndexTerm& term : access.terms) {
    if (term.dim == dim)
      (term.step < 0 ? low : high) += term.step % radix * (period(term, radix) - 1);
  }
  return low >= 0 && high < radix;
}

void LoopSpace::divide(Access& access, int dim, int64_t radix, int low_dim) {
  for (const IndexTerm& term : access.terms) {
    if (term.dim != dim) continue;
    const int64_t inner = period(term, radix);
    if (inner == extents_[term.axis]) continue;
    const int outer = add_axis(extents_[term.axis] / inner);
    add_axis(inner);
    outer_part_[term.axis] = outer;
  }
  resolve(access);
  for (size_t i = 0, count = access.terms.size(); i < count; ++i) {
    const IndexTerm term = access.terms[i];
    if (term.dim != dim) continue;
    access.terms[i].step /= radix;
    access.terms.push_back({term.axis, low_dim, term.step % radix});
  }
  const int64_t start = start_of(access, dim);
  add_to_start(access, dim, start / radix - start);
  add_to_start(access, low_dim, start % radix);
  canonicalize(access);
}

std::optional<Access> LoopSpace::solve(const Access& linear, Access index) {
  std::vector<IndexTerm> digits = linear.terms;
  std::ranges::sort(digits, {},
                    [](const IndexTerm& term) { return std::pair(term.dim, -term.step); });
  const auto leads = [&](size_t i) { return i == 0 || digits[i - 1].dim != digits[i].dim; };

  // Each index starts in its leading digit, and sheds the others from the last.
  Access to_leading_digits;
  for (size_t i = 0; i < digits.size(); ++i) {
    if (leads(i)) to_leading_digits.terms.push_back({digits[i].dim, digits[i].axis});
  }
  index = compose(index, to_leading_digits);
  resolve(index);
  for (size_t i = digits.size(); i-- > 0;) {
    if (leads(i)) continue;
    size_t leader = i;
    while (!leads(leader)) --leader;
    const int64_t radix = digits[i - 1].step / digits[i].step;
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
      } else if (extents_[axis] != 1) {
        number[axis] = static_cast<int>(statement.extents.size());
        statement.extents.push_back(extents_[axis]);
      }
    }
  }
  for_each_access(statement, [&](Access& access) {
    resolve(access);
    for (IndexTerm& term : access.terms) term.axis = number[term.axis];
    canonicalize(access);
  });
}

}  // namespace einjit::jit
