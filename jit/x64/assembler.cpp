#include "jit/x64/assembler.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "core/layout.h"
#include "jit/kernel/nest.h"

namespace einjit::jit::x64 {
namespace {

constexpr int kMaxConstants = 4096;
constexpr size_t kPoolBytes = size_t{64} * kMaxConstants;
constexpr size_t kCodeBytes = size_t{4} << 20;
// Threads may have small stacks.
constexpr int kMaxSpillSlots = 512;

// The frame: two arguments, a result and a count for calls, the accumulate flag, the lookahead's
// pace, variables, spills.
constexpr int kCountOffset = 3 * 64;
constexpr int kFlagOffset = kCountOffset + 8;
constexpr int kPaceOffset = kFlagOffset + 8;
constexpr int kVariablesOffset = kPaceOffset + 8;
constexpr int kScratchRegisters = 8;
constexpr int kFirstCachedMask = 2;

// Constants grow down from the start of the code, so that the two are one contiguous image.
uint8_t* code_buffer() {
  thread_local const auto buffer =
      std::make_unique_for_overwrite<uint8_t[]>(kPoolBytes + kCodeBytes + 64);
  return Xbyak::CodeArray::getAlignedAddress(buffer.get() + kPoolBytes, 64);
}

bool fits_displacement(int64_t bytes) {
  return bytes > -(int64_t{1} << 31) && bytes < (int64_t{1} << 31);
}

}  // namespace

Assembler::Assembler(VectorFormat format, int operands, int loops, bool looks_ahead,
                     const TileRows& rows, Arguments& arguments)
    : CodeGenerator(kCodeBytes, code_buffer()),
      rows_(rows),
      arguments_(arguments),
      format_(format),
      operands_(operands),
      first_counter_(operands + (looks_ahead && operands <= kScratchRegisters ? 2 : 0)),
      loops_(loops) {
  registers_ = {rsi, rdx, rcx, r8, r9, r10, r11, rdi, rbx, r12, r13};
  if (!arguments.any()) registers_.push_back(r14);
  if (!rows.has_lookups()) registers_.push_back(r15);
  // Open offsets have more use for registers than the outer loops' counters.
  const int counters = arguments.any() ? std::min(loops, 1) : loops;
  variables_in_registers_ =
      std::min(static_cast<int>(registers_.size()), first_counter_ + counters);
}

Xbyak::Address Assembler::home_of(int variable) const {
  return qword[rsp + kVariablesOffset + (8 * variable)];
}

Xbyak::RegExp Assembler::address_of(Location location) {
  if (!rows_.has_lookups(location.operand)) return strided_address(location);
  const Location row = {location.operand, TileRows::row_of(location.offset)};
  if (std::exchange(held_row_, row) != row) held_address_ = address_of_row(row.operand, row.offset);
  const int64_t offset = TileRows::within_row(location.offset);
  if (fits_displacement(offset)) return held_address_ + offset;
  lea(r15, ptr[held_address_]);
  held_address_ = r15;
  mov(rax, offset);
  return r15 + rax;
}

Xbyak::RegExp Assembler::address_of_row(int operand, int64_t row) {
  const std::vector<TileRows::Index> indices = rows_.indices_of(operand, row);
  const bool has_open_offset =
      rows_.has_open_rows(operand) && !rows_.open_offset_of(operand, row).empty();
  for (const auto& [location, bytes, lookup] : indices) {
    const bool is_first = &location == &indices.front().location;
    const Xbyak::Reg64& index = is_first ? r15 : rax;
    bytes == 4 ? mov(index.cvt32(), dword[strided_address(location)])
               : mov(index, qword[strided_address(location)]);
    const int64_t stride = lookup.stride;
    const bool is_scale = stride == 1 || stride == 2 || stride == 4 || stride == 8;
    if (lookup.is_open) {
      imul(index, qword[place_of(argument_in(stride))]);
    } else if (is_scale && indices.size() == 1 && in_register(operand) && !has_open_offset) {
      return registers_[operand] + (r15 * static_cast<int>(stride));
    } else if (fits_displacement(stride)) {
      imul(index, index, static_cast<int>(stride));
    } else {
      VectorCode::Bytes factor{};
      std::memcpy(factor.data(), &stride, sizeof(stride));
      imul(index, qword[constant(factor)]);
    }
    if (!is_first) add(r15, rax);
  }
  if (has_open_offset) add(r15, qword[place_of(open_offset_of(operand, row))]);
  add_pointer(r15, operand);
  return r15;
}

void Assembler::add_pointer(const Xbyak::Reg64& sum, int operand) {
  in_register(operand) ? add(sum, registers_[operand]) : add(sum, home_of(operand));
}

Argument Assembler::open_offset_of(int operand, int64_t row) {
  const auto [known, is_new] = open_offsets_.try_emplace({operand, row});
  if (is_new)
    known->second = arguments_.value_of(arguments_.sum(rows_.open_offset_of(operand, row)));
  return known->second;
}

Xbyak::Reg64 Assembler::register_for(Argument offset, bool may_hold) {
  const auto held = std::ranges::find(held_offsets_, offset);
  const size_t index = variables_in_registers_ + (held - held_offsets_.begin());
  if (held == held_offsets_.end()) {
    if (!may_hold || index == registers_.size()) {
      mov(rax, qword[place_of(offset)]);
      return rax;
    }
    held_offsets_.push_back(offset);
  }
  return registers_[index];
}

Xbyak::RegExp Assembler::open_address(int operand, int64_t row, int64_t offset) {
  if (in_register(operand) && fits_displacement(offset)) {
    const int scale = rows_.scale_of(row);
    const bool may_hold = is_hot_ && !rows_.is_only_prefetched(row);
    const Xbyak::Reg64 index = register_for(open_offset_of(operand, row / scale), may_hold);
    return registers_[operand] + (index * scale) + offset;
  }
  mov(rax, offset);
  add(rax, qword[place_of(open_offset_of(operand, row))]);
  add_pointer(rax, operand);
  return rax;
}

Xbyak::RegExp Assembler::strided_address(Location location) {
  const auto [operand, offset] = location;
  if (rows_.has_open_rows(operand) && TileRows::row_of(offset) != 0)
    return open_address(operand, TileRows::row_of(offset), TileRows::within_row(offset));
  if (fits_displacement(offset)) {
    if (in_register(operand)) return registers_[operand] + offset;
    mov(rax, home_of(operand));
    return rax + offset;
  }
  mov(rax, offset);
  add_pointer(rax, operand);
  return rax;
}

void Assembler::advance_pointer(int operand, Multiple bytes, bool is_hot) {
  if (bytes.factor == 0) return;
  Xbyak::Reg64 step = rax;
  if (!bytes.is_constant()) {
    step = register_for(arguments_.value_of(bytes), is_hot);
  } else if (in_register(operand) && fits_displacement(bytes.factor)) {
    return add(registers_[operand], static_cast<uint32_t>(bytes.factor));
  } else {
    mov(rax, bytes.factor);
  }
  in_register(operand) ? add(registers_[operand], step) : add(home_of(operand), step);
}

CodeAddress Assembler::constant(const VectorCode::Bytes& bytes) {
  uint8_t* slot = code_buffer();
  for (int i = 0; i < constants_; ++i) {
    slot -= 64;
    if (std::memcmp(slot, bytes.data(), 64) == 0) return rip + static_cast<const void*>(slot);
  }
  if (++constants_ > kMaxConstants) throw Declined("too many constants");
  slot -= 64;
  std::memcpy(slot, bytes.data(), 64);
  return rip + static_cast<const void*>(slot);
}

Xbyak::RegExp Assembler::spill_slot(int slot) {
  if (slot >= kMaxSpillSlots) throw Declined("too many values alive at once");
  spill_slots_ = std::max(spill_slots_, slot + 1);
  return rsp + round_up(kVariablesOffset + (8 * (first_counter_ + loops_)), 64) + (64 * slot);
}

Xbyak::Opmask Assembler::mask_register(Multiple bits) {
  const int index = static_cast<int>(std::ranges::find(masks_, bits) - masks_.begin());
  if (kFirstCachedMask + index < 8) {
    if (index == std::ssize(masks_)) masks_.push_back(bits);
    return Xbyak::Opmask(kFirstCachedMask + index);
  }
  set_mask(k1, bits);
  return k1;
}

void Assembler::set_mask(const Xbyak::Opmask& mask, Multiple bits) {
  if (!bits.is_constant()) return kmovw(mask, ptr[place_of(bits.argument)]);
  mov(eax, bits.factor);
  kmovw(mask, eax);
}

const uint8_t* Assembler::begin_loop(int loop, Multiple count) {
  const int variable = first_counter_ + loop;
  const Xbyak::Reg64& counter = in_register(variable) ? registers_[variable] : rax;
  count.is_constant() ? mov(counter, count.factor)
                      : mov(counter, qword[place_of(arguments_.value_of(count))]);
  if (!in_register(variable)) mov(home_of(variable), rax);
  if (loop == 0) align(16);
  return getCurr();
}

void Assembler::end_loop(int loop, const uint8_t* start) {
  const int variable = first_counter_ + loop;
  in_register(variable) ? sub(registers_[variable], 1) : sub(home_of(variable), 1);
  jnz(start);
}

// A label would take longer to generate.
size_t Assembler::begin_unless_zero(Argument count) {
  cmp(qword[place_of(count)], 0);
  constexpr uint16_t kNearJumpIfEqual = 0x840f;
  dw(kNearJumpIfEqual);
  dd(0);
  return getSize();
}

void Assembler::end_unless_zero(size_t start) { rewrite(start - 4, getSize() - start, 4); }

void Assembler::jump_if_accumulating(const Xbyak::Label& label) {
  cmp(qword[rsp + kFlagOffset], 0);
  jne(label, T_NEAR);
}

void Assembler::look_ahead(int entries, int lines) {
  if (first_counter_ == operands_) return;
  const Xbyak::Reg64& cursor = registers_[operands_];
  const Xbyak::Reg64& address = registers_[operands_ + 1];
  mov(rax, cursor);
  shr(rax, kLookaheadFractionBits);
  add(cursor, qword[rsp + kPaceOffset]);
  for (int entry = 0; entry < entries; ++entry) {
    mov(address, ptr[(rax * 8) + (8 * entry)]);
    for (int line = 0; line < lines; ++line) prefetcht1(ptr[address + (64 * line)]);
  }
}

void Assembler::call_pointwise(int64_t loop, int count) {
  calls_ = true;
  mov(dword[rsp + kCountOffset], count);
  mov(rax, loop);
  call(call_stub_);
}

void Assembler::set_masks() {
  for (int i = 0; i < std::ssize(masks_); ++i)
    set_mask(Xbyak::Opmask(kFirstCachedMask + i), masks_[i]);
}

void Assembler::emit_call_stub() {
  const std::array scratch = {rsi, rdx, rcx, r8, r9, r10, r11, rdi};
  // With the return address and the pushes, this keeps the stack 16-byte aligned.
  constexpr int kLocalBytes = 24 + (32 * 64);
  constexpr int kCallerFrame = kLocalBytes + (8 * kScratchRegisters) + 8;
  const auto saved = [this](int index) { return ptr[rsp + 16 + (64 * index)]; };

  L(call_stub_);
  for (const auto& reg : scratch) push(reg);
  sub(rsp, kLocalBytes);
  for (int i = 0; i < register_count(); ++i) vmovups(saved(i), vector(i, format_.width));
  for (int i = 0; i < 2; ++i) {
    lea(rdi, ptr[call_argument(i) + kCallerFrame]);
    mov(ptr[rsp + (8 * i)], rdi);
  }
  mov(rdi, rsp);
  lea(rsi, ptr[call_result() + kCallerFrame]);
  mov(edx, dword[rsp + kCountOffset + kCallerFrame]);
  vzeroupper();
  call(rax);
  set_masks();
  for (int i = 0; i < register_count(); ++i) vmovups(vector(i, format_.width), saved(i));
  add(rsp, kLocalBytes);
  for (int i = kScratchRegisters - 1; i >= 0; --i) pop(scratch[i]);
  ret();
}

std::span<const Xbyak::Reg64> Assembler::saved_registers() const {
  const auto used = std::span(registers_).first(variables_in_registers_ + held_offsets_.size());
  return used.subspan(std::min<size_t>(kScratchRegisters, used.size()));
}

void Assembler::emit_entry() {
  if (arguments_.any()) {
    push(r14);
    mov(r14, rdx);
  }
  if (rows_.has_lookups()) push(r15);
  for (const auto& reg : saved_registers()) push(reg);
  push(rbp);
  mov(rbp, rsp);
  const int64_t frame = round_up(kVariablesOffset + (8 * (first_counter_ + loops_)), 64) +
                        (int64_t{64} * spill_slots_);
  sub(rsp, static_cast<uint32_t>(frame));
  and_(rsp, -64);
  mov(ptr[rsp + kFlagOffset], rsi);
  set_masks();
  mov(rax, rdi);
  if (first_counter_ > operands_) {
    mov(rdi, ptr[rax + (8 * (operands_ + 2))]);
    mov(ptr[rsp + kPaceOffset], rdi);
    mov(registers_[operands_], ptr[rax + (8 * (operands_ + 1))]);
  }
  // Those that live in the frame go first, while rdi is still free to carry them.
  for (int operand = operands_ - 1; operand >= 0; --operand) {
    mov(in_register(operand) ? registers_[operand] : rdi, ptr[rax + (8 * operand)]);
    if (!in_register(operand)) mov(home_of(operand), rdi);
  }
  for (int i = 0; i < std::ssize(held_offsets_); ++i)
    mov(registers_[variables_in_registers_ + i], qword[place_of(held_offsets_[i])]);
  jmp(static_cast<const void*>(getCode()));
}

Assembler::Image Assembler::finish() {
  vzeroupper();
  leave();
  const auto saved = saved_registers();
  for (auto reg = saved.rbegin(); reg != saved.rend(); ++reg) pop(*reg);
  if (rows_.has_lookups()) pop(r15);
  if (arguments_.any()) pop(r14);
  ret();
  if (calls_) emit_call_stub();

  // The entry comes last because only now are the frame's size and the masks known.
  align(16);
  const size_t pool = size_t{64} * constants_;
  const size_t entry = pool + getSize();
  emit_entry();
  return {.bytes = {getCode() - pool, pool + getSize()}, .entry = entry};
}

}  // namespace einjit::jit::x64
