#pragma once

#include "core/pointwise.h"
#include "jit/x64/vector_code.h"

namespace einjit::jit::x64 {

// A mode that takes more than a few instructions, of x and perhaps y, in the code's lane type.
// Within 4 ULP, and right on NaN, infinities, signed zeros and subnormals. A power, a root or a
// logarithm that the lanes can hold is exact.
Value vector_math(VectorCode& code, Pointwise mode, Value x, Value y);

}  // namespace einjit::jit::x64
