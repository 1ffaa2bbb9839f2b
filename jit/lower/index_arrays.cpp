#include "jit/lower/index_arrays.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/error.h"
#include "jit/ir/expr.h"
#include "jit/ir/indexing.h"
#include "ops/indexing/placement.h"

namespace einjit::jit {
namespace {

ops::IndexPlacement placement_of(const Sizes& shape, const std::vector<IndexArray>& arrays) {
  std::vector<int> axes;
  std::vector<Sizes> shapes;
  for (const IndexArray& array : arrays) {
    axes.push_back(array.axis);
    shapes.push_back(array.indices.shape);
  }
  return ops::place_indices(axes, shape, shapes);
}

// The extents of the axes that a merge has joined into the one that `axis` runs through.
Sizes radices_of(const Term& term, const Value& tensor, int axis) {
  const std::vector<Motion>& motions = tensor.index.motions;
  if (term.kind != Term::Kind::kMerge || std::ranges::count(motions, axis, &Motion::axis) != 1)
    return {};
  const int dim = std::ranges::find(motions, axis, &Motion::axis)->dim;
  if (axis_through(tensor.index, dim, tensor.shape, term.shape) != axis) return {};
  Sizes radices;
  for (const Motion& motion : term.pieces[0].place.motions) {
    if (motion.dim == dim) radices.push_back(term.pieces[0].shape[motion.axis]);
  }
  return radices;
}

// Whether the indices are what an argmax or an argsort gives of at most `extent` elements.
bool holds_positions(const TermGraph& graph, const Value& indices, Size extent) {
  const Term* term = &graph.term_of(indices);
  while (term->kind == Term::Kind::kMerge || term->is_gather())
    term = &graph.terms[term->operands[0].buffer];
  return term->line && term->line->gives_positions() &&
         is_surely_below(term->folded[0], extent + 1);
}

}  // namespace

// Constants and counting indices, as `take_along_axis` has, need no table.
std::optional<Access> IndexArrays::as_motions(const IndexArray& array, Size extent) const {
  Access index = array.indices.index;
  const auto widens = [](const Term& term) {
    return term.kind == Term::Kind::kCast && term.dtype == DType::kInt64 && !term.is_gather();
  };
  while (widens(terms_.terms[index.buffer]))
    index = compose(index, terms_.terms[index.buffer].operands[0]);
  const Term& term = terms_.terms[index.buffer];
  if (term.kind == Term::Kind::kScalar && term.dtype != DType::kUInt64) {
    const auto number =
        std::bit_cast<int64_t>(converted(term.bits.data(), term.dtype, DType::kInt64)[0]);
    index = {.start = {number < 0 && array.wraps ? number + extent : Size(number)}};
  } else if (term.kind != Term::Kind::kBuffer || !terms_.buffers[term.buffer].is_index ||
             index.motions.size() > 1) {
    return std::nullopt;
  }
  const auto [low, high] = reach(array.indices.shape, index, 0);
  return low.least() >= 0 && is_surely_below(high, extent) ? std::optional(index) : std::nullopt;
}

// The table holds each index once, however it is broadcast.
Access IndexArrays::checked_table(const IndexArray& array, Size extent) {
  const std::vector<int> axes = axes_of(array.indices.index);
  Value distinct = {.index = array.indices.index};
  for (const int axis : axes) distinct.shape.push_back(array.indices.shape[axis]);
  Sizes key = {distinct.index.buffer, extent, array.wraps ? 1 : 0,
               std::ssize(distinct.index.start)};
  key.insert(key.end(), distinct.index.start.begin(), distinct.index.start.end());
  for (Motion& motion : distinct.index.motions) {
    motion.axis = static_cast<int>(std::ranges::find(axes, motion.axis) - axes.begin());
    key.insert(key.end(), {motion.axis, motion.dim, motion.step, distinct.shape[motion.axis]});
  }
  const auto [entry, is_new] = tables_.try_emplace(std::move(key));
  if (is_new) {
    const bool may_fail = !holds_positions(terms_, distinct, extent);
    entry->second = terms_.check(
        distinct,
        {.axis = array.axis, .extent = extent, .wraps = array.wraps, .may_fail = may_fail});
  }
  return access_along(entry->second, axes);
}

// An access from the indices' axes into one dimension.
Access IndexArrays::position_of(const IndexArray& array, Size extent) {
  if (std::optional<Access> motions = as_motions(array, extent)) return *motions;
  Access table = checked_table(array, extent);
  if (extent <= 1) return {};
  return {.lookups = {{.table = std::move(table), .extent = extent}}};
}

// Where the elements of the gathered shape lie in a tensor of `shape`.
Piece IndexArrays::place_of(const Sizes& shape, const std::vector<IndexArray>& arrays) {
  const ops::IndexPlacement placement = placement_of(shape, arrays);
  const auto index_rank = static_cast<int>(placement.index_shape.size());
  Piece piece = {placement.shape};
  for (int dim = 0, others = 0; dim < std::ssize(shape); ++dim) {
    const auto array = std::ranges::find(arrays, dim, &IndexArray::axis);
    if (array == arrays.end()) {
      const int axis = others < placement.first ? others : others + index_rank;
      if (shape[dim] != 1) piece.place.motions.push_back({axis, dim});
      ++others;
      continue;
    }
    if (volume(placement.index_shape) == 0) continue;
    Access position = position_of(*array, shape[dim]);
    const int shift = placement.first + index_rank - static_cast<int>(array->indices.shape.size());
    add_to_start(piece.place, dim, start_of(position, 0));
    for (const Motion& motion : position.motions)
      piece.place.motions.push_back({motion.axis + shift, dim, motion.step});
    for (Lookup& lookup : position.lookups) {
      lookup.dim = dim;
      for (Motion& motion : lookup.table.motions) motion.axis += shift;
      piece.place.lookups.push_back(std::move(lookup));
    }
  }
  return piece;
}

// The table's numbers in mixed radix, the leading digit first.
const std::vector<Value>& IndexArrays::digits_in(int table, const Sizes& radices) {
  std::vector<Value>& digits = digits_[{table, radices}];
  if (!digits.empty()) return digits;
  digits.assign(radices.size(), terms_.read(table));
  Value& rest = digits.front();
  const DType dtype = terms_.term_of(rest).dtype;
  for (size_t i = radices.size() - 1; i > 0; --i) {
    const Value radix =
        broadcast(terms_.convert(terms_.integers({radices[i]}, {}), dtype), rest.shape);
    digits[i] = terms_.apply(Pointwise::kMod, dtype, {rest, radix});
    rest = terms_.apply(Pointwise::kFloorDiv, dtype, {rest, radix});
  }
  return digits;
}

// A look-up cannot pass through a reshape that joins axes, so the tensor would be copied. Where it
// is large beside what is touched, the indices are split in their digits instead.
void IndexArrays::undo_merges(Value& tensor, std::vector<IndexArray>& arrays) {
  constexpr double kLeastRatio = 8;
  const double touched = volume(placement_of(tensor.shape, arrays).shape);
  if (touched == 0 || kLeastRatio * touched > volume(tensor.shape)) return;
  check(tensor.shape, arrays);  // While the axes have the numbers that an error should name.
  std::vector<Sizes> radices;
  radices.reserve(arrays.size());
  for (const IndexArray& array : arrays)
    radices.push_back(radices_of(terms_.term_of(tensor), tensor, array.axis));
  for (size_t i = 0; i < radices.size(); ++i) {
    const IndexArray whole = arrays[i];
    const int added = static_cast<int>(radices[i].size()) - 1;
    if (added < 1) continue;
    const Access table = checked_table(whole, tensor.shape[whole.axis]);
    for (IndexArray& array : arrays) array.axis += array.axis > whole.axis ? added : 0;
    int axis = whole.axis;
    for (const Value& digit : digits_in(table.buffer, radices[i])) {
      IndexArray& array = axis == whole.axis ? arrays[i] : arrays.emplace_back();
      array = {view(digit, whole.indices.shape, table), axis++};
    }
    Sizes shape = tensor.shape;
    shape.insert(shape.erase(shape.begin() + whole.axis), radices[i].begin(), radices[i].end());
    tensor = terms_.reshape(tensor, shape);
  }
}

Value IndexArrays::gather(Value tensor, std::vector<IndexArray> arrays) {
  undo_merges(tensor, arrays);
  Piece piece = place_of(tensor.shape, arrays);
  if (volume(tensor.shape) == 0 || volume(piece.shape) == 0)
    return terms_.filled(0, terms_.term_of(tensor).dtype, piece.shape);
  return terms_.gather(view(tensor, std::move(piece.shape), std::move(piece.place)));
}

// Along an axis that moves no index, all updates go to one element. They become one beforehand.
Value IndexArrays::combine_repeats(Value updates, Piece& piece, std::optional<Fold> fold) {
  const auto rank = static_cast<int>(piece.shape.size());
  Access loops;
  Sizes folded;
  for (int axis = 0; axis < rank; ++axis) {
    if (moves(piece.place, axis)) {
      loops.motions.push_back({axis, axis});
    } else if (const Size extent = std::exchange(piece.shape[axis], 1); !fold) {
      add_to_start(loops, axis, extent - 1);
    } else if (extent > 1) {
      loops.motions.push_back({rank + static_cast<int>(folded.size()), axis});
      folded.push_back(extent);
    }
  }
  if (folded.empty() || !fold) return view(updates, piece.shape, std::move(loops));
  return terms_.fold(*fold, piece.shape, std::move(folded), {compose(loops, updates.index)});
}

Value IndexArrays::scatter(Value tensor, const Value& updates, std::vector<IndexArray> arrays,
                           std::optional<Fold> fold) {
  const Sizes shape = tensor.shape;
  undo_merges(tensor, arrays);
  Piece piece = place_of(tensor.shape, arrays);
  if (volume(tensor.shape) == 0 || volume(piece.shape) == 0) return tensor;
  const Value distinct = combine_repeats(broadcast(updates, piece.shape), piece, fold);
  const Value result = terms_.overwrite(tensor, distinct, std::move(piece.place), fold);
  return result.shape == shape ? result : terms_.reshape(result, shape);
}

}  // namespace einjit::jit
