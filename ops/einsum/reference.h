#pragma once

#include <span>

#include "core/tensor.h"
#include "ops/einsum/equation.h"

namespace einjit {

// The einsum in `dtype`, computed pair by pair in the widest type and given in its carrier type.
Tensor evaluate_einsum(const Equation& equation, std::span<const Tensor> operands, DType dtype);

}  // namespace einjit
