#pragma once

#include "ops/rules.h"

namespace einjit::ops {

// Each element's index along `axis`, in the shape that is given as the input.
struct Iota {
  int axis = 0;
  DType dtype = DType::kInt64;

  static constexpr bool kIsSource = true;
  static constexpr size_t kFirstShapeInput = 0;

  void fields(Fields& field) {
    field("axis", axis);
    field("dtype", dtype);
  }

  ValueInfo infer(Infos inputs) const {
    expect_inputs(inputs, 1);
    ValueInfo result{dtype, shape_from(*inputs[0])};
    normalize_axis(axis, result.shape.size());
    return result;
  }

  Tensor evaluate(Tensors /*inputs*/, const ValueInfo& result) const {
    if (element_count(result.shape) == 0) return Tensor::zeros(carrier_of(dtype), result.shape);
    const int along = normalize_axis(axis, result.shape.size());
    Dims line(result.shape.size(), 1);
    line[along] = result.shape[along];
    const Tensor indices = Tensor::zeros(DType::kInt64, line);
    for (int64_t i = 0; i < line[along]; ++i) indices.elements<int64_t>()[i] = i;
    return Tensor::copy_of(broadcast_view(indices.as(dtype), result.shape), carrier_of(dtype));
  }
};

}  // namespace einjit::ops
