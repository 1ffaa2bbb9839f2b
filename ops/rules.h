#pragma once

#include <span>

#include "core/error.h"
#include "ops/ops.h"

// What the files that give each op its meaning have in common. Each specialises `OpOf::infer` and
// `OpOf::evaluate` for its family of ops; ops/derivatives/ does the same for `vjp` and `jvp`.
namespace einjit::ops {

using Infos = std::span<const ValueInfo* const>;
using Tensors = std::span<const Tensor>;
using Tangents = std::span<const ValueId>;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names of types and macros.
// clang-format off
#define EINJIT_FOR_EACH_OP(APPLY)                                                             \
  APPLY(Input) APPLY(Constant) APPLY(GetVarShape) APPLY(Reduce) APPLY(RemoveAxis)             \
  APPLY(AddAxis) APPLY(Dimshuffle) APPLY(Reshape) APPLY(Broadcast) APPLY(Concat)              \
  APPLY(Subtensor) APPLY(SetSubtensor) APPLY(Diagonal) APPLY(MatrixMul)                       \
  APPLY(BatchedMatrixMul) APPLY(Einsum) APPLY(Elemwise) APPLY(TypeCvt) APPLY(Iota)            \
  APPLY(StopGradient) APPLY(CustomGrad)

// A specialisation must be declared before the vtable that holds it is made.
#define EINJIT_DECLARE_RULES(Name)                                                            \
  template <> ValueInfo OpOf<Name>::infer(Infos inputs) const;                                \
  template <> Tensor OpOf<Name>::evaluate(Tensors inputs, const ValueInfo& result) const;     \
  template <> ValueId OpOf<Name>::vjp(Derivation& node, ValueId cotangent, int input) const;  \
  template <> ValueId OpOf<Name>::jvp(Derivation& node, Tangents tangents) const;
// clang-format on
EINJIT_FOR_EACH_OP(EINJIT_DECLARE_RULES)
#undef EINJIT_DECLARE_RULES
// NOLINTEND(bugprone-macro-parentheses)

void expect_inputs(Infos inputs, size_t count);
void expect_at_least(Infos inputs, size_t count);

// The promotion of the inputs' dtypes.
DType common_dtype(Infos inputs);

// The elements of a value that is given as a shape, absent where they are not known.
std::vector<std::optional<int64_t>> shape_elements(const ValueInfo& value);
// The same as extents, refusing negative ones.
Dims shape_from(const ValueInfo& value);

// The one extent that `a` and `b` both stand for, or nothing when they differ.
std::optional<int64_t> unify(int64_t a, int64_t b);

bool broadcasts_to(const Dims& from, const Dims& to);
void expect_broadcast(const Dims& from, const Dims& to);

// The tensor as an array of a shape that it broadcasts to.
View broadcast_view(const Tensor& tensor, const Dims& shape);

// The same elements in another shape.
inline Tensor reshaped(const Tensor& tensor, const Dims& shape) {
  return {tensor.dtype, shape, tensor.data};
}

}  // namespace einjit::ops
