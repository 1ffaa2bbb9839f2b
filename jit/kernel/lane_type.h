#pragma once

#include <optional>
#include <span>

#include "jit/kernel/nest.h"

namespace einjit::jit {

// The type that sets how many elements a vector of generated code has for this computation:
// float32, float64, complex64 or complex128. An integer counts as the float of its size, and a
// value of another size takes half a register or two. A complex result with real lanes is
// computed part by part. There is none when the generator declines.
std::optional<DType> lane_type(const Expr& body, std::span<const Operand> inputs,
                               const Operand& output, bool folds);

// Whether the computation only moves bits, so that its dtype matters by size alone.
bool is_plain_copy(const Expr& body, std::span<const Operand> inputs, const Operand& output,
                   bool folds);

}  // namespace einjit::jit
