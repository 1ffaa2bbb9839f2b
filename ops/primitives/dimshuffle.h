#pragma once

#include <utility>

#include "ops/rules.h"

namespace einjit::ops {

// Per axis of the result, the input's axis, or -1 for a new one. One of extent 1 may be left out.
struct Dimshuffle {
  std::vector<int> pattern;

  void fields(Fields& field) { field("pattern", pattern); }

  ValueInfo infer(Infos inputs) const {
    expect_inputs(inputs, 1);
    Sizes left = inputs[0]->shape;
    std::vector<bool> claimed(left.size());
    Sizes shape;
    for (const int axis : pattern) {
      if (axis < -1) throw ValueError(concat("a pattern holds axes and -1, not ", axis));
      shape.push_back(axis < 0 ? Size(1) : std::exchange(left[claim_axis(axis, claimed)], 1));
    }
    for (size_t axis = 0; axis < left.size(); ++axis) {
      if (!unify(left[axis], 1)) {
        throw ValueError(concat("axis ", axis, " cannot be removed: its size is ", left[axis]));
      }
    }
    return rearranged(*inputs[0], std::move(shape));
  }

  Tensor evaluate(Tensors inputs, const ValueInfo& result) const {
    const View source = inputs[0].view();
    View shuffled{source.data, {source.layout.dtype, result.shape}};
    for (const int axis : pattern) {
      shuffled.layout.strides.push_back(axis < 0 ? 0 : source.layout.strides[axis]);
    }
    return Tensor::copy_of(shuffled, inputs[0].dtype);
  }

  ValueId vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
    std::vector<int> inverse(node.builder.rank(node.inputs[0]), -1);
    for (int axis = 0; axis < std::ssize(pattern); ++axis) {
      if (pattern[axis] >= 0) inverse[pattern[axis]] = axis;
    }
    return node.builder.shuffle(cotangent, inverse);
  }

  static ValueId jvp(Derivation& node, Tangents tangents) { return node.reapply(tangents[0]); }

  ValueId batch(Batching& node) const {
    std::vector<int> whole = {0};
    for (const int axis : pattern) whole.push_back(past_batch(axis));
    return node.builder.shuffle(node.inputs[0], whole);
  }
};

}  // namespace einjit::ops
