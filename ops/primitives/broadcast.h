#pragma once

#include "ops/rules.h"

namespace einjit::ops {

// To the shape that is the second input.
struct Broadcast {
  static constexpr size_t kFirstShapeInput = 1;

  static ValueInfo infer(Infos inputs) {
    expect_inputs(inputs, 2);
    const Sizes& from = inputs[0]->shape;
    Sizes shape = shape_from(*inputs[1]);
    expect_broadcast(from, shape);
    auto extent = shape.end() - std::ssize(from);
    for (const Size given : from) {
      if (given >= 0 && given != 1) *extent = given;
      ++extent;
    }
    return rearranged(*inputs[0], std::move(shape));
  }

  static Tensor evaluate(Tensors inputs, const ValueInfo& result) {
    if (inputs[0].shape == result.shape) return inputs[0];
    return Tensor::copy_of(broadcast_view(inputs[0], result.shape), inputs[0].dtype);
  }

  static ValueId vjp(Derivation& node, ValueId cotangent, int /*input*/) {
    return node.builder.sum_like(cotangent, node.inputs[0]);
  }

  static ValueId jvp(Derivation& node, Tangents tangents) { return node.reapply(tangents[0]); }

  static ValueId batch(Batching& node) {
    return node.builder.add(Broadcast{},
                            {node.aligned(0, node.shape.size()), node.shape_of_batch(node.shape)});
  }
};

}  // namespace einjit::ops
