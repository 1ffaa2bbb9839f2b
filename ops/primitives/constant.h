#pragma once

#include "ops/rules.h"

namespace einjit::ops {

struct Constant {
  Tensor value;

  static constexpr bool kIsSource = true;

  void fields(Fields& field) { field("value", value); }

  void validate() const {
    if (!value.data) throw ValueError("Constant needs a value");
  }

  ValueInfo infer(Infos inputs) const {
    expect_inputs(inputs, 0);
    return info_of(value);
  }

  Tensor evaluate(Tensors /*inputs*/, const ValueInfo& result) const {
    return value.as(carrier_of(result.dtype));
  }
};

}  // namespace einjit::ops
