#pragma once

#include <span>

#include "core/error.h"
#include "ops/builder.h"
#include "ops/fields.h"
#include "ops/geometry.h"

// What the files of ops/primitives/ have in common. Each holds one struct of parameters, whose axes
// may be negative, with these members. `Op` says what the rules must do.
//
//   fields            Names each parameter, if there are any.
//   infer, evaluate
//   vjp, jvp, batch   Unless `kIsSource`: no input's elements reach the result.
//   kFirstShapeInput  If the inputs from there on are shapes or indices.
//   validate          If parameters can be refused before the op has inputs.
//   decomposition     If other ops stand for this one in the JIT and in ONNX.
namespace einjit::ops {

using Infos = std::span<const ValueInfo* const>;
using Tensors = std::span<const Tensor>;
using Tangents = std::span<const ValueId>;

void expect_inputs(Infos inputs, size_t count);
void expect_at_least(Infos inputs, size_t count);

// The promotion of the inputs' dtypes.
DType common_dtype(Infos inputs);

// The elements of a value that is given as a shape, absent where they are not known.
std::vector<std::optional<Size>> shape_elements(const ValueInfo& value);
// The same as extents, refusing negative ones.
Sizes shape_from(const ValueInfo& value);

// The one extent that `a` and `b` both stand for, or nothing when they differ.
std::optional<Size> unify(Size a, Size b);

bool broadcasts_to(const Sizes& from, const Sizes& to);
void expect_broadcast(const Sizes& from, const Sizes& to);

// The tensor as an array of a shape that it broadcasts to.
View broadcast_view(const Tensor& tensor, const Dims& shape);

// The result of an op that keeps the elements in their order, whenever there are few enough.
ValueInfo rearranged(const ValueInfo& input, Sizes shape);

void slice_fields(Fields& field, std::vector<SliceItem>& items);

// `values`, then those of `more` from `first` on.
std::vector<ValueId> followed_by(std::vector<ValueId> values, const std::vector<ValueId>& more,
                                 int first);

// The reference's sums and products are taken in the widest types. Wrapping in 64 bits and then
// cutting gives what wrapping in fewer would.
DType accumulator_of(DType dtype);

// A mode on tensors that broadcast.
Tensor apply_mode(Pointwise mode, Tensors inputs);

// Folds the elements of `input` into `totals`, which has its dtype and broadcasts to its shape.
void fold_into(Pointwise fold, const Tensor& input, const Tensor& totals);

// The same elements in another shape.
inline Tensor reshaped(const Tensor& tensor, const Dims& shape) {
  return {tensor.dtype, shape, tensor.data};
}

}  // namespace einjit::ops
