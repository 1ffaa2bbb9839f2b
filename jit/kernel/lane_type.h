#pragma once

#include <optional>
#include <span>

#include "jit/kernel/nest.h"

namespace einjit::jit {

// The type that generated code keeps in its vector lanes for this computation: float32, float64,
// complex64 or complex128. Narrower values are held exactly in it, and bools as 0 and 1. There is
// none when the generator cannot express the computation.
std::optional<DType> lane_type(const Expr& body, std::span<const Operand> inputs,
                               const Operand& output, bool folds);

// Whether the computation only moves bits, so that its dtype matters by size alone.
bool is_plain_copy(const Expr& body, std::span<const Operand> inputs, const Operand& output,
                   bool folds);

}  // namespace einjit::jit
