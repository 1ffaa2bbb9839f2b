#pragma once

#include "ops/rules.h"

namespace einjit::ops {

struct GetVarShape {
  std::optional<int> axis;

  static constexpr bool kIsSource = true;

  void fields(Fields& field) { field("axis", axis); }

  ValueInfo infer(Infos inputs) const {
    expect_inputs(inputs, 1);
    const std::span<const int64_t> extents = extents_asked(inputs[0]->shape);
    ValueInfo result{DType::kInt64, {std::ssize(extents)}};
    auto& elements = result.elements.emplace(extents.size());
    for (size_t i = 0; i < extents.size(); ++i) {
      if (extents[i] >= 0) elements[i] = extents[i];
    }
    return result;
  }

  Tensor evaluate(Tensors inputs, const ValueInfo& /*result*/) const {
    const std::span<const int64_t> extents = extents_asked(inputs[0].shape);
    return Tensor::vector_of({extents.begin(), extents.end()});
  }

 private:
  std::span<const int64_t> extents_asked(const Dims& shape) const {
    if (!axis) return shape;
    return std::span(shape).subspan(normalize_axis(*axis, shape.size()), 1);
  }
};

}  // namespace einjit::ops
