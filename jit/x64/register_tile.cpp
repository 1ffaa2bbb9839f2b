#include "jit/x64/register_tile.h"

#include <algorithm>
#include <array>
#include <utility>

#include "jit/x64/arithmetic.h"
#include "jit/x64/conversion.h"
#include "jit/x64/dot_product.h"
#include "jit/x64/split_complex.h"

namespace einjit::jit::x64 {
namespace {

// Data fetched further ahead than this would leave the first-level cache before its use.
constexpr int64_t kNearPrefetchBytes = 8192;

Value register_value(VectorCode& code, int index) {
  return code.op(Opcode::kRegister, kNone, kNone, kNone, index);
}

Value add_product(VectorCode& code, Value a, Value b, Value sum, int target) {
  return code.issue({.opcode = Opcode::kFma, .target = target, .args = {a, b, sum, kNone}});
}

AxisSet whole_axes_of(const Nest& nest, const Tiling& tiling, const Dims& extents) {
  AxisSet axes = 0;
  for (int axis = 0; axis < nest.rank(); ++axis)
    axes |= axis != tiling.vector_axis && extents[axis] == nest.extents[axis] ? only(axis) : 0;
  return axes & ~nest.open_extents;
}

// Keeps the bits of `value` that are set in `mask`, and takes the others from `rest`.
Value keep_masked(VectorCode& code, Value value, Value mask, Value rest) {
  const Value kept = code.bit_and(value, mask);
  return rest == code.zero() ? kept : code.bit_or(kept, code.bit_and_not(mask, rest));
}

}  // namespace

int lanes_of(const Nest& nest, const Tiling& tiling, VectorFormat format) {
  return tiling.vector_axis < 0 ? 1 : format.lanes() / (is_complex(nest.body.dtype()) ? 2 : 1);
}

// The inputs' values at the tile's points.
class RegisterTile::Loader {
 public:
  Loader(const RegisterTile& tile, VectorCode& code, const Points& points)
      : tile_(tile), code_(code) {
    accesses_.reserve(tile.output());
    for (int operand = 0; operand < tile.output(); ++operand)
      accesses_.push_back(tile.access_to(code, operand, points));
  }

  // The values of the body's first nodes, until the next call.
  std::span<const Lanes> evaluate_at(const Point& point, int nodes) {
    code_.begin_strand();
    values_.resize(nodes);
    evaluate(code_, tile_.nest_.body, values_,
             [&](const ExprNode& node) { return load(node, point); });
    return values_;
  }

  Lanes evaluate_epilogue(const Expr& epilogue, const Point& point, Value sum) {
    values_.resize(epilogue.nodes.size());
    evaluate(code_, epilogue, values_, [&](const ExprNode& node) {
      return node.args[0] == tile_.output() ? in_register(node.dtype, sum) : load(node, point);
    });
    return values_.back();
  }

  // Whether the lanes past a short strip are sure to be zero.
  bool pads_with_zero(const ExprNode& node) const {
    if (node.kind != ExprNode::Kind::kLoad || !is_native(node.args[0])) return false;
    return tile_.stride(node.args[0], tile_.tiling_.vector_axis) == item_size(node.dtype);
  }

  bool is_broadcast(const ExprNode& node) const {
    return node.kind == ExprNode::Kind::kLoad && is_native(node.args[0]) &&
           node.dtype == dtype(node.args[0]) &&
           tile_.stride(node.args[0], tile_.tiling_.vector_axis) == 0;
  }

  // A complex value's real or imaginary part, in both lanes of each pair.
  Value complex_part(const ExprNode& node, Value value, const Point& point, int part) {
    if (!is_broadcast(node))
      return code_.op(part == 0 ? Opcode::kRepeatEven : Opcode::kRepeatOdd, value);
    const int bytes = code_.format().lane_bytes();
    return accesses_[node.args[0]].broadcast(point.offsets[node.args[0]] + (int64_t{part} * bytes),
                                             bytes);
  }

 private:
  DType dtype(int operand) const { return tile_.nest_.inputs[operand].dtype; }
  bool is_native(int operand) const { return dtype(operand) == tile_.dtype(); }

