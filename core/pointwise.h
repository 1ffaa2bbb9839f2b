#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/dtype.h"

namespace einjit {

// NumPy's meanings throughout: integers wrap, max and min propagate NaN, and on bool, add is "or"
// and multiply is "and". And, or, xor and not are bitwise.
enum class Pointwise : uint8_t {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kFloorDiv,
  kMod,
  kPow,
  kMax,
  kMin,
  kLt,
  kLe,
  kEq,
  kNe,
  kGe,
  kGt,
  kAnd,
  kOr,
  kXor,
  kNot,
  kNeg,
  kAbs,
  kSign,
  kFloor,
  kCeil,
  kRound,
  kRelu,
  kConj,
  kReal,
  kImag,
  kExp,
  kLog,
  kLog1p,
  kExpm1,
  kSqrt,
  kRsqrt,
  kTanh,
  kSigmoid,
  kErf,
  kSin,
  kCos,
  kWhere,
  kFma3,
  kFma4,
  kSwitchGt0,
  kAbsGrad,
  kCondLeqMov,
  kLog2,
  kLog10,
  kCbrt,
  kHypot,
  kGaussian,
  kSinh,
  kCosh,
  kSechSquared,
  kLogit,
  kNormalCdf,
  kNormalPdf,
  kCopySign,
  kAtan2,
  kShiftLeft,
  kShiftRight,
  kRandomBits,
  kGelu,
  kSilu,
  kHardSwish,
  kHardSigmoid,
  kRelu6,
  kPrelu,
  kSoftplus,
  kLogSigmoid,
  kLogSumExp,
  kCondLtMov,
};

// Every mode. What each means is its row of core/pointwise_table.cpp.
std::vector<Pointwise> pointwise_modes();

inline constexpr size_t kMaxArity = 4;
int arity_of(Pointwise mode);
// Whether the argument is read as a bool, whatever the type of the others.
constexpr bool is_condition(Pointwise mode, size_t argument) {
  return mode == Pointwise::kWhere && argument == 0;
}
// About how many vector instructions the mode takes on real numbers, a slow one counting as many.
int instructions_of(Pointwise mode);
std::string_view name_of(Pointwise mode);
Pointwise parse_pointwise(std::string_view name);  // Throws ValueError for an unknown name.

// NumPy's promotion of several types, which does not depend on their order.
DType promote_all(std::span<const DType> dtypes);

// Arguments are cast to `argument` (but kWhere's first, to bool), and the op gives `result`.
struct PointwiseTypes {
  DType argument;
  DType result;
};
// Throws TypeError where the mode is not defined for the types.
PointwiseTypes resolve_types(Pointwise mode, std::span<const DType> arguments);

// Applies a mode to `count` dense, aligned elements of `argument` type, which is never a half
// type. `result` may be one of the arguments when their item sizes are equal.
using PointwiseLoop = void (*)(const void* const* arguments, void* result, int64_t count);
PointwiseLoop pointwise_loop(Pointwise mode, DType argument);

// Casts `count` elements as NumPy's unsafe cast does. Any alignment; strides in bytes.
using ConvertLoop = void (*)(const char* from, int64_t from_stride, char* to, int64_t to_stride,
                             int64_t count);
ConvertLoop convert_loop(DType from, DType to);

// Reverses the byte order of `count` dense elements in place.
void swap_bytes(DType dtype, char* data, int64_t count);

}  // namespace einjit
