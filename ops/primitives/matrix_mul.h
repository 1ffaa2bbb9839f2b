#pragma once

#include "ops/primitives/einsum.h"
#include "ops/rules.h"

namespace einjit::ops {

// The product of two matrices, or with rank 3 of two stacks of them. It never broadcasts.
template <size_t kRank>
struct MatrixProduct {
  bool transpose_a = false;
  bool transpose_b = false;

  void fields(Fields& field) {
    field("transpose_a", transpose_a);
    field("transpose_b", transpose_b);
  }

  ValueInfo infer(Infos inputs) const {
    expect_inputs(inputs, 2);
    const Sizes& a = inputs[0]->shape;
    const Sizes& b = inputs[1]->shape;
    if (a.size() != kRank || b.size() != kRank) {
      throw ValueError(concat("both inputs must have rank ", kRank));
    }
    const auto agreed = [](const char* what, Size first, Size second) {
      const std::optional<Size> extent = unify(first, second);
      if (!extent)
        throw ValueError(concat("the ", what, " sizes ", first, " and ", second, " differ"));
      return *extent;
    };
    const size_t rows = kRank - 2;
    const size_t columns = kRank - 1;
    agreed("inner", a[transpose_a ? rows : columns], b[transpose_b ? columns : rows]);
    ValueInfo result{common_dtype(inputs), Dims(kRank)};
    if (kRank == 3) result.shape[0] = agreed("batch", a[0], b[0]);
    result.shape[rows] = a[transpose_a ? columns : rows];
    result.shape[columns] = b[transpose_b ? rows : columns];
    return result;
  }

  Tensor evaluate(Tensors inputs, const ValueInfo& result) const {
    return as_einsum().evaluate(inputs, result);
  }

  ValueId vjp(Derivation& node, ValueId cotangent, int input) const {
    GraphBuilder& build = node.builder;
    const ValueId other = build.conj(node.inputs[1 - input]);
    if (input == 0) {
      return transpose_a ? build.add(MatrixProduct{transpose_b, true}, {other, cotangent})
                         : build.add(MatrixProduct{false, !transpose_b}, {cotangent, other});
    }
    return transpose_b ? build.add(MatrixProduct{true, transpose_a}, {cotangent, other})
                       : build.add(MatrixProduct{!transpose_a, false}, {other, cotangent});
  }

  static ValueId jvp(Derivation& node, Tangents tangents) { return Einsum::jvp(node, tangents); }
  ValueId batch(Batching& node) const { return as_einsum().batch(node); }

 private:
  Einsum as_einsum() const {
    return {concat(transpose_a ? "...ki," : "...ik,", transpose_b ? "...jk" : "...kj", "->...ij")};
  }
};

using MatrixMul = MatrixProduct<2>;
using BatchedMatrixMul = MatrixProduct<3>;

}  // namespace einjit::ops
