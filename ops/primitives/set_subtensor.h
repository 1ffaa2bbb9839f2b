#pragma once

#include "ops/rules.h"

namespace einjit::ops {

// A copy of the first input with the second broadcast into the slice; the items' values follow.
struct SetSubtensor {
  std::vector<SliceItem> items;

  static constexpr size_t kFirstShapeInput = 2;

  void fields(Fields& field) { slice_fields(field, items); }

  ValueInfo infer(Infos inputs) const {
    expect_at_least(inputs, 2);
    const ValueInfo& base = *inputs[0];
    expect_broadcast(inputs[1]->shape,
                     shape_of(resolve_slices(items, base.shape, inputs.subspan(2))));
    return {base.dtype, base.shape};
  }

  Tensor evaluate(Tensors inputs, const ValueInfo& /*result*/) const {
    Tensor copy = Tensor::copy_of(inputs[0].view(), inputs[0].dtype);
    const View place = slice_view(copy, items, inputs.subspan(2));
    copy_view(broadcast_view(inputs[1], place.layout.shape), place);
    return copy;
  }

  ValueId vjp(Derivation& node, ValueId cotangent, int input) const {
    GraphBuilder& build = node.builder;
    if (input == 0) {
      return build.add(
          *this, followed_by({cotangent, build.zero(build.dtype(cotangent))}, node.inputs, 2));
    }
    const ValueId slice = build.slice(items, followed_by({cotangent}, node.inputs, 2));
    return build.sum_like(slice, node.inputs[1]);
  }

  ValueId jvp(Derivation& node, Tangents tangents) const {
    return node.builder.add(
        *this,
        followed_by({node.or_zeros(tangents, 0), node.or_zeros(tangents, 1)}, node.inputs, 2));
  }

  ValueId batch(Batching& node) const {
    size_t slice_rank = node.shape.size();
    for (const SliceItem& item : items) slice_rank -= item.has_index ? 1 : 0;
    const std::vector tensors = {node.spread(0, node.shape.size()), node.aligned(1, slice_rank)};
    return node.builder.add(SetSubtensor{past_batch(items)}, followed_by(tensors, node.inputs, 2));
  }
};

}  // namespace einjit::ops
