#include "ops/windows/pooling.h"

#include <algorithm>
#include <array>
#include <limits>

#include "core/error.h"
#include "ops/ops.h"

namespace einjit::ops {
namespace {

// The pieces of a pooling node's derivatives. All have axes for the window's taps, often of
// extent 1.
class PoolingDerivation {
 public:
  PoolingDerivation(const Pooling& op, Derivation& node)
      : op_(op),
        node_(node),
        build_(node.builder),
        rank_(static_cast<int>(op.window.size())),
        first_(build_.rank(node.result) - rank_),
        real_(carrier_of(real_of(build_.dtype(node.result)))) {
    // Taps are numbered in floats, which share their lanes with the data.
    if (element_count(op.window) >= int64_t{1} << std::numeric_limits<float>::digits)
      real_ = DType::kFloat64;
  }

  ValueId with_tap_axes(ValueId value) const {
    return build_.add(AddAxis{std::vector(rank_, -1)}, {value});
  }

  ValueId without_tap_axes(ValueId value) const {
    return build_.add(RemoveAxis{std::vector(rank_, -1)}, {value});
  }

  ValueId windows(ValueId value, const WindowAxes& axes) const {
    if (op_.ceil_mode) return windows_like(build_, value, axes, node_.result, first_);
    return build_.add(SlidingWindow{op_.window, Sliding::of(axes)}, {value});
  }

  ValueId over_taps(ReduceMode mode, ValueId value) const {
    for (int axis = -rank_; axis < 0; ++axis) value = build_.add(Reduce{mode, axis}, {value});
    return value;
  }

  // How many taps count towards each mean.
  ValueId divisor() const {
    const bool counts_padding = op_.mode == PoolingMode::kAverage;
    if (counts_padding && !op_.ceil_mode)
      return build_.number(static_cast<double>(element_count(op_.window)), real_);
    return over_taps(ReduceMode::kSum, ones_inside(counts_padding));
  }

  // 1, 2, 3 and so on.
  ValueId tap_numbers() const {
    const ValueId line = build_.add(Iota{0, real_}, {build_.integers({element_count(op_.window)})});
    return build_.sum(build_.add(Reshape{}, {line, build_.integers(op_.window)}),
                      build_.number(1, real_));
  }

  // The number of the last NaN in each window, or else of its first maximum.
  ValueId chosen_tap() const {
    GraphAlgebra algebra(build_, real_);
    const Symbol x(algebra, windows(node_.inputs[0], op_.axes()));
    const Symbol maximum(algebra, with_tap_axes(node_.result));
    const Symbol number(algebra, tap_numbers());
    const double never = -std::numeric_limits<double>::infinity();
    const bool pads = op_.ceil_mode || std::ranges::max(op_.sliding.padding) > 0;
    const Symbol earliness =
        pads ? where(Symbol(algebra, ones_inside(false)) > 0, -number, never) : -number;
    const Symbol score = where(x != x, number, where(x == maximum, earliness, never));
    return build_.apply(Pointwise::kAbs, over_taps(ReduceMode::kMax, score.value()));
  }

  ValueId only_at(ValueId tap, ValueId value) const {
    return build_.apply(Pointwise::kWhere, build_.apply(Pointwise::kEq, tap, tap_numbers()), value,
                        build_.zero(build_.dtype(value)));
  }

 private:
  // The windows of an array that is 1 on the input, and perhaps on its padding.
  ValueId ones_inside(bool with_padding) const {
    WindowAxes axes = op_.axes();
    std::vector<ValueId> extents;
    for (int i = 0; i < rank_; ++i) {
      extents.push_back(build_.extent_of(node_.inputs[0], first_ + i));
      if (!with_padding) continue;
      const int64_t padding = std::exchange(axes[i].before, 0) + std::exchange(axes[i].after, 0);
      extents.back() = build_.sum(extents.back(), build_.integers({padding}));
    }
    const ValueId shape = build_.add(Concat{}, extents);
    return windows(build_.add(Broadcast{}, {build_.number(1, real_), shape}), axes);
  }

