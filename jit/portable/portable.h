#pragma once

#include "jit/kernel/kernel.h"

namespace einjit::jit::portable {

// Register tiles for a sum of products of one type. Null for any other nest.
KernelPtr compile_product(const Nest& nest, int vector_axis);

// Evaluates any body a block at a time, one op after another.
KernelPtr compile_interpreted(const Nest& nest);
// What it may need for this nest with any extents and strides.
int64_t most_scratch_bytes(const Nest& nest);

}  // namespace einjit::jit::portable
