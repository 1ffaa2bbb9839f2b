#pragma once

#include "jit/ir/program.h"
#include "jit/target/target.h"

namespace einjit::jit {

// Words cannot be counted along an open axis. So this narrows the class until each product of two
// narrow matrices has a constant depth, which seldom changes anyway. A matrix that few rows use
// counts only if it lies along the depth, as weights do and a growing cache of values does not.
void fix_narrow_depths(const Program& program, const Target& target);

// Restates sums of products of bytes so that dot products can run them: in int32, and of the bytes
// alone. A zero point becomes a correction in the epilogue, from the other factor's sums. So does
// the 128 that makes one factor signed and the other unsigned, where the target needs that.
//
// Integers wrap, so every result stays as it was.
void multiply_bytes(Program& program, const Target& target);

}  // namespace einjit::jit
