#include "ops/order/cumsum.h"

#include <array>
#include <limits>

#include "core/interrupt.h"
#include "ops/order/along_axis.h"
#include "ops/primitives/concat.h"
#include "ops/primitives/constant.h"

namespace einjit::ops {
namespace {

// The total of no elements.
Tensor empty_total(CumsumMode mode, DType dtype) {
  if (mode == CumsumMode::kSum || mode == CumsumMode::kProduct)
    return Tensor::scalar(mode == CumsumMode::kSum ? 0 : 1, dtype);
  const bool is_lowest = mode == CumsumMode::kMax;
  if (is_inexact(dtype)) {
    const Tensor end = Tensor::zeros(DType::kComplex128, {});
    std::fill_n(end.elements<double>(), 2,
                (is_lowest ? -1 : 1) * std::numeric_limits<double>::infinity());
    return end.as(dtype);
  }
  const bool is_signed = dtype >= DType::kInt8 && dtype <= DType::kInt64;
  const uint64_t lowest = is_signed ? uint64_t{1} << (8 * item_size(dtype) - 1) : 0;
  return reshaped(Tensor::vector_of({static_cast<int64_t>(is_lowest ? lowest : ~lowest)}), {})
      .as(dtype);
}

// Writes formulas of running folds that go along one axis in one direction.
class Running {
 public:
  Running(GraphBuilder& build, const Cumsum& op, ValueId input)
      : build_(build), op_(op), algebra_(build, build.dtype(input)), x_(algebra_, input) {}

  // The totals of the elements before each.
  ValueId exclusive_totals() {
    const Tensor start = empty_total(op_.mode, build_.dtype(x_.value()));
    const Symbol totals = fold(op_.mode, of(part(x_.value(), false, op_.reverse)));
    return joined(build_.add(Constant{start}, {}), totals.value(), op_.reverse);
  }

  // Each element moves on by one place, and a zero takes the first.
  ValueId shifted(ValueId value, bool backward) {
    return joined(build_.zero(build_.dtype(value)), part(value, false, backward), backward);
  }

  // The position of the element that each running extreme is: of equals, the latest.
  ValueId extreme_positions() {
    const Symbol positions = of(positions_along(build_, x_.value(), op_.axis));
    const Symbol never =
        of(build_.integers({op_.reverse ? std::numeric_limits<int64_t>::max() : 0}));
    const Symbol is_extreme = (x_ == fold(op_.mode, x_)) | (x_ != x_);
    return fold(op_.reverse ? CumsumMode::kMin : CumsumMode::kMax,
                where(is_extreme, positions, never))
        .value();
  }

  // A running product is that of the zeros times that of the others. Dividing serves for the
  // others. Up to two zeros are kept as factors, since the second derivative depends on them.
  ValueId product_jvp(ValueId tangent) {
    const Symbol t = of(tangent);
    const Symbol count = zeros_so_far();
    const Symbol of_zeros = sum(where(x_ == 0, t, 0));
    const Symbol of_two = sum(where(x_ == 0, x_, 0)) * of_zeros - sum(where(x_ == 0, x_ * t, 0));
    const Symbol others = fold(CumsumMode::kProduct, nonzero());
    return (fold(CumsumMode::kProduct, x_) * sum(where(x_ == 0, 0, t / nonzero())) +
            where(count == 1, others * of_zeros, where(count == 2, others * of_two, 0)))
        .value();
  }

  ValueId product_transpose(ValueId cotangent) {
    const Symbol g = of(cotangent);
    const Symbol count = zeros_so_far();
    const Symbol weighted = g * fold(CumsumMode::kProduct, nonzero());
    const Symbol with_two = where(count == 2, weighted, 0);
    const Symbol at_zeros =
        sum_back(where(count == 1, weighted, with_two * sum(where(x_ == 0, x_, 0)))) -
        x_ * sum_back(with_two);
    return where(x_ == 0, at_zeros, sum_back(g * fold(CumsumMode::kProduct, x_)) / nonzero())
        .value();
  }

 private:
  Symbol of(ValueId value) { return {algebra_, value}; }
  Symbol fold(CumsumMode mode, Symbol value) {
    return of(build_.add(Cumsum{op_.axis, false, op_.reverse, mode}, {value.value()}));
  }
  Symbol sum(Symbol value) { return fold(CumsumMode::kSum, value); }
  Symbol sum_back(Symbol value) {
    return of(build_.add(Cumsum{op_.axis, false, !op_.reverse}, {value.value()}));
  }
  Symbol nonzero() { return where(x_ == 0, 1, x_); }
  Symbol zeros_so_far() { return sum(where(x_ == 0, 1, 0)); }