  Lanes load(const ExprNode& node, const Point& point) {
    const int operand = node.args[0];
    const DType from = tile_.element_of(operand);
    const bool imaginary = loads_imaginary_part(node);
    Strip strip = tile_.strip_of(operand, point);
    if (from == DType::kUInt64 && is_complex(dtype(operand))) {
      const Lanes both = load_lanes(operand, from, strip);
      return in_words(DType::kFloat32, (imaginary ? high_words_of : words_of)(code_, both));
    }
    if (imaginary) strip.offset += item_size(from);
    return cast(code_, load_lanes(operand, from, strip), node.dtype);
  }

  Lanes load_lanes(int operand, DType from, Strip strip) {
    ElementAccess& access = accesses_[operand];
    const FormatScope scope(code_, takes_longs(from) ? code_.longs() : code_.words());
    const Operand& input = tile_.nest_.inputs[operand];
    if (input.starts_at_zero && (input.axes() & ~tile_.whole_axes_) == 0)
      return in_words(from, code_.constant_bits(strip.offset / item_size(from)));
    if (input.is_index) return in_words(from, access.indices(strip));
    if (tile_.stride(operand, tile_.tiling_.vector_axis) != 0) {
      const auto [first, second] = tile_.halves_of(operand, strip);
      if (takes_longs(from)) return in_longs(from, {access.load(first), access.load(second)});
      return from_elements(code_, from, access.load(strip));
    }
    return from_repeated(code_, from,
                         access.broadcast(strip.offset, static_cast<int>(item_size(from))));
  }

