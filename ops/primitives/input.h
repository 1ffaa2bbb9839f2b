#pragma once

#include "ops/rules.h"

namespace einjit::ops {

// The graph's next input. With `cast`, the array is converted to that dtype as it is loaded.
struct Input {
  std::optional<DType> cast;
  std::optional<int> ndim;

  static constexpr bool kIsSource = true;

  void fields(Fields& field) {
    field("cast", cast);
    field("ndim", ndim);
  }

  // The walkers hand an Input its argument as if it were an input.
  ValueInfo infer(Infos inputs) const {
    expect_inputs(inputs, 1);
    const ValueInfo& given = *inputs[0];
    if (ndim && *ndim != std::ssize(given.shape)) {
      throw ValueError(concat("the input must have rank ", *ndim, ", not ", given.shape.size()));
    }
    const DType dtype = cast.value_or(given.dtype);
    return dtype == given.dtype ? given : ValueInfo{dtype, given.shape};
  }

  static Tensor evaluate(Tensors inputs, const ValueInfo& result) {
    return inputs[0].as(result.dtype).as(carrier_of(result.dtype));
  }
};

}  // namespace einjit::ops
