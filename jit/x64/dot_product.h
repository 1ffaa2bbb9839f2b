#pragma once

#include <array>

#include "jit/kernel/nest.h"
#include "jit/x64/vector_code.h"

namespace einjit::jit::x64 {

// Adds the product of two vectors of words to `sum`, which is in the register `target`. Without the
// instruction, the words are taken apart first.
Value add_dot(VectorCode& code, Dot dot, bool has_instruction, std::array<Value, 2> words,
              Value sum, int target);

}  // namespace einjit::jit::x64
