#include "ops/order/search.h"

#include <array>

#include "core/interrupt.h"
#include "ops/order/along_axis.h"
#include "ops/primitives/reduce.h"

namespace einjit::ops {

template <bool kLargest>
ValueInfo ArgExtreme<kLargest>::infer(Infos inputs) const {
  expect_inputs(inputs, 1);
  return {DType::kInt64, Reduce{ReduceMode::kMax, axis}.infer(inputs).shape};
}

template <bool kLargest>
Tensor ArgExtreme<kLargest>::evaluate(Tensors inputs, const ValueInfo& result) const {
  Tensor positions = Tensor::zeros(DType::kInt64, result.shape);
  if (positions.size() == 0) return positions;
  const std::vector<SortKey> keys = sort_keys(inputs[0]);
  const AxisLines lines(inputs[0].shape, axis);
  for (int64_t line = 0; line < lines.count; ++line) {
    check_interrupt();
    const SortKey* own = &keys[lines.element(line, 0)];
    int64_t& best = positions.elements<int64_t>()[line];
    for (int64_t i = 1; i < lines.length && own[best * lines.step].nans == 0; ++i) {
      const SortKey& next = own[i * lines.step];
      const SortKey& held = own[best * lines.step];
      if (next.nans != 0 || (kLargest ? next > held : next < held)) best = i;
    }
  }
  return positions;
}

template <bool kLargest>
ValueId ArgExtreme<kLargest>::batch(Batching& node) const {
  return node.builder.add(ArgExtreme{past_batch(axis)}, node.inputs);
}

template <bool kLargest>
GraphPtr ArgExtreme<kLargest>::decomposition(Infos inputs) const {
  if (!is_complex(inputs[0]->dtype)) return nullptr;
  GraphBuilder build(std::array<ValueInfo, 1>{*inputs[0]});
  GraphAlgebra algebra(build, inputs[0]->dtype);
  const Symbol x(algebra, 0);
  const Reduce fold = {kLargest ? ReduceMode::kMax : ReduceMode::kMin, axis};
  const Symbol found = (x == Symbol(algebra, build.add(fold, {x.value()}))) | (x != x);
  const ValueId past_end = build.extent_of(x.value(), normalize_axis(axis, build.rank(x.value())));
  const ValueId positions = build.apply(Pointwise::kWhere, found.value(),
                                        positions_along(build, x.value(), axis), past_end);
  return build.returning(build.add(Reduce{ReduceMode::kMin, axis}, {positions}));
}

template struct ArgExtreme<true>;
template struct ArgExtreme<false>;

void Searchsorted::fields(Fields& field) {
  constexpr std::string_view kSides[] = {"left", "right"};
  field("side", side, kSides);
}

ValueInfo Searchsorted::infer(Infos inputs) {
  expect_inputs(inputs, 2);
  const Sizes& table = inputs[0]->shape;
  if (table.empty()) throw ValueError("the sorted input needs an axis");
  ValueInfo result{DType::kInt64, inputs[1]->shape};
  for (size_t axis = 0; axis + 1 < table.size(); ++axis) {
    const std::optional<Size> extent =
        axis < result.shape.size() ? unify(table[axis], result.shape[axis]) : std::nullopt;
    if (!extent) {
      throw ValueError(concat("the values' shape ", format_shape(inputs[1]->shape),
                              " must start with all but the last axis of the sorted input's, ",
                              format_shape(table)));
    }
    result.shape[axis] = *extent;
  }
  return result;
}

// The halving is the one that compiled plans do, so that they also agree on an unsorted table.
Tensor Searchsorted::evaluate(Tensors inputs, const ValueInfo& result) const {
  Tensor positions = Tensor::zeros(DType::kInt64, result.shape);
  if (positions.size() == 0 || inputs[0].size() == 0) return positions;
  const DType dtype = promote(inputs[0].dtype, inputs[1].dtype);
  const std::vector<SortKey> tables = sort_keys(inputs[0].as(dtype));
  const std::vector<SortKey> values = sort_keys(inputs[1].as(dtype));
  const int64_t length = inputs[0].shape.back();
  const int64_t values_per_table = std::ssize(values) / (std::ssize(tables) / length);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    check_interrupt();
    const SortKey* table = &tables[i / values_per_table * length];
    const auto is_past = [&](int64_t at) {
      return side == SearchSide::kLeft ? table[at] < values[i] : table[at] <= values[i];
    };
    int64_t low = 0;
    for (int64_t left = length; left > 1; left -= left / 2)
      low += is_past(low + (left / 2) - 1) ? left / 2 : 0;
    positions.elements<int64_t>()[i] = low + (is_past(low) ? 1 : 0);
  }
  return positions;
}

ValueId Searchsorted::batch(Batching& node) const {
  GraphBuilder& build = node.builder;
  const int table_axes = static_cast<int>(node.item_rank(0)) - 1;
  if (node.is_batched[0])
    return build.add(*this, {node.inputs[0], node.spread(1, node.item_rank(1))});
  // The batch passes the axes that the values share with the table, and comes back.
  std::vector<int> inward = all_axes(node.item_rank(1) + 1);
  std::vector<int> outward = inward;
  std::rotate(inward.begin(), inward.begin() + 1, inward.begin() + table_axes + 1);
  std::rotate(outward.begin(), outward.begin() + table_axes, outward.begin() + table_axes + 1);
  return build.shuffle(build.add(*this, {node.inputs[0], build.shuffle(node.inputs[1], inward)}),
                       outward);
}

GraphPtr Searchsorted::decomposition(Infos inputs) const {
  if (inputs[0]->dtype == inputs[1]->dtype) return nullptr;
  GraphBuilder build(std::array<ValueInfo, 2>{*inputs[0], *inputs[1]});
  const DType dtype = common_dtype(inputs);
  return build.returning(build.add(*this, {build.cast(0, dtype), build.cast(1, dtype)}));
}

}  // namespace einjit::ops
