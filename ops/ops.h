#pragma once

#include <string_view>
#include <vector>

#include "ops/indexing/family.h"
#include "ops/make.h"
#include "ops/order/family.h"
#include "ops/primitives/broadcast.h"
#include "ops/primitives/concat.h"
#include "ops/primitives/constant.h"
#include "ops/primitives/custom_grad.h"
#include "ops/primitives/diagonal.h"
#include "ops/primitives/dimshuffle.h"
#include "ops/primitives/einsum.h"
#include "ops/primitives/elemwise.h"
#include "ops/primitives/get_var_shape.h"
#include "ops/primitives/input.h"
#include "ops/primitives/iota.h"
#include "ops/primitives/matrix_mul.h"
#include "ops/primitives/reduce.h"
#include "ops/primitives/reshape.h"
#include "ops/primitives/set_subtensor.h"
#include "ops/primitives/stop_gradient.h"
#include "ops/primitives/subtensor.h"
#include "ops/primitives/type_cvt.h"
#include "ops/primitives/unit_axes.h"
#include "ops/traced/family.h"
#include "ops/windows/family.h"

// Every op. Each is a struct of parameters with its rules, as ops/rules.h describes.
// clang-format off
#define EINJIT_FOR_EACH_OP(APPLY)                                                     \
  APPLY(Input) APPLY(Constant) APPLY(GetVarShape) APPLY(Reduce) APPLY(RemoveAxis)     \
  APPLY(AddAxis) APPLY(Dimshuffle) APPLY(Reshape) APPLY(Broadcast) APPLY(Concat)      \
  APPLY(Subtensor) APPLY(SetSubtensor) APPLY(Diagonal) APPLY(MatrixMul)               \
  APPLY(BatchedMatrixMul) APPLY(Einsum) APPLY(Elemwise) APPLY(TypeCvt) APPLY(Iota)    \
  APPLY(StopGradient) APPLY(CustomGrad)                                               \
  EINJIT_FOR_EACH_INDEXING_OP(APPLY) EINJIT_FOR_EACH_ORDER_OP(APPLY)                  \
  EINJIT_FOR_EACH_WINDOWS_OP(APPLY) EINJIT_FOR_EACH_TRACED_OP(APPLY)
// clang-format on

namespace einjit {

#define EINJIT_ENUMERATOR(Name) k##Name,
enum class OpKind : uint8_t { EINJIT_FOR_EACH_OP(EINJIT_ENUMERATOR) };
#undef EINJIT_ENUMERATOR

// Without those of ops/traced/.
std::vector<OpKind> op_kinds();
std::string_view name_of(OpKind kind);
bool is_shape_input(OpKind kind, size_t input);

}  // namespace einjit
