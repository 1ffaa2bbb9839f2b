#include "ops/order/sort.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/interrupt.h"
#include "ops/order/along_axis.h"
#include "ops/primitives/subtensor.h"

namespace einjit::ops {
namespace {

constexpr std::string_view kSortOrders[] = {"ascending", "descending"};

// The start of each line in order, or the positions that those elements had.
Tensor sorted_start(const Tensor& input, int axis, SortOrder order, bool gives_positions,
                    const Dims& shape) {
  Tensor result = Tensor::zeros(gives_positions ? DType::kInt64 : input.dtype, shape);
  if (result.size() == 0) return result;
  std::vector<SortKey> keys = sort_keys(input);
  if (!gives_positions && !is_complex(input.dtype)) {
    for (SortKey& key : keys) key.imag = std::signbit(key.real) ? -1 : 0;
  }
  const AxisLines from(input.shape, axis);
  const AxisLines to(shape, axis);
  const int64_t bytes = item_size(result.dtype);
  Dims positions(from.length);
  uint16_t comparisons = 0;
  for (int64_t line = 0; line < from.count; ++line) {
    const SortKey* own = &keys[from.element(line, 0)];
    std::iota(positions.begin(), positions.end(), 0);
    std::stable_sort(positions.begin(), positions.end(), [&](int64_t a, int64_t b) {
      if (++comparisons == 0) check_interrupt();
      if (order == SortOrder::kDescending) std::swap(a, b);
      return own[a * from.step] < own[b * from.step];
    });
    for (int64_t i = 0; i < to.length; ++i) {
      const char* source = gives_positions
                               ? reinterpret_cast<const char*>(&positions[i])
                               : input.data.get() + (from.element(line, positions[i]) * bytes);
      std::copy_n(source, bytes, result.data.get() + (to.element(line, i) * bytes));
    }
  }
  return result;
}

std::optional<int64_t> k_of(const ValueInfo& value) {
  const std::vector<std::optional<Size>> elements = shape_elements(value);
  if (elements.size() != 1)
    throw ValueError(concat("k must be one integer, not ", elements.size()));
  return elements[0];
}

SortOrder order_for(int64_t k) { return k < 0 ? SortOrder::kDescending : SortOrder::kAscending; }

}  // namespace

void Sort::fields(Fields& field) {
  field("order", order, kSortOrders);
  field("axis", axis);
}

ValueInfo Sort::infer(Infos inputs) const {
  expect_inputs(inputs, 1);
  normalize_axis(axis, inputs[0]->shape.size());
  return {inputs[0]->dtype, inputs[0]->shape};
}

Tensor Sort::evaluate(Tensors inputs, const ValueInfo& result) const {
  return sorted_start(inputs[0], axis, order, false, result.shape);
}

ValueId Sort::vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
  const ValueId positions = node.builder.add(Argsort{order, axis}, node.inputs);
  return add_along(node.builder, node.inputs[0], cotangent, positions, axis);
}

ValueId Sort::jvp(Derivation& node, Tangents tangents) const {
  const ValueId positions = node.builder.add(Argsort{order, axis}, node.inputs);
  return take_along(node.builder, tangents[0], positions, axis);
}

ValueId Sort::batch(Batching& node) const {
  return node.builder.add(Sort{order, past_batch(axis)}, node.inputs);
}

void Argsort::fields(Fields& field) {
  field("order", order, kSortOrders);
  field("axis", axis);
}

ValueInfo Argsort::infer(Infos inputs) const {
  return {DType::kInt64, Sort{order, axis}.infer(inputs).shape};
}

Tensor Argsort::evaluate(Tensors inputs, const ValueInfo& result) const {
  return sorted_start(inputs[0], axis, order, true, result.shape);
}

ValueId Argsort::batch(Batching& node) const {
  return node.builder.add(Argsort{order, past_batch(axis)}, node.inputs);
}

void TopK::fields(Fields& field) {
  field("axis", axis);
  field("indices", indices);
}

ValueInfo TopK::infer(Infos inputs) const {
  expect_inputs(inputs, 2);
  ValueInfo result{indices ? DType::kInt64 : inputs[0]->dtype, inputs[0]->shape};
  Size& extent = result.shape[normalize_axis(axis, result.shape.size())];
  const std::optional<int64_t> k = k_of(*inputs[1]);
  const Size most = extent < 0 ? Size(std::numeric_limits<int64_t>::max()) : extent;
  if (k && (*k > most || *k < -most))
    throw ValueError(concat("k is ", *k, ", but axis ", axis, " has only ", most, " elements"));
  extent = k ? std::abs(*k) : kUnknown;
  return result;
}

Tensor TopK::evaluate(Tensors inputs, const ValueInfo& result) const {
  const int64_t k = *inputs[1].as(DType::kInt64).elements<int64_t>();
  return sorted_start(inputs[0], axis, order_for(k), indices, result.shape);
}

ValueId TopK::vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
  const ValueId positions = node.builder.add(TopK{axis, true}, node.inputs);
  return add_along(node.builder, node.inputs[0], cotangent, positions, axis);
}

ValueId TopK::jvp(Derivation& node, Tangents tangents) const {
  if (tangents[0] == kNoValue) return kNoValue;
  const ValueId positions = node.builder.add(TopK{axis, true}, node.inputs);
  return take_along(node.builder, tangents[0], positions, axis);
}

ValueId TopK::batch(Batching& node) const {
  return node.builder.add(TopK{past_batch(axis), indices}, node.inputs);
}

GraphPtr TopK::decomposition(Infos inputs) const {
  constexpr ValueId kValues = 0;
  GraphBuilder build(std::array<ValueInfo, 2>{*inputs[0], *inputs[1]});
  const ValueId k = build.cast(1, DType::kInt64);
  const auto start = [&](SortOrder order) {
    const ValueId whole = indices ? build.add(Argsort{order, axis}, {kValues})
                                  : build.add(Sort{order, axis}, {kValues});
    return build.slice({{.axis = axis, .has_end = true}}, {whole, build.apply(Pointwise::kAbs, k)});
  };
  if (const std::optional<int64_t> known = k_of(*inputs[1]))
    return build.returning(start(order_for(*known)));
  const ValueId wants_largest = build.apply(Pointwise::kLt, k, build.zero(DType::kInt64));
  const ValueId largest = start(SortOrder::kDescending);
  return build.returning(
      build.apply(Pointwise::kWhere, wants_largest, largest, start(SortOrder::kAscending)));
}

}  // namespace einjit::ops
