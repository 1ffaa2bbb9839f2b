#pragma once

#include "ops/rules.h"

namespace einjit::ops {

// An op has one result, so those that compute several arrays give a vector of bytes. This takes an
// array out of it. The vector is of float64, so that a derivative reaches the op that made it.
struct Unpack {
  int64_t offset = 0;  // In bytes.
  DType dtype = DType::kFloat64;
  Dims shape;

  static constexpr int64_t kAlignment = 64;
  static ValueInfo vector_of(int64_t bytes) {
    return {DType::kFloat64, Dims{ceil_div(bytes, sizeof(double))}};
  }

  void fields(Fields& field) {
    field("offset", offset);
    field("dtype", dtype);
    field("shape", shape);
  }

  void validate() const {
    if (offset < 0 || offset % kAlignment != 0 || !all_known(shape) || is_half(dtype))
      throw ValueError("Unpack needs an aligned offset, a shape, and a dtype that is not a half");
  }

  ValueInfo infer(Infos inputs) const {
    expect_inputs(inputs, 1);
    const ValueInfo& packed = *inputs[0];
    if (packed.dtype != DType::kFloat64 || packed.shape.size() != 1 || !all_known(packed.shape) ||
        checked_mul(element_count(shape), item_size(dtype)) >
            checked_mul(int64_t{packed.shape[0]}, item_size(packed.dtype)) - offset)
      throw ValueError("it does not hold the array");
    return {dtype, shape};
  }

  Tensor evaluate(Tensors inputs, const ValueInfo& /*result*/) const {
    return {dtype, shape, {inputs[0].data, inputs[0].data.get() + offset}};
  }

  static ValueId vjp(Derivation& node, ValueId /*cotangent*/, int /*input*/) {
    return node.builder.zeros_like(node.inputs[0]);  // That op then refuses.
  }
  static ValueId jvp(Derivation& /*node*/, Tangents /*tangents*/) { return kNoValue; }
  static ValueId batch(Batching& /*node*/) { throw TypeError("Unpack is mapped item by item"); }
};

}  // namespace einjit::ops