  const Pooling& op_;
  const Derivation& node_;
  GraphBuilder& build_;
  int rank_;
  int first_;
  DType real_;
};

}  // namespace

void Pooling::fields(Fields& field) {
  constexpr std::string_view kModes[] = {"max", "average", "average_count_exclude_padding"};
  field("mode", mode, kModes);
  field("window", window);
  sliding.fields(field);
  field("ceil_mode", ceil_mode);
}

void Pooling::validate() const {
  validate_window(window, sliding);
  element_count(window);
  for (const WindowAxis& axis : axes()) {
    for (const int64_t padding : {axis.before, axis.after}) {
      if (padding >= 0 && padding < axis.span()) continue;
      throw ValueError(concat("padding must be from 0 to ", axis.span() - 1,
                              ", to be narrower than the window, but is ", padding));
    }
  }
}

Tensor Pooling::fill_for(DType dtype) const {
  Tensor fill = Tensor::zeros(dtype, {});
  if (mode != PoolingMode::kMax || dtype == DType::kBool) return fill;
  if (is_inexact(dtype)) return Tensor::scalar(-std::numeric_limits<double>::infinity(), dtype);
  if (dtype >= DType::kUInt8) return fill;
  const int64_t lowest = std::numeric_limits<int64_t>::min() >> (64 - (8 * item_size(dtype)));
  return reshaped(Tensor::vector_of(Dims{lowest}).as(dtype), {});
}

Dims Pooling::taps_counted(const WindowAxis& axis, Size extent, Size positions) const {
  const bool counts_padding = mode == PoolingMode::kAverage;
  const int64_t low = counts_padding ? 0 : axis.before;
  const Size high = axis.before + extent + (counts_padding ? axis.after : 0);
  if (low == 0 && ((positions - 1) * axis.stride) + axis.span() <= high) return {axis.taps};
  Dims counts(positions);
  for (int64_t position = 0; position < positions; ++position) {
    const auto taps_below = [&](int64_t bound) {
      const int64_t distance = std::max<int64_t>(bound - (position * axis.stride), 0);
      return std::min(ceil_div(distance, axis.dilation), axis.taps);
    };
    counts[position] = taps_below(high) - taps_below(low);
  }
  return counts;
}

ValueInfo Pooling::infer(Infos inputs) const {
  expect_inputs(inputs, 1);
  ValueInfo result{inputs[0]->dtype, inputs[0]->shape};
  if (mode == PoolingMode::kMax && is_complex(result.dtype))
    throw TypeError(concat("max pooling needs real numbers, not ", name_of(result.dtype)));
  if (mode != PoolingMode::kMax && !is_inexact(result.dtype)) result.dtype = DType::kFloat64;

  const Sizes extents = last_extents(result.shape, window.size());
  result.shape.resize(result.shape.size() - window.size());
  const WindowAxes along = axes();
  for (size_t i = 0; i < along.size(); ++i) {
    if (extents[i] == 0) throw ValueError("an axis to pool over is empty");
    Size positions = (ceil_mode ? along[i].overhanging() : along[i]).positions(extents[i]);
    if (positions > 0 && (positions - 1) * along[i].stride - along[i].before >= extents[i])
      positions = along[i].positions(extents[i]);
    result.shape.push_back(positions);
  }
  return result;
}

Tensor Pooling::evaluate(Tensors inputs, const ValueInfo& result) const {
  const bool averages = mode != PoolingMode::kMax;
  const Tensor input = averages ? inputs[0].as(accumulator_of(result.dtype)) : inputs[0];
  const WindowAxes along = axes();
  const Dims extents = last_extents(input.shape, along.size());
  const Dims positions = last_extents(result.shape, along.size());
  const Tensor fill = fill_for(input.dtype);
  const int64_t count = element_count(result.shape);
  if (count == 0) return Tensor::zeros(carrier_of(result.dtype), result.shape);

  Tensor totals = Tensor::copy_of(broadcast_view(fill, result.shape), input.dtype);
  fold_into(averages ? Pointwise::kAdd : Pointwise::kMax,
            reshaped(windows_of(input, along, positions, fill), {count, element_count(window)}),
            reshaped(totals, {count, 1}));
  if (!averages) return totals;

  Tensor divisor = Tensor::scalar(1, DType::kFloat64);
  for (size_t i = 0; i < along.size(); ++i) {
    Dims shape(along.size() - i, 1);
    const Tensor counts = Tensor::vector_of(taps_counted(along[i], extents[i], positions[i]));
    shape[0] = counts.size();
    divisor = apply_mode(Pointwise::kMul, std::array{divisor, reshaped(counts, shape)});
  }
  return apply_mode(Pointwise::kDiv, std::array{totals, divisor}).as(carrier_of(result.dtype));
}

ValueId Pooling::vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
  GraphBuilder& build = node.builder;
  const PoolingDerivation parts(*this, node);
  const ValueId shape = build.shape_of(node.inputs[0]);
  if (mode != PoolingMode::kMax) {
    const ValueId share =
        build.apply(Pointwise::kDiv, parts.with_tap_axes(cotangent), parts.divisor());
    const ValueId whole = build.add(Concat{}, {build.shape_of(cotangent), build.integers(window)});
    return build.add(SlidingWindowTranspose{window, sliding},
                     {build.add(Broadcast{}, {share, whole}), shape});
  }
  // With a margin of empty windows, the transpose has no need to store the windows and pad them.
  WindowAxes wider = axes();
  WindowAxes margins;
  for (WindowAxis& axis : wider) {
    const int64_t margin = (axis.span() - 1) / axis.stride;
    margins.push_back({.before = margin, .after = margin});
    axis.before += margin * axis.stride;
    axis.after += margin * axis.stride;
  }
  const auto with_margin = [&](ValueId value) {
    return build.add(SlidingWindow{Dims(window.size(), 1), Sliding::of(margins)}, {value});
  };
  const ValueId tap = with_margin(parts.without_tap_axes(parts.chosen_tap()));
  return build.add(SlidingWindowTranspose{window, Sliding::of(wider)},
                   {parts.only_at(tap, with_margin(cotangent)), shape});
}

ValueId Pooling::jvp(Derivation& node, Tangents tangents) const {
  if (mode != PoolingMode::kMax) return node.reapply(tangents[0]);
  const PoolingDerivation parts(*this, node);
  const ValueId chosen = parts.only_at(parts.chosen_tap(), parts.windows(tangents[0], axes()));
  return parts.without_tap_axes(parts.over_taps(ReduceMode::kSum, chosen));
}

}  // namespace einjit::ops
