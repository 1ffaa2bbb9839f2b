#pragma once

#include "ops/primitives/set_subtensor.h"
#include "ops/rules.h"

namespace einjit::ops {

// Inputs: the tensor, then each item's values.
struct Subtensor {
  std::vector<SliceItem> items;

  static constexpr size_t kFirstShapeInput = 1;

  void fields(Fields& field) { slice_fields(field, items); }

  ValueInfo infer(Infos inputs) const {
    expect_at_least(inputs, 1);
    const ValueInfo& source = *inputs[0];
    const std::vector<AxisSlice> slices = resolve_slices(items, source.shape, inputs.subspan(1));
    ValueInfo result{source.dtype, shape_of(slices)};
    if (!source.elements || slices.empty() || slices[0].count < 0) return result;
    auto& elements = result.elements.emplace();
    for (int64_t i = 0; i < slices[0].count; ++i) {
      elements.push_back((*source.elements)[slices[0].start + i * slices[0].step]);
    }
    return result;
  }

  Tensor evaluate(Tensors inputs, const ValueInfo& /*result*/) const {
    return Tensor::copy_of(slice_view(inputs[0], items, inputs.subspan(1)), inputs[0].dtype);
  }

  ValueId vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
    const ValueId zeros = node.builder.zeros_like(node.inputs[0]);
    return node.builder.add(SetSubtensor{items}, followed_by({zeros, cotangent}, node.inputs, 1));
  }

  static ValueId jvp(Derivation& node, Tangents tangents) { return node.reapply(tangents[0]); }
  ValueId batch(Batching& node) const {
    return node.builder.add(Subtensor{past_batch(items)}, node.inputs);
  }
};

}  // namespace einjit::ops
