// A window is an index with two motions on one dimension: its position and its tap. So is the
// transpose of one, taken one phase of the stride at a time.

#include "jit/lower/windows.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/error.h"
#include "core/interrupt.h"
#include "jit/ir/indexing.h"
#include "jit/lower/combs.h"

namespace einjit::jit {
namespace {

using ops::ConvolutionPart;
using ops::WindowAxes;

std::vector<int> numbers_from(int first, int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

template <class List = std::vector<int>>
List joined(List first, const List& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Sizes first_extents(const Sizes& shape, int count) {
  return {shape.begin(), shape.begin() + count};
}

bool moves_any(const Value& value, int first_axis, int axes) {
  return std::ranges::any_of(value.index.motions, [&](const Motion& motion) {
    return motion.axis >= first_axis && motion.axis < first_axis + axes;
  });
}

// The part from `start` to `start + extent` along one axis.
Value range_of(const Value& value, int axis, Size start, Size extent) {
  Access index = identity_access(0, value.shape);
  add_to_start(index, axis, start);
  Sizes shape = value.shape;
  shape[axis] = extent;
  return view(value, std::move(shape), std::move(index));
}

Value reversed_from(const Value& value, int first_axis) {
  Access index = identity_access(0, value.shape);
  for (Motion& motion : index.motions) {
    if (motion.axis < first_axis) continue;
    motion.step = -1;
    add_to_start(index, motion.dim, value.shape[motion.dim] - 1);
  }
  return view(value, value.shape, std::move(index));
}

// Those that every window has in the padding. Models pool a whole image with a far larger window.
void drop_idle_taps(ops::WindowAxis& axis, Size extent, Size positions) {
  const int64_t lead = std::max<int64_t>(axis.before - ((positions.most() - 1) * axis.stride), 0);
  const int64_t first = ceil_div(lead, axis.dilation);
  const int64_t last = std::min(axis.taps - 1, (axis.before + extent.most() - 1) / axis.dilation);
  if (last < first) return;
  axis.taps = last - first + 1;
  axis.before -= first * axis.dilation;
}

class WindowLowering {
 public:
  WindowLowering(TermGraph& terms, Arithmetic& arithmetic, const ValueInfo& result)
      : terms_(terms), arithmetic_(arithmetic), result_(result), dtype_(carrier_of(result.dtype)) {}

  Value slide(const ops::SlidingWindow& op, const Value& input) {
    const Sizes positions = first_extents(ops::last_extents(result_.shape, 2 * op.window.size()),
                                          static_cast<int>(op.window.size()));
    return windows(input, op.axes(), positions, zero());
  }

  Value slide_back(const ops::SlidingWindowTranspose& op, const Value& input) {
    const int rank = static_cast<int>(op.window.size());
    const int first = static_cast<int>(result_.shape.size()) - rank;
    // Windows that are a product of positions and taps are never formed.
    const auto has_both = [&](const Value& factor) {
      return moves_any(factor, first, rank) && moves_any(factor, first + rank, rank);
    };
    std::vector<Value> factors = arithmetic_.summed_factors(input);
    if (std::ranges::any_of(factors, has_both)) factors = {input};
    return transposed(std::move(factors), op.axes(), result_.shape);
  }

  Value pool(const ops::Pooling& op, const Value& input) {
    WindowAxes axes = op.axes();
    const Sizes positions = ops::last_extents(result_.shape, axes.size());
    const Sizes extents = ops::last_extents(input.shape, axes.size());
    for (size_t i = 0; i < axes.size(); ++i) drop_idle_taps(axes[i], extents[i], positions[i]);
    const Value all = windows(terms_.convert(input, dtype_), axes, positions,
                              terms_.constant(op.fill_for(dtype_)));
    const bool averages = op.mode != ops::PoolingMode::kMax;
    const Value folded =
        arithmetic_.reduce(averages ? ops::ReduceMode::kSum : ops::ReduceMode::kMax, all,
                           {dtype_, joined(result_.shape, Sizes(axes.size(), 1))});
    Value totals = terms_.reshape(folded, result_.shape);
    if (!averages) return totals;
    const Value divisor = taps_counted(op, extents, positions);
    return arithmetic_.pointwise(Pointwise::kDiv, {totals, divisor}, {dtype_, real_of(dtype_)},
                                 result_);
  }

  Value convolve(const ops::Convolving& op, ConvolutionPart wanted,
                 const std::vector<Value>& inputs) {
    if (volume(inputs[0].shape) == 0 || volume(inputs[1].shape) == 0)
      return broadcast(zero(), result_.shape);
    const ops::ConvolutionSizes sizes = op.sizes_of(
        ops::convolution_parts(wanted, inputs[0].shape, inputs[1].shape, result_.shape));
    WindowAxes axes = op.sliding.axes_for(sizes.taps);
    const int rank = static_cast<int>(axes.size());
    const auto parts = ops::convolution_parts(wanted, &inputs[0], &inputs[1], &inputs[0]);
    const auto in_tap_order = [&](const Value& filter) {
      return op.mode == ops::Convolving::Mode::kConvolution ? reversed_from(filter, 3) : filter;
    };
    const auto operand = [&](ConvolutionPart part) {
      Value input = terms_.convert(*parts.at(static_cast<size_t>(part)), dtype_);
      Sizes grouped_shape = sizes.grouped_shape(part);
      if (part == ConvolutionPart::kImage) {
        input = without_zero_border(input, axes);
        std::ranges::copy(ops::last_extents(input.shape, rank), grouped_shape.end() - rank);
      }
      const Value grouped = terms_.reshape(input, grouped_shape);
      if (part == ConvolutionPart::kFilter) return in_tap_order(grouped);
      return part == ConvolutionPart::kImage ? windows(grouped, axes, sizes.positions, zero())
                                             : grouped;
    };
    // The result's labels come first: 0, 1, 2 and then `own`. Those that are summed follow.
    const Sizes shape = sizes.grouped_shape(wanted);
    const std::vector<int> own = numbers_from(3, rank);
    const int summed = 3 + rank;
    const std::vector<int> others = numbers_from(summed + 1, rank);

    Value product;
    if (wanted == ConvolutionPart::kResponse) {
      product = contract(
          {operand(ConvolutionPart::kImage), operand(ConvolutionPart::kFilter)},
          {joined(joined({0, 1, summed}, own), others), joined({1, 2, summed}, others)}, shape);
    } else if (wanted == ConvolutionPart::kFilter) {
      product = in_tap_order(contract(
          {operand(ConvolutionPart::kImage), operand(ConvolutionPart::kResponse)},
          {joined(joined({summed, 0, 2}, others), own), joined({summed, 0, 1}, others)}, shape));
    } else {
      product = image_from(operand(ConvolutionPart::kFilter), operand(ConvolutionPart::kResponse),
                           axes, shape);
    }
    return terms_.reshape(product, result_.shape);
  }

 private:
  Value zero() { return terms_.filled(0, dtype_, {}); }

  Value stored(Value value) {
    const Term::Kind kind = terms_.term_of(value).kind;
    if (kind == Term::Kind::kFold || kind == Term::Kind::kPieces) terms_.mark_stored(value);
    return value;
  }

  Value contract(const std::vector<Value>& factors, const std::vector<std::vector<int>>& labels,
                 const Sizes& shape) {
    return stored(arithmetic_.contract(factors, labels, {dtype_, shape}));
  }

  // An image that was written into the middle of zeros is one with more padding. That fills only
  // the border, and the image is written in place.
  Value without_zero_border(const Value& image, WindowAxes& axes) const {
    const Term& term = terms_.term_of(image);
    if (!term.overlapping || term.accumulates || term.shape != image.shape ||
        image.index != identity_access(image.index.buffer, image.shape) ||
        !terms_.terms[term.operands[0].buffer].is_zero())
      return image;
    const auto& [shape, place] = term.pieces[1];
    const int first = static_cast<int>(image.shape.size() - axes.size());
    if (shape.size() != image.shape.size() || !place.lookups.empty() ||
        place.motions != identity_access(0, shape).motions ||
        first_extents(shape, first) != first_extents(image.shape, first))
      return image;
    for (int i = 0; i < std::ssize(axes); ++i) axes[i].before += start_of(place, first + i);
    return {shape, term.operands[1]};
  }

  // Padding is stored, so a wild parameter could fill the memory for a tiny result.
  void check_padded_size(const Sizes& inside, const Sizes& whole) const {
    constexpr double kMostFreeElements = 1 << 28;
    constexpr double kMostGrowth = 1 << 14;
    const double needed = std::max(volume(inside), volume(result_.shape));
    if (volume(whole) > std::max(kMostFreeElements, kMostGrowth * needed)) {
      throw LimitError(concat("the windows lie almost wholly in padding: an array of shape ",
                              format_shape(inside), " would be padded to ", format_shape(whole)));
    }
    checked_mul(element_count(whole), item_size(dtype_));
  }

  // Along the axes from `first` on, the elements from `starts` that number `extents`, with `fill`
  // for those beyond either end. Where the padding at an open end would vary, it is the longest.
  Value padded(Value value, int first, const Sizes& starts, Sizes extents, const Value& fill) {
    for (int i = 0; i < std::ssize(extents); ++i) {
      const Size overhang = starts[i] + extents[i] - value.shape[first + i];
      if (overhang.most() > 0) extents[i] += overhang.most() - overhang;
    }
    Sizes shape = value.shape;
    std::ranges::copy(extents, shape.begin() + first);
    Sizes margins;
    for (int i = 0; i < std::ssize(extents); ++i) {
      const Size begin = larger(starts[i], 0);
      const Size end = smaller(starts[i] + extents[i], value.shape[first + i]);
      if (end <= begin) return broadcast(fill, shape);
      value = range_of(value, first + i, begin, end - begin);
      margins.push_back(begin - starts[i]);
    }
    if (value.shape == shape) return value;

    // What is broadcast stays so.
    Sizes distinct = shape;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (value.shape[axis] == shape[axis] && !moves(value.index, axis))
        distinct[axis] = value.shape[axis] = 1;
    }
    check_padded_size(value.shape, distinct);
    std::vector<Value> parts;
    std::vector<Access> places;
    Sizes box = distinct;
    Access corner = identity_access(0, distinct);
    for (int i = 0; i < std::ssize(extents); ++i) {
      const int axis = first + i;
      const Size inside = value.shape[axis];
      const Size end = margins[i] + inside;
      for (const auto& [start, width] :
           {std::pair(Size(0), margins[i]), std::pair(end, distinct[axis] - end)}) {
        box[axis] = width;
        parts.push_back(broadcast(fill, box));
        add_to_start(places.emplace_back(corner), axis, start);
      }
      box[axis] = inside;
      add_to_start(corner, axis, margins[i]);
    }
    parts.push_back(std::move(value));
    places.push_back(std::move(corner));
    return broadcast(stored(terms_.assemble(distinct, parts, std::move(places))), shape);
  }

  // From (..., extents) to (..., positions, taps).
  Value windows(const Value& input, const WindowAxes& axes, const Sizes& positions,
                const Value& fill) {
    const int rank = static_cast<int>(axes.size());
    const int first = static_cast<int>(input.shape.size()) - rank;
    Sizes shape = joined(first_extents(input.shape, first), positions);
    Access index = identity_access(0, first_extents(shape, first));
    Sizes starts;
    Sizes extents;
    for (int i = 0; i < rank; ++i) {
      starts.push_back(-axes[i].before);
      extents.push_back(((positions[i] - 1) * axes[i].stride) + axes[i].span());
      shape.push_back(axes[i].taps);
      index.motions.push_back({first + i, first + i, axes[i].stride});
      index.motions.push_back({first + rank + i, first + i, axes[i].dilation});
    }
    return view(padded(input, first, starts, extents, fill), std::move(shape), std::move(index));
  }

  // From (..., positions, taps, more) to (..., count, phases, count, phases and so on, the combs'
  // taps, more).
  static Value along_combs(const Value& factor, int first, const std::vector<Comb>& combs) {
    const int rank = static_cast<int>(combs.size());
    Sizes shape = factor.shape;
    Access index = identity_access(0, first_extents(shape, first));
    shape.insert(shape.begin() + first, rank, 1);
    for (int i = 0; i < rank; ++i) {
      const Comb& comb = combs[i];
      const int element = first + (2 * i);
      const int tap = first + (2 * rank) + i;
      shape[element] = comb.count;
      shape[element + 1] = comb.phases;
      shape[tap] = comb.taps;
      add_to_start(index, first + i, comb.first_position);
      add_to_start(index, first + rank + i, comb.first_tap);
      index.motions.insert(index.motions.end(), {{element, first + i},
                                                 {tap, first + i, comb.position_step},
                                                 {element + 1, first + rank + i},
                                                 {tap, first + rank + i, -comb.tap_step}});
    }
    for (int dim = first + (2 * rank); dim < std::ssize(factor.shape); ++dim)
      index.motions.push_back({dim + rank, dim});
    return view(factor, std::move(shape), std::move(index));
  }

  // The transpose of windows that are the product of factors (..., positions, taps, more), summed
  // over the further axes. It has a piece for each choice of a comb on each axis.
  Value transposed(std::vector<Value> factors, const WindowAxes& axes, const Sizes& shape) {
    const int rank = static_cast<int>(axes.size());
    const int first = static_cast<int>(shape.size()) - rank;
    std::vector<std::vector<Comb>> combs;
    Sizes starts;
    Sizes extents;
    for (int i = 0; i < rank; ++i) {
      const Size positions = factors[0].shape[first + i];
      Size low = positions;
      Size high = -1;
      for (const Comb& comb : combs.emplace_back(combs_of(axes[i], shape[first + i], positions))) {
        if (comb.taps == 0) continue;
        low = smaller(low, comb.first_position);
        high = larger(high, positions + (comb.last_position() - positions).most());
      }
      if (high < low) return broadcast(zero(), shape);
      for (Comb& comb : combs.back()) comb.first_position -= low;
      starts.push_back(low);
      extents.push_back(high - low + 1);
    }
    const auto has_positions = [&](const Value& factor) { return moves_any(factor, first, rank); };
    const bool any_has_positions = std::ranges::any_of(factors, has_positions);
    for (Value& factor : factors) {
      if (any_has_positions ? has_positions(factor) : &factor == factors.data()) {
        factor = padded(factor, first, starts, extents, zero());
      } else {
        std::ranges::copy(extents, factor.shape.begin() + first);
      }
    }

    std::vector<Value> parts;
    std::vector<Access> places;
    std::vector<Comb> chosen;
    const std::function<void(const Sizes&, const Access&)> choose = [&](const Sizes& box,
                                                                        const Access& place) {
      check_interrupt();
      const int i = static_cast<int>(chosen.size());
      const int axis = static_cast<int>(box.size());
      if (i > 0 && chosen.back().taps == 0) {
        parts.push_back(broadcast(zero(), joined(box, ops::last_extents(shape, rank - i))));
        places.push_back(place);
        for (int rest = 0; i + rest < rank; ++rest)
          places.back().motions.push_back({axis + rest, first + i + rest});
      } else if (i == rank) {
        parts.push_back(sum_along_combs(factors, first, chosen, box));
        places.push_back(place);
      } else {
        for (const Comb& comb : combs[i]) {
          Access inner = place;
          add_to_start(inner, first + i, comb.first);
          inner.motions.insert(inner.motions.end(),
                               {{axis, first + i, axes[i].stride}, {axis + 1, first + i}});
          chosen.push_back(comb);
          choose(joined(box, {comb.count, comb.phases}), inner);
          chosen.pop_back();
        }
      }
    };
    choose(first_extents(shape, first), identity_access(0, first_extents(shape, first)));
    if (parts.size() == 1) return terms_.reshape(parts[0], shape);
    for (Value& part : parts) part = terms_.convert(part, dtype_);
    return stored(terms_.assemble(shape, parts, std::move(places)));
  }

  Value sum_along_combs(std::vector<Value> factors, int first, const std::vector<Comb>& combs,
                        const Sizes& shape) {
    for (Value& factor : factors) factor = along_combs(factor, first, combs);
    const std::vector<int> labels = ops::all_axes(factors[0].shape.size());
    return arithmetic_.contract(factors, std::vector(factors.size(), labels), {dtype_, shape});
  }

  // Each piece is a convolution of the response with some of the filter's taps, in reverse.
  Value image_from(const Value& filter, const Value& response, const WindowAxes& axes,
                   const Sizes& shape) {
    const int rank = static_cast<int>(axes.size());
    const int kernel = 3 + (2 * rank);
    const Sizes whole =
        joined(joined(first_extents(shape, 3), ops::last_extents(response.shape, rank)),
               joined(ops::last_extents(filter.shape, rank), {filter.shape[1]}));
    const auto spread = [&](const Value& value, const std::vector<int>& along) {
      return view(value, whole, access_along(0, along));
    };
    return transposed({spread(response, joined({0, 1, kernel}, numbers_from(3, rank))),
                       spread(filter, joined({1, kernel, 2}, numbers_from(3 + rank, rank)))},
                      axes, shape);
  }

  // What each sum of a pooling is divided by.
  Value taps_counted(const ops::Pooling& op, const Sizes& extents, const Sizes& positions) {
    const DType dtype = real_of(dtype_);
    const WindowAxes axes = op.axes();
    Value total;
    for (size_t i = 0; i < axes.size(); ++i) {
      const Dims counts = op.taps_counted(axes[i], extents[i], positions[i]);
      Sizes shape(axes.size(), 1);
      shape[i] = std::ssize(counts);
      const Value line = broadcast(
          terms_.constant(ops::reshaped(Tensor::vector_of(counts).as(dtype), shape)), positions);
      total = i == 0 ? line : terms_.apply(Pointwise::kMul, dtype, {total, line});
    }
    return total;
  }

  TermGraph& terms_;
  Arithmetic& arithmetic_;
  const ValueInfo& result_;
  DType dtype_;
};

}  // namespace

Value lower_windows(const Op& op, const std::vector<Value>& inputs, const ValueInfo& result,
                    TermGraph& terms, Arithmetic& arithmetic) {
  WindowLowering lowering(terms, arithmetic, result);
  if (const auto* each = ops::as<ops::SlidingWindow>(op)) return lowering.slide(*each, inputs[0]);
  if (const auto* each = ops::as<ops::SlidingWindowTranspose>(op))
    return lowering.slide_back(*each, inputs[0]);
  if (const auto* each = ops::as<ops::Pooling>(op)) return lowering.pool(*each, inputs[0]);
  if (const auto* each = ops::as<ops::ConvolutionBackwardData>(op))
    return lowering.convolve(*each, ConvolutionPart::kImage, inputs);
  if (const auto* each = ops::as<ops::ConvolutionBackwardFilter>(op))
    return lowering.convolve(*each, ConvolutionPart::kFilter, inputs);
  return lowering.convolve(*ops::as<ops::Convolution>(op), ConvolutionPart::kResponse, inputs);
}

}  // namespace einjit::jit
