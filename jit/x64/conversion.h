#pragma once

#include "jit/x64/lanes.h"

namespace einjit::jit::x64 {

// Between the elements of an array, side by side in one register, and lanes.
Lanes from_elements(VectorCode& code, DType dtype, Value raw);
// Of a register that one element fills, over and over.
Lanes from_repeated(VectorCode& code, DType dtype, Value raw);
Value to_elements(VectorCode& code, const Lanes& x, DType to);

// The values that `convert_loop` gives. Either both types are complex, or neither.
Lanes cast(VectorCode& code, const Lanes& x, DType to);

}  // namespace einjit::jit::x64
