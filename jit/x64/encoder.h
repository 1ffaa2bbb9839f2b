#pragma once

#include <array>

#include "jit/x64/assembler.h"
#include "jit/x64/vector_code.h"

namespace einjit::jit::x64 {

// Where an argument is when its instruction runs.
struct Place {
  enum class Kind : uint8_t { kRegister, kSpill, kConstant, kMemory, kBroadcast };

  Kind kind = Kind::kRegister;
  int index = -1;  // The register or the spill slot.
  const VectorCode::Bytes* constant = nullptr;
  Location location;

  bool is_register() const { return kind == Kind::kRegister; }
};

// An instruction with its registers chosen.
struct Allocation {
  int result = -1;
  int scratch = -1;
  std::array<Place, 4> args;
};

constexpr bool is_fused(Opcode opcode) {
  return opcode >= Opcode::kFma && opcode <= Opcode::kFmaddsub;
}

constexpr bool is_dot(Opcode opcode) {
  return opcode == Opcode::kDotBFloat16 || opcode == Opcode::kDotBytes;
}

// On AVX2, for a mask.
constexpr bool needs_scratch(Opcode opcode) {
  return opcode == Opcode::kSelect || opcode == Opcode::kStoreMasked;
}

// How much of its argument a conversion to wider lanes reads. 0 for any other instruction.
int bytes_widened(const Instruction& instruction);

// Bit i is set when argument i may be in memory. Only kSelect may have two there.
int memory_arguments(const Instruction& instruction);

// A fused multiply-add's result must be the register of one of its arguments, and a dot product's
// that of its sum.
void encode(Assembler& assembler, const Instruction& instruction, const Allocation& allocation);

void encode_move(Assembler& assembler, int result, int width, const Place& from);

}  // namespace einjit::jit::x64
