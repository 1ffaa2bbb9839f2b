#include "jit/x64/register_allocator.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/error.h"
#include "jit/x64/encoder.h"

namespace einjit::jit::x64 {
namespace {

constexpr int kNever = 1 << 30;

// Issued where it is first needed, and issued again rather than spilled.
bool is_reloadable(Opcode opcode) {
  return opcode >= Opcode::kConstant && opcode <= Opcode::kBroadcast;
}

// One pass over the block. When registers run out, the value needed last gives up its own.
class Allocator {
 public:
  Allocator(Assembler& assembler, const VectorCode& code, int reserved)
      : as_(assembler),
        code_(code),
        instructions_(code.instructions()),
        reserved_(reserved),
        values_(instructions_.size()) {
    holders_.fill(kNone);
  }

  void run() {
    find_uses();
    for (Value value = 0; value < std::ssize(values_); ++value) {
      const Instruction& instruction = instructions_[value];
      if (instruction.opcode == Opcode::kRegister && is_live(value)) {
        bind(value, static_cast<int>(instruction.immediate));
      }
    }
    for (now_ = 0; now_ < std::ssize(values_); ++now_) {
      const Opcode opcode = instructions_[now_].opcode;
      const bool waits =
          opcode == Opcode::kRegister || (is_reloadable(opcode) && instructions_[now_].target < 0);
      if (is_live(now_) && !waits) emit();
    }
  }

 private:
  struct State {
    int reg = -1;
    int slot = -1;
    int next_use = kNever;
    std::array<int, 4> argument_next_use{};  // Each argument's next use after this instruction.
  };

  bool is_live(Value value) const {
    return values_[value].next_use != kNever || instructions_[value].has_effect();
  }

  void find_uses() {
    for (auto value = static_cast<Value>(values_.size()) - 1; value >= 0; --value) {
      if (!is_live(value)) continue;
      const auto& args = instructions_[value].args;
      for (int i = 0; i < 4; ++i) {
        if (args[i] != kNone) values_[value].argument_next_use[i] = values_[args[i]].next_use;
      }
      for (const Value arg : args) {
        if (arg != kNone) values_[arg].next_use = value;
      }
    }
  }

  void bind(Value value, int reg) {
    values_[value].reg = reg;
    if (reg >= reserved_) holders_[reg] = value;
  }

  void evict(int reg) {
    const Value value = holders_[reg];
    State& state = values_[value];
    if (state.slot < 0 && !is_reloadable(instructions_[value].opcode)) {
      if (free_slots_.empty()) free_slots_.push_back(slots_++);
      state.slot = free_slots_.back();
      free_slots_.pop_back();
      as_.vmovups(as_.ptr[as_.spill_slot(state.slot)],
                  Assembler::vector(reg, instructions_[value].width));
    }
    state.reg = -1;
    holders_[reg] = kNone;
  }

  int take_register() {
    int best = -1;
    int best_distance = -1;
    for (int reg = reserved_; reg < as_.register_count() && best_distance != kNever; ++reg) {
      if ((locked_ >> reg & 1U) != 0) continue;
      const int distance = distance_to_use(holders_[reg]);
      if (distance > best_distance) {
        best = reg;
        best_distance = distance;
      }
    }
    if (best < 0) throw Declined("the register tile leaves too few registers");
    if (holders_[best] != kNone) evict(best);
    locked_ |= 1U << best;
    return best;
  }

  // A reload is cheaper than a spill, so such a value counts as further away.
  int distance_to_use(Value value) const {
    if (value == kNone) return kNever;
    const int distance = values_[value].next_use - now_;
    return is_reloadable(instructions_[value].opcode) ? 4 * distance : distance;
  }

  Place place_of(Value value) const {
    const State& state = values_[value];
    const Instruction& producer = instructions_[value];
    if (state.reg >= 0) return {.index = state.reg};
    if (state.slot >= 0) return {.kind = Place::Kind::kSpill, .index = state.slot};
    if (producer.opcode == Opcode::kConstant) {
      return {.kind = Place::Kind::kConstant,
              .constant = &code_.constant_bytes(producer.immediate)};
    }
    const bool is_load = producer.opcode == Opcode::kLoad;
    return {.kind = is_load ? Place::Kind::kMemory : Place::Kind::kBroadcast,
            .location = producer.location};
  }

  void copy_to(int reg, Value value) {
    const Instruction& producer = instructions_[value];
    const State& state = values_[value];
    if (state.reg < 0 && state.slot < 0 && producer.opcode != Opcode::kConstant) {
      encode(as_, producer, {.result = reg});
    } else {
      encode_move(as_, reg, producer.width, place_of(value));
    }
  }