  const RegisterTile& tile_;
  VectorCode& code_;
  std::vector<ElementAccess> accesses_;
  std::vector<Lanes> values_;
};

RegisterTile::RegisterTile(const Nest& nest, const Tiling& tiling, const TileRows& rows,
                           VectorFormat format, const Dims& extents, const Dims& origins,
                           bool is_masked)
    : nest_(nest),
      tiling_(tiling),
      rows_(rows),
      format_(format),
      complex_(is_complex(nest.body.dtype())),
      product_(nest.fold == Fold::kSum && (is_inexact(nest.body.dtype()) || nest.dot) &&
               nest.body.nodes.back().kind == ExprNode::Kind::kApply &&
               nest.body.nodes.back().mode == Pointwise::kMul),
      is_masked_(is_masked),
      lanes_(lanes_of(nest, tiling, format)),
      whole_axes_(whole_axes_of(nest, tiling, extents)),
      kept_(points_of(false, extents, origins)),
      folded_(points_of(true, extents, Dims(origins.size(), 0))) {}

int64_t RegisterTile::stride(int operand, int axis) const {
  return axis < 0 ? 0 : rows_.stride(operand, axis);
}

// The vector axis varies fastest, so that its few vectors stay in registers while the others' many
// broadcasts pass through one. Only variants vary faster.
RegisterTile::Points RegisterTile::points_of(bool folded, const Dims& extents,
                                             const Dims& origins) const {
  const int operands = output() + 1;
  Points points{operands, origins, {lanes_}};
  const auto expand = [&](int axis, int step) {
    Points expanded{operands};
    expanded.counts.reserve(points.size() * ceil_div(extents[axis], step));
    expanded.offsets.reserve(expanded.counts.capacity() * operands);
    for (int i = 0; i < points.size(); ++i) {
      for (int64_t index = 0; index < extents[axis]; index += step) {
        for (int operand = 0; operand < operands; ++operand)
          expanded.offsets.push_back(points[i].offsets[operand] + (index * stride(operand, axis)));
        const int64_t left = extents[axis] - index;
        const bool is_last = axis == tiling_.vector_axis && left <= step;
        expanded.counts.push_back(!is_last     ? points[i].count
                                  : is_masked_ ? kMasked
                                               : static_cast<int>(left));
      }
    }
    points = std::move(expanded);
  };
  const auto is_expanded = [&](int axis) {
    return nest_.folds(axis) == folded && axis != tiling_.vector_axis && extents[axis] > 1;
  };
  for (int axis = 0; axis < nest_.rank(); ++axis) {
    if (is_expanded(axis) && !has(tiling_.variants, axis)) expand(axis, 1);
  }
  if (tiling_.vector_axis >= 0 && folds_lanes() == folded) expand(tiling_.vector_axis, lanes_);
  for_each_axis(tiling_.variants, [&](int axis) {
    if (is_expanded(axis)) expand(axis, 1);
  });
  return points;
}

RegisterTile::Points RegisterTile::all_points() const {
  Points points{output() + 1};
  points.counts.reserve(static_cast<size_t>(folded_.size()) * kept_.size());
  points.offsets.reserve(points.counts.capacity() * points.operands);
  for (int folded = 0; folded < folded_.size(); ++folded) {
    for (int kept = 0; kept < kept_.size(); ++kept) {
      for (int operand = 0; operand < points.operands; ++operand)
        points.offsets.push_back(kept_[kept].offsets[operand] + folded_[folded].offsets[operand]);
      points.counts.push_back(std::min(kept_[kept].count, folded_[folded].count));
    }
  }
  return points;
}

// A real body reads a complex64 as the two words of a long, and a complex128 part by part. It
// writes both part by part.
DType RegisterTile::element_of(int operand) const {
  const DType dtype = nest_.operand(operand).dtype;
  if (complex_) return dtype;
  return dtype == DType::kComplex64 && operand != output() ? DType::kUInt64 : real_of(dtype);
}

Strip RegisterTile::strip_of(int operand, const Point& point) const {
  if (point.count == kMasked) return {point.offsets[operand], lanes_, 0};
  return {point.offsets[operand], point.count};
}

// What each of two registers holds, or the strip twice if one holds it all.
std::pair<Strip, Strip> RegisterTile::halves_of(int operand, Strip strip) const {
  const int half = lanes_ / 2;
  if (format_.is_double || strip.count <= std::max(half, 1) || !takes_longs(element_of(operand)))
    return {strip, strip};
  return {{strip.offset, half, strip.masked_from},
          {strip.offset + (half * stride(operand, tiling_.vector_axis)), strip.count - half,
           strip.is_masked() ? half : -1}};
}

ElementAccess RegisterTile::access_to(VectorCode& code, int operand, const Points& points) const {
  std::vector<Strip> strips;
  strips.reserve(points.size());
  const bool is_output = operand == output();
  const int64_t item_bytes = item_size(nest_.operand(operand).dtype);
  const int64_t element_bytes = item_size(element_of(operand));
  for (int i = 0; i < points.size(); ++i) {
    Strip strip = strip_of(operand, points[i]);
    for (int64_t part = 0; part < item_bytes; part += element_bytes) {
      const auto [first, second] = halves_of(operand, strip);
      strips.push_back(first);
      if (first.count < strip.count) strips.push_back(second);
      strip.offset += element_bytes;
    }
  }
  ElementAccess access(code, operand, static_cast<int>(element_bytes),
                       stride(operand, tiling_.vector_axis), std::move(strips));
  if (operand < std::ssize(tiling_.prefetch) && !rows_.has_lookups(operand)) {
    const int64_t distance = rows_.prefetch_distance(operand);
    const Prefetch for_read =
        std::abs(distance) <= kNearPrefetchBytes ? Prefetch::kNear : Prefetch::kFar;
    access.prefetch_ahead(distance, is_output ? Prefetch::kForWrite : for_read);
  }
  return access;
}

VectorCode RegisterTile::compute_and_store() const {
  VectorCode code(format_);
  Loader loader(*this, code, kept_);
  const int parts = is_complex(nest_.output.dtype) && !complex_ ? 2 : 1;
  std::vector<Value> results(static_cast<size_t>(parts) * kept_.size(), kNone);
  const auto value_of = [&](int strip) {
    if (const int point = strip / parts; results[strip] == kNone) {
      const auto last = loader.evaluate_at(kept_[point], nest_.body.root() + 1).last(parts);
      for (int part = 0; part < parts; ++part)
        results[(point * parts) + part] = to_elements(code, last[part], element_of(output()));
    }
    return results[strip];
  };
  access_to(code, output(), kept_).store_all(value_of, tiling_.stream_output);
  code.interleave(tiling_.interleave);
  return code;
}

VectorCode RegisterTile::clear_accumulators() const {
  VectorCode code(format_);
  if (!folds_lanes() && !tiling_.prefetch.empty()) access_to(code, output(), kept_).prefetch_all();
  for (int i = 0; i < accumulators(); ++i) {
    nest_.fold == Fold::kSum ? code.issue({.opcode = Opcode::kZero, .target = i})
                             : code.assign(i, fold_identity(code, nest_.fold, dtype()));
  }
  return code;
}

// All bits are set in the lanes that the point has.
Value RegisterTile::mask_of(VectorCode& code, const Point& point) const {
  const int lane_bytes = format_.width / lanes_;
  if (point.count == kMasked)
    return code.issue({.opcode = Opcode::kLaneMask, .bytes = static_cast<uint8_t>(lane_bytes)});
  VectorCode::Bytes ones{};
  std::fill_n(ones.begin(), point.count * lane_bytes, 0xff);
  return code.constant_pattern(ones.data(), 64);
}

void RegisterTile::fold_point(VectorCode& code, Loader& loader, const Point& point,
                              std::span<Value> sums, int first) const {
  const Expr& body = nest_.body;
  const std::span<const Lanes> values = loader.evaluate_at(point, body.root() + (product_ ? 0 : 1));
  const bool is_short = folds_lanes() && point.count < lanes_;
  const auto neutralised = [&](int node) {
    const Value term = fold_term(code, values[node]);
    if (!is_short || (nest_.fold == Fold::kSum && loader.pads_with_zero(body.nodes[node])))
      return term;
    const Value identity = fold_identity(code, nest_.fold, dtype());
    return keep_masked(code, term, mask_of(code, point), identity);
  };
  if (!product_) {
    sums[0] =
        code.assign(first, fold_pair(code, nest_.fold, dtype(), sums[0], neutralised(body.root())));
    return;
  }
  int left = body.nodes.back().args[0];
  int right = body.nodes.back().args[1];
  if (nest_.dot) {
    sums[0] = add_dot(code, *nest_.dot, tiling_.has_dot_instruction,
                      {neutralised(left), neutralised(right)}, sums[0], first);
    return;
  }
  if (loader.is_broadcast(body.nodes[right])) std::swap(left, right);
  const Value a = neutralised(left);
  const Value b = neutralised(right);
  if (!complex_) {
    sums[0] = add_product(code, a, b, sums[0], first);
    return;
  }
  for (int part = 0; part < 2; ++part) {
    const Value factor = is_short ? code.op(part == 0 ? Opcode::kRepeatEven : Opcode::kRepeatOdd, a)
                                  : loader.complex_part(body.nodes[left], a, point, part);
    sums[part] = add_product(code, factor, b, sums[part], first + part);
  }
}

VectorCode RegisterTile::fold_into_accumulators() const {
  VectorCode code(format_);
  const Points points = all_points();
  Loader loader(*this, code, points);
  std::vector<Value> sums(accumulators());
  for (int i = 0; i < accumulators(); ++i) sums[i] = register_value(code, i);
  const int parts = sums_per_point() / tiling_.partial_sums;
  const int kept = kept_.size();
  int variants = 1;
  for_each_axis(tiling_.variants & whole_axes_ & ~nest_.output.axes(),
                [&](int axis) { variants *= static_cast<int>(nest_.extents[axis]); });
  for (int turn = 0; turn < points.size(); ++turn) {
    const int point = turn / variants % kept;
    const int term = (turn / variants / kept * variants) + (turn % variants);
    const int first = (point * sums_per_point()) + (term % tiling_.partial_sums * parts);
    fold_point(code, loader, points[(term * kept) + point], std::span(sums).subspan(first, parts),
               first);
  }
  code.interleave(tiling_.interleave);
  return code;
}

Value RegisterTile::total_of(VectorCode& code, int point) const {
  const int parts = sums_per_point() / tiling_.partial_sums;
  std::array<Value, 2> totals{};
  for (int part = 0; part < parts; ++part) {
    const int first = (point * sums_per_point()) + part;
    totals[part] = register_value(code, first);
    for (int i = parts; i < sums_per_point(); i += parts) {
      totals[part] =
          fold_pair(code, nest_.fold, dtype(), totals[part], register_value(code, first + i));
    }
  }
  return parts == 2 ? join_complex_product(code, totals[0], totals[1]) : totals[0];
}

// Lane i of the result is the fold of point i's lanes. Several points share the shuffles.
Value RegisterTile::fold_lanes(VectorCode& code, int first_point, int points) const {
  const auto fold = [&](Value a, Value b) { return fold_pair(code, nest_.fold, dtype(), a, b); };
  const int group = 16 * lanes_ / format_.width;
  std::vector<Value> totals(group);
  for (int i = 0; i < group; ++i) totals[i] = total_of(code, first_point + std::min(i, points - 1));
  // Each round halves the vectors, by folding each one's even lanes with its odd ones.
  for (int count = group; count > 1; count /= 2) {
    for (int i = 0; i < count; i += 2) {
      const auto half = [&](int odd) {
        const Value a = totals[i];
        const Value b = totals[i + 1];
        if (group == 2)
          return pick_lanes(code, format_.width, std::array{Lane{a, odd}, Lane{b, odd}});
        return pick_lanes(
            code, format_.width,
            std::array{Lane{a, odd}, Lane{a, 2 + odd}, Lane{b, odd}, Lane{b, 2 + odd}});
      };
      const Value even = half(0);
      totals[i / 2] = fold(even, half(1));
    }
  }
  Value total = totals[0];
  for (int width = format_.width; width > 16; width /= 2) {
    const Value upper = part_of(code, total, width, width / 2, 1);
    code.set_format({format_.avx512, format_.is_double, width / 2});
    total = fold(total, upper);
  }
  code.set_format(format_);
  return total;
}

VectorCode RegisterTile::store_through(const Expr& epilogue) const {
  VectorCode code(format_);
  Loader loader(*this, code, kept_);
  const auto value_of = [&](int point) {
    const Lanes result = loader.evaluate_epilogue(epilogue, kept_[point], total_of(code, point));
    return to_elements(code, result, nest_.output.dtype);
  };
  access_to(code, output(), kept_).store_all(value_of, false);
  return code;
}

VectorCode RegisterTile::store_accumulators(bool add_to_output) const {
  VectorCode code(format_);
  const int kept = kept_.size();
  const int item_bytes = static_cast<int>(item_size(nest_.output.dtype));
  int64_t step = stride(output(), tiling_.vector_axis);
  if (folds_lanes() && kept > 1) step = kept_[1].offsets[output()] - kept_[0].offsets[output()];

  std::vector<Strip> strips;
  std::vector<int> first_points;
  for (int point = 0; point < kept; ++point) {
    const int64_t offset = kept_[point].offsets[output()];
    const bool joins = folds_lanes() && point > 0 &&
                       strips.back().count < 16 * lanes_ / format_.width &&
                       offset == strips.back().offset + (strips.back().count * step);
    if (joins) {
      ++strips.back().count;
    } else {
      strips.push_back(folds_lanes() ? Strip{offset} : strip_of(output(), kept_[point]));
      first_points.push_back(point);
    }
  }
  ElementAccess access(code, output(), item_bytes, step, strips);
  const auto value_of = [&](int i) {
    Value total = folds_lanes() ? fold_lanes(code, first_points[i], strips[i].count)
                                : total_of(code, first_points[i]);
    if (add_to_output) {
      const Lanes held = from_elements(code, dtype(), access.load(strips[i]));
      total = fold_pair(code, nest_.fold, dtype(), total, fold_term(code, held));
    }
    return to_elements(code, in_register(dtype(), total), nest_.output.dtype);
  };
  access.store_all(value_of, tiling_.stream_output && !folds_lanes());
  return code;
}

}  // namespace einjit::jit::x64