  // The first element alone, or all but the last.
  ValueId part(ValueId value, bool first_alone, bool backward) {
    const SliceItem item = {.axis = op_.axis, .has_begin = backward, .has_end = !backward};
    return build_.slice({item}, {value, build_.integers({first_alone == backward ? -1 : 1})});
  }

  ValueId joined(ValueId start, ValueId rest, bool backward) {
    const ValueId first = build_.broadcast_like(start, part(x_.value(), true, backward));
    return build_.add(Concat{op_.axis},
                      backward ? std::vector{rest, first} : std::vector{first, rest});
  }

  GraphBuilder& build_;
  const Cumsum& op_;
  GraphAlgebra algebra_;
  Symbol x_;
};

}  // namespace

void Cumsum::fields(Fields& field) {
  constexpr std::string_view kModes[] = {"sum", "product", "max", "min"};
  field("axis", axis);
  field("exclusive", exclusive);
  field("reverse", reverse);
  field("mode", mode, kModes);
}

ValueInfo Cumsum::infer(Infos inputs) const {
  expect_inputs(inputs, 1);
  normalize_axis(axis, inputs[0]->shape.size());
  return {inputs[0]->dtype, inputs[0]->shape};
}

Tensor Cumsum::evaluate(Tensors inputs, const ValueInfo& result) const {
  if (inputs[0].size() == 0) return inputs[0];
  const Tensor input = inputs[0].as(accumulator_of(result.dtype));
  const Tensor totals =
      Tensor::copy_of(broadcast_view(empty_total(mode, result.dtype), result.shape), input.dtype);
  constexpr std::array kFolds = {Pointwise::kAdd, Pointwise::kMul, Pointwise::kMax,
                                 Pointwise::kMin};
  const PointwiseLoop combine = pointwise_loop(kFolds.at(static_cast<size_t>(mode)), input.dtype);
  const AxisLines lines(result.shape, axis);
  const int64_t bytes = item_size(input.dtype);
  const int64_t lag = exclusive ? 1 : 0;
  // Lines that lie side by side advance together.
  for (int64_t line = 0; line < lines.count; line += lines.step) {
    const auto at = [&](const Tensor& tensor, int64_t turn) {
      return tensor.data.get() +
             (lines.element(line, reverse ? lines.length - 1 - turn : turn) * bytes);
    };
    if (lag < lines.length) std::copy_n(at(input, 0), lines.step * bytes, at(totals, lag));
    for (int64_t turn = lag + 1; turn < lines.length; ++turn) {
      check_interrupt();
      const std::array<const void*, 2> arguments = {at(totals, turn - 1), at(input, turn - lag)};
      combine(arguments.data(), at(totals, turn), lines.step);
    }
  }
  return totals.as(carrier_of(result.dtype));
}

ValueId Cumsum::vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
  GraphBuilder& build = node.builder;
  if (mode == CumsumMode::kSum) return build.add(Cumsum{axis, exclusive, !reverse}, {cotangent});
  Running running(build, *this, node.inputs[0]);
  if (exclusive) cotangent = running.shifted(cotangent, !reverse);
  if (mode == CumsumMode::kProduct)
    return build.conj(running.product_transpose(build.conj(cotangent)));
  return add_along(build, node.inputs[0], cotangent, running.extreme_positions(), axis);
}

ValueId Cumsum::jvp(Derivation& node, Tangents tangents) const {
  if (mode == CumsumMode::kSum) return node.reapply(tangents[0]);
  Running running(node.builder, *this, node.inputs[0]);
  const ValueId inclusive =
      mode == CumsumMode::kProduct
          ? running.product_jvp(tangents[0])
          : take_along(node.builder, tangents[0], running.extreme_positions(), axis);
  return exclusive ? running.shifted(inclusive, reverse) : inclusive;
}

ValueId Cumsum::batch(Batching& node) const {
  return node.builder.add(Cumsum{past_batch(axis), exclusive, reverse, mode}, node.inputs);
}

GraphPtr Cumsum::decomposition(Infos inputs) const {
  if (!exclusive) return nullptr;
  GraphBuilder build(std::array<ValueInfo, 1>{*inputs[0]});
  return build.returning(Running(build, *this, 0).exclusive_totals());
}

}  // namespace einjit::ops
