#pragma once

#include "ops/rules.h"

namespace einjit::ops {

struct GetVarShape {
  std::optional<int> axis;

  static constexpr bool kIsSource = true;

  void fields(Fields& field) { field("axis", axis); }

  ValueInfo infer(Infos inputs) const {
    expect_inputs(inputs, 1);
    const Sizes extents = extents_asked(inputs[0]->shape);
    ValueInfo result{DType::kInt64, {std::ssize(extents)}};
    auto& elements = result.elements.emplace(extents.size());
    for (size_t i = 0; i < extents.size(); ++i) {
      if (extents[i] >= 0) elements[i] = extents[i];
    }
    return result;
  }

  Tensor evaluate(Tensors inputs, const ValueInfo& /*result*/) const {
    return Tensor::vector_of(extents_asked(inputs[0].shape));
  }

 private:
  Sizes extents_asked(const Sizes& shape) const {
    return axis ? Sizes{shape[normalize_axis(*axis, shape.size())]} : shape;
  }
};

}  // namespace einjit::ops
