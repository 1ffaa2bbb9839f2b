#pragma once

#include <xbyak/xbyak.h>

#include <map>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "jit/x64/arguments.h"
#include "jit/x64/tile_rows.h"
#include "jit/x64/vector_code.h"

namespace einjit::jit::x64 {

// An address relative to the instruction pointer. Its type differs between releases of Xbyak.
using CodeAddress = decltype(Xbyak::util::rip + static_cast<const void*>(nullptr));

// The nest is beyond what the generator can encode; another back end must run it.
struct Declined : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// One kernel's machine code, and what its blocks share: the stack frame, the operands' pointers,
// the loop counters, the constants, the arguments and the mask registers. It writes to plain
// memory, which is never made executable.
class Assembler : public Xbyak::CodeGenerator {
 public:
  struct Image {
    std::span<const uint8_t> bytes;
    size_t entry = 0;
  };

  Assembler(VectorFormat format, int operands, int loops, bool looks_ahead, const TileRows& rows,
            Arguments& arguments);

  const VectorFormat& format() const { return format_; }
  int register_count() const { return format_.avx512 ? 32 : 16; }
  static Xbyak::Ymm vector(int index, int width) {
    using Xbyak::Operand;
    const auto narrow = width == 16 ? Operand::XMM : Operand::YMM;
    return Xbyak::Ymm(index, width == 64 ? Operand::ZMM : narrow, width * 8);
  }

  // These may overwrite rax, so the result must be used at once.
  Xbyak::RegExp address_of(Location location);
  // The first open offsets that hot code uses stay in spare registers throughout the kernel.
  void advance_pointer(int operand, Multiple bytes, bool is_hot);
  // Within a block, the row that was last looked up stays in a register.
  void begin_block(bool is_hot) {
    held_row_ = {};
    is_hot_ = is_hot;
  }

  CodeAddress constant(const VectorCode::Bytes& bytes);
  Xbyak::RegExp spill_slot(int slot);
  Xbyak::Opmask mask_of(int bits) { return mask_register({bits}); }
  Xbyak::Opmask mask_of(LaneMask lanes) { return mask_register({1, arguments_.mask_bits(lanes)}); }
  Xbyak::Opmask mask_of_first(int dwords) { return mask_of((1 << dwords) - 1); }
  Xbyak::Address mask_vector(LaneMask lanes) {
    return ptr[place_of(arguments_.mask_vector(lanes))];
  }

  // Loops are numbered from the innermost, which have the first claim on registers.
  const uint8_t* begin_loop(int loop, Multiple count);
  void end_loop(int loop, const uint8_t* start);
  // The code between these two runs unless `count` is 0.
  size_t begin_unless_zero(Argument count);
  void end_unless_zero(size_t start);
  void jump_if_accumulating(const Xbyak::Label& label);

  void look_ahead(int entries, int lines);

  // Calls `loop` on `count` lanes at call_argument(0) and (1), keeping every register.
  void call_pointwise(int64_t loop, int count);
  Xbyak::RegExp call_argument(int index) const { return rsp + (index * 64); }
  Xbyak::RegExp call_result() const { return call_argument(2); }

  Image finish();

 private:
  // Pointers, the lookahead's two, then counters, are "variables": the first few live in registers.
  bool in_register(int variable) const { return variable < variables_in_registers_; }
  Xbyak::Address home_of(int variable) const;
  Xbyak::RegExp place_of(Argument argument) const {
    return r14 + (8 * static_cast<size_t>(argument));
  }
  void add_pointer(const Xbyak::Reg64& sum, int operand);
  Argument open_offset_of(int operand, int64_t row);
  Xbyak::Reg64 register_for(Argument offset, bool may_hold);
  Xbyak::RegExp open_address(int operand, int64_t row, int64_t offset);
  Xbyak::RegExp strided_address(Location location);
  Xbyak::RegExp address_of_row(int operand, int64_t row);
  std::span<const Xbyak::Reg64> saved_registers() const;
  Xbyak::Opmask mask_register(Multiple bits);
  void set_mask(const Xbyak::Opmask& mask, Multiple bits);
  void set_masks();
  void emit_call_stub();
  void emit_entry();

  const TileRows& rows_;
  Arguments& arguments_;  // Their address is in r14.
  Location held_row_;     // Its offset is the row's number.
  Xbyak::RegExp held_address_;
  VectorFormat format_;
  int operands_;
  int first_counter_;
  int loops_;
  int spill_slots_ = 0;
  int constants_ = 0;
  bool calls_ = false;
  bool is_hot_ = false;
  std::vector<Xbyak::Reg64> registers_;  // For the variables, and then for the held offsets.
  int variables_in_registers_ = 0;
  std::vector<Argument> held_offsets_;
  std::map<std::pair<int, int64_t>, Argument> open_offsets_;  // By operand and row.
  std::vector<Multiple> masks_;
  Xbyak::Label call_stub_;
};

}  // namespace einjit::jit::x64
