#include "jit/lower/terms.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/error.h"
#include "jit/ir/indexing.h"

namespace einjit::jit {
namespace {

bool is_empty(const Sizes& shape) { return volume(shape) == 0; }

void drop_unit_axes(Access& index, const Sizes& shape) {
  std::erase_if(index.motions, [&](const Motion& motion) { return is_unit(shape[motion.axis]); });
}

// The finest shape that two shapes of one size both refine.
Sizes common_coarsening(const Sizes& a, const Sizes& b) {
  Sizes groups;
  Size size_a = 1;
  Size size_b = 1;
  size_t next_b = 0;
  for (Size extent : a) {
    size_a *= extent;
    // If it is not clear which is the larger, the two meet later, at the end if not before.
    while (next_b < b.size() && size_b.most() < size_a.most()) size_b *= b[next_b++];
    if (size_a != size_b || is_unit(size_a)) continue;
    groups.push_back(size_a);
    size_a = size_b = 1;
  }
  ensure(element_count(a) == element_count(b), "a reshape changes the size");
  if (!is_unit(size_a)) groups.push_back(size_a);
  return groups;
}

// The row-major index into `coarse` of the axes of `fine`.
Access linear_index(const Sizes& fine, const Sizes& coarse) {
  Access index;
  int dim = -1;
  Size step = 1;
  for (int axis = 0; axis < fine.size(); ++axis) {
    if (is_unit(fine[axis])) continue;
    if (is_unit(step)) step = coarse[++dim];
    step /= fine[axis];
    index.motions.push_back({axis, dim, step});
  }
  return index;
}

// Whether the value has all of its term's elements, in their own order.
bool is_reshape_of(const Value& value, const Sizes& shape) {
  if (Points(value.shape) != Points(shape) || !value.index.start.empty()) return false;
  Sizes rest = dense_strides(value.shape, 1);
  const Sizes strides = dense_strides(shape, 1);
  for (const Motion& motion : value.index.motions)
    rest[motion.axis] -= motion.step * strides[motion.dim];
  for (size_t axis = 0; axis < rest.size(); ++axis) {
    if (rest[axis] != Size(0) && !is_unit(value.shape[axis])) return false;
  }
  return true;
}

}  // namespace

double Term::bytes() const { return volume(shape) * static_cast<double>(item_size(dtype)); }

double Term::fold_operations() const {
  if (line && line->sorts()) return volume(shape);
  return volume(shape) * volume(folded) * static_cast<double>(operands.size());
}

bool Term::repeats_itself() const {
  std::vector<bool> moved(shape.size() + folded.size(), false);
  for (const Access& operand : operands) {
    for (const Motion& motion : operand.motions) moved[motion.axis] = true;
  }
  for (size_t axis = 0; axis < folded.size(); ++axis) {
    if (folded[axis].most() > 1 && !moved[shape.size() + axis]) return true;
  }
  return false;
}

Value view(const Value& value, Sizes shape, Access index) {
  drop_unit_axes(index, shape);
  std::ranges::sort(index.motions, {}, &Motion::dim);
  return {std::move(shape), compose(index, value.index)};
}

Value broadcast(const Value& value, const Sizes& shape) {
  Value result = {shape, value.index};
  const int shift = static_cast<int>(shape.size()) - static_cast<int>(value.shape.size());
  for (Motion& motion : result.index.motions) motion.axis += shift;
  return result;
}

Value TermGraph::add(Term term) {
  Value value = {term.shape, identity_access(static_cast<int>(terms.size()), term.shape)};
  for (const Access& operand : term.operands) {
    const Term& source = terms[operand.buffer];
    term.held_bytes += source.stored ? source.bytes() : source.held_bytes;
  }
  term.origin = static_cast<int>(origins.size()) - 1;
  terms.push_back(std::move(term));
  return value;
}

void TermGraph::mark_stored(const Value& value) {
  last_stored_ = value.index.buffer;
  terms[last_stored_].stored = true;
}

// Along an axis that no operand moves on, the work is done once and the result is broadcast.
Value TermGraph::add_without_repeats(Term term) {
  Sizes shape = std::exchange(term.shape, Sizes(term.shape.size(), 1));
  for (const Access& operand : term.operands) {
    for (const Motion& motion : operand.motions) {
      if (motion.axis < shape.size()) term.shape[motion.axis] = shape[motion.axis];
    }
  }
  return {std::move(shape), add(std::move(term)).index};
}

Value TermGraph::scalar(const void* bytes, DType dtype, Sizes shape) {
  const DType carrier = carrier_of(dtype);
  Term term = {.kind = Term::Kind::kScalar, .dtype = carrier};
  term.bits = converted(bytes, dtype, carrier);
  return {std::move(shape), add(std::move(term)).index};
}

Value TermGraph::filled(double element, DType dtype, Sizes shape) {
  return scalar(converted(&element, DType::kFloat64, dtype).data(), dtype, std::move(shape));
}

Value TermGraph::read(int buffer) {
  const OpenLayout& layout = buffers[buffer].layout;
  if (is_empty(layout.shape)) return filled(0, layout.dtype, layout.shape);
  return add({.dtype = carrier_of(layout.dtype), .shape = layout.shape, .buffer = buffer});
}

Value TermGraph::constant(const Tensor& tensor) {
  if (tensor.size() == 1) return scalar(tensor.data.get(), tensor.dtype, tensor.shape);
  buffers.push_back({.role = Buffer::Role::kConstant,
                     .layout = dense_layout(tensor.dtype, tensor.shape),
                     .constant = tensor});
  return read(static_cast<int>(buffers.size()) - 1);
}

Value TermGraph::integers(const Sizes& elements, const Sizes& shape) {
  if (!elements.is_open())
    return constant({DType::kInt64, shape, Tensor::vector_of(elements).data});
  const auto is_same = [&](const Buffer& buffer) {
    return buffer.elements == elements && buffer.layout.shape == shape;
  };
  const auto buffer = static_cast<int>(std::ranges::find_if(buffers, is_same) - buffers.begin());
  if (buffer == std::ssize(buffers)) {
    buffers.push_back({.role = Buffer::Role::kConstant,
                       .layout = dense_layout(DType::kInt64, shape),
                       .elements = elements});
  }
  return read(buffer);
}

Value TermGraph::indices(Size count) {
  if (is_unit(count)) return filled(0, DType::kInt32, {1});
  const DType dtype =
      count.most() <= std::numeric_limits<int32_t>::max() ? DType::kInt32 : DType::kInt64;
  buffers.push_back({.role = Buffer::Role::kConstant,
                     .layout = dense_layout(dtype, Sizes{count}),
                     .is_index = true});
  return read(static_cast<int>(buffers.size()) - 1);
}

std::optional<DType> TermGraph::half_of(const Term& term) const {
  if (term.kind != Term::Kind::kBuffer) return term.rounding ? term.rounding : term.moved_half;
  const DType dtype = buffers[term.buffer].layout.dtype;
  return is_half(dtype) ? std::optional(dtype) : std::nullopt;
}

// Whether every value of the term is one of the half type's.
bool TermGraph::holds_only(const Term& term, DType half) const {
  if (term.kind != Term::Kind::kScalar) return half_of(term) == half || item_size(term.dtype) == 1;
  return converted(converted(term.bits.data(), term.dtype, half).data(), half, term.dtype) ==
         term.bits;
}

// Adds a term whose elements are among its operands'.
Value TermGraph::add_move(Term term) {
  std::optional<DType> half;
  for (const Access& operand : term.operands) half = half ? half : half_of(terms[operand.buffer]);
  const auto fits = [&](const Access& operand) { return holds_only(terms[operand.buffer], *half); };
  if (half && !term.accumulates && std::ranges::all_of(term.operands, fits)) term.moved_half = half;
  term.lacks_minus_zero =
      !term.accumulates && std::ranges::all_of(term.operands, [&](const Access& operand) {
        return terms[operand.buffer].lacks_minus_zero || terms[operand.buffer].is_zero();
      });
  return add(std::move(term));
}

Value TermGraph::convert(const Value& value, DType dtype) {
  const Term& source = term_of(value);
  if (source.dtype == dtype) return value;
  if (source.kind == Term::Kind::kScalar) {
    return scalar(converted(source.bits.data(), source.dtype, dtype).data(), dtype, value.shape);
  }
  const bool rounds = is_half(dtype) && !holds_only(source, dtype);
  if (!rounds && source.dtype == carrier_of(dtype)) return value;
  return add_without_repeats({.kind = Term::Kind::kCast,
                              .dtype = carrier_of(dtype),
                              .shape = value.shape,
                              .operands = {value.index},
                              .rounding = rounds ? std::optional(dtype) : std::nullopt});
}

Value TermGraph::copy(const Value& value) {
  return add_move({.kind = Term::Kind::kCast,
                   .dtype = term_of(value).dtype,
                   .shape = value.shape,
                   .operands = {value.index}});
}

// A gather of just what a scatter has set, as when finding which of repeated indices came last,
// needs no more of the scatter's background than one element. Gives the term to read.
int TermGraph::without_unread_fill(const Value& read) {
  const int id = read.index.buffer;
  const Term& term = terms[id];
  if (!term.overlapping || term.accumulates ||
      terms[term.operands[0].buffer].kind != Term::Kind::kScalar ||
      term.pieces[1].shape != read.shape ||
      compose(term.pieces[1].place, identity_access(id, term.shape)) != read.index)
    return id;
  Term partial = term;
  partial.pieces[0] = {};
  partial.stored = false;
  partial.held_bytes = 0;
  return add(std::move(partial)).index.buffer;
}

Value TermGraph::gather(const Value& value) {
  if (value.index.lookups.empty()) return value;
  Value distinct = value;
  distinct.index.buffer = without_unread_fill(value);
  for (int axis = 0; axis < std::ssize(value.shape); ++axis)
    distinct.shape[axis] = moves(value.index, axis) ? value.shape[axis] : Size(1);
  return {value.shape, copy(distinct).index};
}

int TermGraph::check(const Value& indices, Check bounds) {
  const bool is_narrow = bounds.extent.most() <= std::numeric_limits<int32_t>::max();
  const auto table = static_cast<int>(buffers.size());
  buffers.push_back(
      {.layout = dense_layout(is_narrow ? DType::kInt32 : DType::kInt64, indices.shape)});
  bounds.extents = indices.shape;
  bounds.table = {table};
  add({.kind = Term::Kind::kCheck,
       .dtype = term_of(indices).dtype,
       .shape = indices.shape,
       .operands = {indices.index},
       .check = std::move(bounds)});
  return table;
}

Value TermGraph::apply(Pointwise mode, DType result, const std::vector<Value>& arguments) {
  Term term = {
      .kind = Term::Kind::kApply, .dtype = result, .shape = arguments[0].shape, .mode = mode};
  std::array<const void*, 4> scalars = {};
  bool all_scalars = true;
  for (const Value& argument : arguments) {
    all_scalars = all_scalars && term_of(argument).kind == Term::Kind::kScalar;
    scalars[term.operands.size()] = term_of(argument).bits.data();
    term.operands.push_back(argument.index);
  }
  if (!all_scalars) return add_without_repeats(std::move(term));
  ScalarBits bits = {};
  pointwise_loop(mode, term_of(arguments.back()).dtype)(scalars.data(), bits.data(), 1);
  return scalar(bits.data(), result, term.shape);
}

Value TermGraph::fold(Fold fold, Sizes shape, Sizes folded, std::vector<Access> factors) {
  const DType dtype = terms[factors[0].buffer].dtype;
  if (is_empty(folded)) return filled(fold == Fold::kProduct ? 1 : 0, dtype, std::move(shape));
  if (factors.size() == 1 && volume(folded) == 1) return {std::move(shape), std::move(factors[0])};
  return add_without_repeats({.kind = Term::Kind::kFold,
                              .dtype = dtype,
                              .shape = std::move(shape),
                              .operands = std::move(factors),
                              .fold = fold,
                              .folded = std::move(folded)});
}

Value TermGraph::along_line(const Value& value, int axis, Line line, Fold fold) {
  const auto rank = static_cast<int>(value.shape.size());
  const int positions = term_of(indices(value.shape[axis])).buffer;
  line.elements = line.results = {positions, {{axis, 0}}};
  Sizes shape = value.shape;
  Term term = {.kind = Term::Kind::kFold,
               .dtype = line.gives_positions() ? DType::kInt64 : term_of(value).dtype,
               .operands = {value.index},
               .fold = fold};
  if (line.routine != Line::Routine::kScan) {
    term.folded = {shape[axis]};
    line.elements.motions[0].axis = rank;
    for (Motion& motion : term.operands[0].motions)
      motion.axis = motion.axis == axis ? rank : motion.axis;
  }
  if (line.routine == Line::Routine::kArgExtreme) {
    shape[axis] = 1;
    line.results.motions.clear();
  }
  for (int other = 0; other < rank; ++other)
    term.shape.push_back(other == axis || moves(value.index, other) ? shape[other] : Size(1));
  term.line = std::move(line);
  return {std::move(shape), add(std::move(term)).index};
}

Value TermGraph::reshape(const Value& value, const Sizes& shape) {
  if (value.index.motions.empty()) return {shape, value.index};
  const Sizes coarse = common_coarsening(value.shape, shape);
  Access joining = linear_index(value.shape, coarse);
  Value joined;
  if (joining.motions.size() == coarse.size()) {
    for (Motion& motion : joining.motions) std::swap(motion.axis, motion.dim);
    joined = view(value, coarse, std::move(joining));
  } else {
    joined = add_move({.kind = Term::Kind::kMerge,
                       .dtype = term_of(value).dtype,
                       .shape = coarse,
                       .operands = {value.index},
                       .pieces = {{value.shape, std::move(joining)}}});
  }
  return view(joined, shape, linear_index(shape, coarse));
}

Value TermGraph::assemble(Sizes shape, const std::vector<Value>& parts,
                          std::vector<Access> places) {
  Term term = {
      .kind = Term::Kind::kPieces, .dtype = term_of(parts[0]).dtype, .shape = std::move(shape)};
  for (size_t i = 0; i < parts.size(); ++i) {
    if (is_empty(parts[i].shape)) continue;
    drop_unit_axes(places[i], parts[i].shape);
    std::ranges::sort(places[i].motions, {}, &Motion::dim);
    term.operands.push_back(parts[i].index);
    term.pieces.push_back({parts[i].shape, std::move(places[i])});
  }
  if (term.pieces.size() == 1) return {std::move(term.shape), std::move(term.operands[0])};
  return add_move(std::move(term));
}

Value TermGraph::overwrite(const Value& base, const Value& update, Access place,
                           std::optional<Fold> fold) {
  if (is_empty(update.shape)) return base;
  drop_unit_axes(place, update.shape);
  std::ranges::sort(place.motions, {}, &Motion::dim);
  const auto is_zero = [](Size start) { return start == Size(0); };
  if (!fold && update.shape == base.shape && place.lookups.empty() &&
      place.motions == identity_access(0, base.shape).motions &&
      std::ranges::all_of(place.start, is_zero))
    return update;
  return add_move(
      {.kind = Term::Kind::kPieces,
       .dtype = term_of(base).dtype,
       .shape = base.shape,
       .operands = {base.index, update.index},
       .fold = fold.value_or(Fold::kSum),
       .pieces = {{base.shape, identity_access(0, base.shape)}, {update.shape, std::move(place)}},

       .overlapping = true,
       .accumulates = fold.has_value()});
}

// All of the term that the value is a reshape of.
std::optional<Value> TermGraph::before_reshapes(Value value) const {
  while (is_reshape_of(value, term_of(value).shape)) {
    const Term& term = term_of(value);
    if (term.kind != Term::Kind::kMerge)
      return Value{term.shape, identity_access(value.index.buffer, term.shape)};
    value = {term.pieces[0].shape, term.operands[0]};
  }
  return std::nullopt;
}

std::optional<Value> TermGraph::add_patch(const Value& total, const Value& part) {
  constexpr double kLargestShare = 0.25;
  const Term::Kind kind = term_of(part).kind;
  if (kind != Term::Kind::kPieces && kind != Term::Kind::kMerge) return std::nullopt;
  const std::optional<Value> whole = before_reshapes(part);
  if (!whole || !term_of(*whole).overlapping || !may_bypass(*whole)) return std::nullopt;
  const Term& patched = term_of(*whole);
  const Piece patch = patched.pieces[1];
  const bool is_sum = patched.accumulates ? patched.fold == Fold::kSum : !may_repeat(patch.place);
  if (!is_sum || !terms[patched.operands[0].buffer].is_zero() ||
      volume(patch.shape) > kLargestShare * volume(part.shape))
    return std::nullopt;
  const DType dtype = patched.dtype;
  const Value update = {patch.shape, patched.operands[1]};
  // Adding 0 turns -0 into 0. An earlier patch has seen to that.
  Value sum = term_of(total).lacks_minus_zero
                  ? total
                  : apply(Pointwise::kAdd, dtype, {total, filled(0, dtype, total.shape)});
  if (sum.shape != whole->shape) sum = reshape(sum, whole->shape);
  if (patch.place.lookups.empty()) {
    const Value old = view(sum, patch.shape, patch.place);
    sum = overwrite(sum, apply(Pointwise::kAdd, dtype, {old, update}), patch.place);
  } else {
    sum = overwrite(sum, update, patch.place, Fold::kSum);
  }
  terms.back().lacks_minus_zero = true;
  return sum.shape == part.shape ? sum : reshape(sum, part.shape);
}

Value TermGraph::call(OpPtr op, const std::vector<Value>& arguments, DType dtype, Sizes shape) {
  Term term = {
      .kind = Term::Kind::kCall, .dtype = dtype, .shape = std::move(shape), .op = std::move(op)};
  for (const Value& argument : arguments) {
    term.operands.push_back(argument.index);
    term.pieces.push_back({argument.shape});
  }
  return add(std::move(term));
}

}  // namespace einjit::jit
