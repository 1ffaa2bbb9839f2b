#pragma once

#include "jit/kernel/nest.h"
#include "jit/x64/arguments.h"
#include "jit/x64/assembler.h"

namespace einjit::jit::x64 {

inline bool folds_anything(const Nest& nest) {
  return nest.may_accumulate || nest.output.axes() != only(nest.rank()) - 1;
}

// The code of a nest whose open sizes are numbered. Adds the arguments that it reads. The image
// lasts until this thread generates another.
Assembler::Image emit_nest(const Nest& nest, const Expr* epilogue, const Tiling& tiling,
                           VectorFormat format, Arguments& arguments);

}  // namespace einjit::jit::x64
