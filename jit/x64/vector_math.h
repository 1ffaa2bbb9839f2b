#pragma once

#include "core/pointwise.h"
#include "jit/x64/vector_code.h"

namespace einjit::jit::x64 {

// kExp, kLog, kLog1p, kExpm1, kRsqrt, kTanh, kSigmoid, kErf, kSin and kCos of x, and kPow,
// kFloorDiv and kMod of x and y, in the code's lane type. Within 4 ULP, and right on NaN,
// infinities, signed zeros and subnormals.
Value vector_math(VectorCode& code, Pointwise mode, Value x, Value y);

}  // namespace einjit::jit::x64
