#pragma once

#include "core/dtype.h"
#include "jit/x64/vector_code.h"

namespace einjit::jit::x64 {

// Between the raw elements of an array, side by side in a register, and the code's lanes.
Value to_lanes(VectorCode& code, DType from, Value raw);
Value from_lanes(VectorCode& code, DType to, Value lanes);

// The lanes, which hold values of type `from`, as a cast to `to` leaves them.
Value cast_lanes(VectorCode& code, DType from, DType to, Value lanes);

}  // namespace einjit::jit::x64