  bool can_stay_in_memory(int index) const {
    const Instruction& user = instructions_[now_];
    const Instruction& producer = instructions_[user.args[index]];
    if (producer.opcode == Opcode::kConstant) return true;
    if (values_[user.args[index]].slot >= 0) return producer.width >= user.width;
    if (!dies(index)) return false;
    if (const int bytes = bytes_widened(user))
      return producer.opcode == Opcode::kLoad && producer.bytes == bytes;
    if (producer.opcode == Opcode::kLoad) return producer.bytes == user.width;
    return producer.opcode == Opcode::kBroadcast && as_.format().avx512 &&
           producer.bytes == (user.is_double ? 8 : 4);
  }

  bool dies(int index) const { return values_[now_].argument_next_use[index] == kNever; }

  // The argument whose register a fused multiply-add overwrites, now copied there if need be.
  int tie_argument(Allocation& allocation) {
    const Instruction& instruction = instructions_[now_];
    constexpr std::array kPreference = {2, 0, 1};
    for (const int index : kPreference) {
      const int reg = values_[instruction.args[index]].reg;
      const bool is_target = reg >= 0 && reg == instruction.target;
      if (is_target || (reg >= reserved_ && dies(index))) {
        allocation.result = reg;
        return index;
      }
    }
    const auto* unloaded = std::ranges::find_if(
        kPreference, [&](int index) { return values_[instruction.args[index]].reg < 0; });
    const int index = unloaded == kPreference.end() ? 2 : *unloaded;
    allocation.result = take_register();
    copy_to(allocation.result, instruction.args[index]);
    return index;
  }

  void place_arguments(Allocation& allocation, int tied) {
    const Instruction& instruction = instructions_[now_];
    int in_memory = memory_arguments(instruction);
    for (int i = 3; i >= 0; --i) {
      const Value arg = instruction.args[i];
      if (arg == kNone || i == tied) continue;
      if (values_[arg].reg < 0) {
        if ((in_memory >> i & 1) != 0 && can_stay_in_memory(i)) {
          if (instruction.opcode != Opcode::kSelect) in_memory = 0;
        } else {
          const int reg = take_register();
          copy_to(reg, arg);
          bind(arg, reg);
        }
      }
      allocation.args[i] = place_of(arg);
    }
    if (tied >= 0) allocation.args[tied] = {.index = allocation.result};
  }

  // A dead argument's register may take the result, but its spill slot is read by this very
  // instruction, so `free_dead_slots` comes after it.
  void release_arguments() {
    const Instruction& instruction = instructions_[now_];
    for (int i = 0; i < 4; ++i) {
      if (instruction.args[i] == kNone) continue;
      State& state = values_[instruction.args[i]];
      state.next_use = values_[now_].argument_next_use[i];
      if (state.next_use == kNever && state.reg >= reserved_) {
        holders_[state.reg] = kNone;
        locked_ &= ~(1U << state.reg);
        state.reg = -1;
      }
    }
  }

  void free_dead_slots() {
    for (const Value arg : instructions_[now_].args) {
      if (arg == kNone || values_[arg].next_use != kNever || values_[arg].slot < 0) continue;
      free_slots_.push_back(values_[arg].slot);
      values_[arg].slot = -1;
    }
  }

  void emit() {
    const Instruction& instruction = instructions_[now_];
    locked_ = 0;
    for (const Value arg : instruction.args) {
      if (arg != kNone && values_[arg].reg >= 0) locked_ |= 1U << values_[arg].reg;
    }
    Allocation allocation;
    const bool is_tied = is_fused(instruction.opcode) || is_dot(instruction.opcode);
    const int tied = is_tied ? tie_argument(allocation) : -1;
    ensure(tied == 2 || !is_dot(instruction.opcode), "a dot product adds to no accumulator");
    place_arguments(allocation, tied);
    if (needs_scratch(instruction.opcode) && !as_.format().avx512)
      allocation.scratch = take_register();
    release_arguments();
    if (allocation.result < 0 && instruction.has_result()) {
      allocation.result = instruction.target >= 0 ? instruction.target : take_register();
    }
    encode(as_, instruction, allocation);
    free_dead_slots();
    if (instruction.target >= 0) {
      encode_move(as_, instruction.target, instruction.width, {.index = allocation.result});
      bind(now_, instruction.target);
    } else if (allocation.result >= 0) {
      bind(now_, allocation.result);
    }
  }

  Assembler& as_;
  const VectorCode& code_;
  const std::vector<Instruction>& instructions_;
  int reserved_;
  std::vector<State> values_;
  std::array<Value, 32> holders_{};
  std::vector<int> free_slots_;
  int slots_ = 0;
  uint32_t locked_ = 0;
  Value now_ = 0;
};

}  // namespace

void emit_block(Assembler& assembler, const VectorCode& code, int reserved) {
  Allocator(assembler, code, reserved).run();
}

}  // namespace einjit::jit::x64
