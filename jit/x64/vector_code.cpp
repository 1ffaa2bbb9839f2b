#include "jit/x64/vector_code.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace einjit::jit::x64 {
namespace {

uint64_t hash_of(const Instruction& instruction) {
  constexpr uint64_t kMultiplier = 0x9e3779b97f4a7c15;
  const auto& args = instruction.args;
  const auto operands = static_cast<uint64_t>(args[0] + (int64_t{args[1]} << 13) +
                                              (int64_t{args[2]} << 26) + (int64_t{args[3]} << 39));
  const auto place =
      static_cast<uint64_t>((instruction.location.offset * 67) + instruction.location.operand) +
      (static_cast<uint64_t>(instruction.immediate) << 24);
  const uint64_t hash =
      (operands * kMultiplier) ^ (place + (static_cast<uint64_t>(instruction.opcode) << 40));
  return ((hash ^ (hash >> 29)) * kMultiplier) >> 40;
}

}  // namespace

Value& VectorCode::slot_for(const Instruction& instruction) {
  const size_t mask = table_.size() - 1;
  size_t index = hash_of(instruction) & mask;
  while (table_[index] != kNone && instructions_[table_[index]] != instruction) {
    index = (index + 1) & mask;
  }
  return table_[index];
}

Value VectorCode::issue(Instruction instruction) {
  if (instruction.width == 0) {
    instruction.width = format_.width;
    instruction.is_double = format_.is_double;
  }
  if (instruction.target >= 0) {
    instructions_.push_back(instruction);
    return static_cast<Value>(instructions_.size()) - 1;
  }
  if (2 * instructions_.size() >= table_.size()) {
    table_.assign(std::bit_ceil(std::max<size_t>(256, 8 * instructions_.size())), kNone);
    instructions_.reserve(table_.size() / 2);
    for (Value value = 0; value < std::ssize(instructions_); ++value) {
      if (instructions_[value].target < 0) slot_for(instructions_[value]) = value;
    }
  }
  Value& slot = slot_for(instruction);
  if (slot == kNone) {
    slot = static_cast<Value>(instructions_.size());
    instructions_.push_back(instruction);
  }
  return slot;
}

Value VectorCode::constant(double value) {
  return constant_bits(is_double() ? std::bit_cast<uint64_t>(value)
                                   : std::bit_cast<uint32_t>(static_cast<float>(value)));
}

Value VectorCode::constant_bits(uint64_t lane) {
  return constant_pattern(&lane, format_.lane_bytes());
}

Value VectorCode::constant_pattern(const void* pattern, int bytes) {
  Bytes repeated{};
  for (int at = 0; at < 64; at += bytes) std::memcpy(&repeated[at], pattern, bytes);
  const int64_t index = std::ranges::find(constants_, repeated) - constants_.begin();
  if (index == std::ssize(constants_)) constants_.push_back(repeated);
  return op(Opcode::kConstant, kNone, kNone, kNone, index);
}

std::optional<uint64_t> VectorCode::constant_lane(Value value) const {
  const Instruction& instruction = instructions_[value];
  if (instruction.opcode != Opcode::kConstant) return std::nullopt;
  const Bytes& bytes = constants_[instruction.immediate];
  const size_t size = instruction.is_double ? 8 : 4;
  if (std::memcmp(bytes.data(), &bytes[size], bytes.size() - size) != 0) return std::nullopt;
  uint64_t lane = 0;
  std::memcpy(&lane, bytes.data(), size);
  return lane;
}

// Two shifts of one kind become one.
Value VectorCode::shift(Opcode opcode, Value a, int bits) {
  const Instruction source = instructions_[a];
  const bool follows = source.opcode == opcode && source.args[1] == kNone && source.target < 0 &&
                       source.is_double == format_.is_double && source.width == format_.width &&
                       source.immediate + bits < int64_t{8} * format_.lane_bytes();
  return follows ? with(opcode, source.args[0], static_cast<int>(source.immediate) + bits)
                 : with(opcode, a, bits);
}

Value VectorCode::compare(Compare compare, Value x, Value y) {
  const auto has_own_lanes = [&](Value value) {
    return instructions_[value].is_double == is_double() && constant_lane(value);
  };
  if (compare == Compare::kIntEq && has_own_lanes(x) && has_own_lanes(y))
    return constant_bits(constant_lane(x) == constant_lane(y) ? ~uint64_t{0} : 0);
  return op(Opcode::kCompare, x, y, kNone, static_cast<int>(compare));
}

// A selection that repeats the mask's comparison is cheaper than one that tests the mask.
Value VectorCode::blend(Value mask, Value a, Value b) {
  if (const std::optional<uint64_t> bits = constant_lane(mask)) return *bits != 0 ? a : b;
  const Instruction source = instructions_[mask];
  if (source.is_double == format_.is_double && source.width == format_.width) {
    if (source.opcode == Opcode::kCompare)
      return select(static_cast<Compare>(source.immediate), source.args[0], source.args[1], a, b);
    const uint64_t ones = ~uint64_t{0} >> (is_double() ? 0 : 32);
    if (source.opcode == Opcode::kXor && constant_lane(source.args[1]) == ones)
      return blend(source.args[0], b, a);
  }
  return select(Compare::kIntEq, mask, zero(), b, a);
}

Value VectorCode::convert(Conversion conversion, Value a, int wider_bytes) {
  return issue({.opcode = Opcode::kConvert,
                .width = static_cast<uint8_t>(register_width(wider_bytes)),
                .immediate = static_cast<int>(conversion),
                .args = {a, kNone, kNone, kNone}});
}

void VectorCode::interleave(int count) {
  if (count < 2 || strands_.size() < 2) return;
  strands_.front() = 0;
  strands_.push_back(static_cast<Value>(instructions_.size()));
  std::vector<Instruction> ordered;
  ordered.reserve(instructions_.size());
  std::vector<Value> moved_to(instructions_.size(), kNone);
  const auto try_move = [&](Value value) {
    Instruction instruction = instructions_[value];
    for (Value& arg : instruction.args) {
      if (arg != kNone && (arg = moved_to[arg]) == kNone) return false;
    }
    moved_to[value] = static_cast<Value>(ordered.size());
    ordered.push_back(instruction);
    return true;
  };
  std::vector<Value> next = strands_;
  for (size_t first = 0; first + 1 < strands_.size(); first += count) {
    const size_t last = std::min(first + count, strands_.size() - 1);
    while (std::ssize(ordered) < strands_[last]) {
      for (size_t strand = first; strand < last; ++strand) {
        if (next[strand] < strands_[strand + 1] && try_move(next[strand])) ++next[strand];
      }
    }
  }
  instructions_ = std::move(ordered);
  strands_.clear();
  table_.clear();
}

Value VectorCode::assign(int target, Value value) {
  // Only the newest instruction can be redirected: an older one's register may be read since.
  const Instruction& producer = instructions_[value];
  const bool redirect = value + 1 == std::ssize(instructions_) && producer.target < 0 &&
                        producer.opcode >= Opcode::kAdd && producer.opcode <= Opcode::kSelect;
  if (redirect) {
    instructions_[value].target = target;
    return value;
  }
  return issue({.opcode = Opcode::kMove,
                .is_double = producer.is_double,
                .width = producer.width,
                .target = target,
                .args = {value, kNone, kNone, kNone}});
}

}  // namespace einjit::jit::x64
