#pragma once

#include "jit/x64/assembler.h"
#include "jit/x64/vector_code.h"

namespace einjit::jit::x64 {

// Emits a block, leaving the first `reserved` registers to the instructions that target them.
void emit_block(Assembler& assembler, const VectorCode& code, int reserved);

}  // namespace einjit::jit::x64
