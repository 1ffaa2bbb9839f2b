#pragma once

#include "ops/primitives/dimshuffle.h"
#include "ops/rules.h"

namespace einjit::ops {

// Adds or removes axes of extent 1, one after the other.
template <bool kAdds>
struct UnitAxes {
  std::vector<int> axis;

  void fields(Fields& field) { field("axis", axis); }

  ValueInfo infer(Infos inputs) const {
    expect_inputs(inputs, 1);
    return as_shuffle(inputs[0]->shape.size()).infer(inputs);
  }

  static Tensor evaluate(Tensors inputs, const ValueInfo& result) {
    return reshaped(inputs[0], result.shape);
  }

  ValueId vjp(Derivation& node, ValueId cotangent, int input) const {
    return as_shuffle(node.builder.rank(node.inputs[0])).vjp(node, cotangent, input);
  }

  static ValueId jvp(Derivation& node, Tangents tangents) { return node.reapply(tangents[0]); }
  ValueId batch(Batching& node) const { return as_shuffle(node.item_rank(0)).batch(node); }

 private:
  Dimshuffle as_shuffle(size_t rank) const {
    std::vector<int> pattern = all_axes(rank);
    for (const int each : axis) {
      const auto place = pattern.begin() + normalize_axis(each, pattern.size() + (kAdds ? 1 : 0));
      kAdds ? pattern.insert(place, -1) : pattern.erase(place);
    }
    return {pattern};
  }
};

using AddAxis = UnitAxes<true>;
using RemoveAxis = UnitAxes<false>;

}  // namespace einjit::ops
