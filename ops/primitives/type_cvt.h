#pragma once

#include "ops/rules.h"

namespace einjit::ops {

// A cast to a half type rounds, although the value is then carried in float32.
struct TypeCvt {
  DType dtype = DType::kFloat32;

  void fields(Fields& field) { field("dtype", dtype); }

  ValueInfo infer(Infos inputs) const {
    expect_inputs(inputs, 1);
    ValueInfo result{dtype, inputs[0]->shape};
    if (!inputs[0]->elements || is_inexact(result.dtype)) return result;
    result.elements = inputs[0]->elements;
    for (std::optional<Size>& element : *result.elements) {
      if (element) element = converted(*element);
    }
    return result;
  }

  Tensor evaluate(Tensors inputs, const ValueInfo& /*result*/) const {
    return inputs[0].as(dtype).as(carrier_of(dtype));
  }

  static ValueId vjp(Derivation& /*node*/, ValueId cotangent, int /*input*/) { return cotangent; }
  static ValueId jvp(Derivation& /*node*/, Tangents tangents) { return tangents[0]; }
  static ValueId batch(Batching& node) { return node.element_by_element(); }

 private:
  std::optional<Size> converted(Size element) const {
    const auto of = [&](int64_t value) {
      return Tensor::vector_of({value}).as(dtype).as(DType::kInt64).elements<int64_t>()[0];
    };
    if (!element.is_open()) return of(element);
    const bool fits =
        of(element.least()) == element.least() && of(element.most()) == element.most();
    return fits ? std::optional(element) : std::nullopt;
  }
};

}  // namespace einjit::ops
