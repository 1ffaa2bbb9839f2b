#pragma once

#include "ops/rules.h"

namespace einjit::ops {

// The identity, with no derivative.
struct StopGradient {
  static ValueInfo infer(Infos inputs) {
    expect_inputs(inputs, 1);
    return *inputs[0];
  }

  static Tensor evaluate(Tensors inputs, const ValueInfo& /*result*/) { return inputs[0]; }

  static ValueId vjp(Derivation& /*node*/, ValueId /*cotangent*/, int /*input*/) {
    return kNoValue;
  }
  static ValueId jvp(Derivation& /*node*/, Tangents /*tangents*/) { return kNoValue; }
  static ValueId batch(Batching& node) { return node.element_by_element(); }
};

}  // namespace einjit::ops
