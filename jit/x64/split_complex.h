#pragma once

#include <span>

#include "jit/kernel/nest.h"

namespace einjit::jit::x64 {

// A body restated without complex values. Two kinds of node then use their second argument: a load
// of a complex input reads one part, and a modulus takes both. The parts of a complex result are
// the last two nodes.
Expr split_complex(const Expr& body, std::span<const Operand> inputs);

inline bool loads_imaginary_part(const ExprNode& load) { return load.args[1] == 1; }
inline bool is_modulus(const ExprNode& node) {
  return node.mode == Pointwise::kAbs && node.args[1] >= 0;
}

}  // namespace einjit::jit::x64
