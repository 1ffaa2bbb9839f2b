#include "jit/x64/dot_product.h"

#include <utility>

namespace einjit::jit::x64 {
namespace {

// The even or the odd bytes, each as two. The instruction that multiplies bytes directly saturates.
Value shorts_of(VectorCode& code, Value words, DType dtype, bool odd) {
  const auto shifted = [&](Opcode opcode, Value a) { return code.op(opcode, a, kNone, kNone, 8); };
  if (dtype == DType::kInt8) {
    return shifted(Opcode::kShortShiftRightSigned,
                   odd ? words : shifted(Opcode::kShortShiftLeft, words));
  }
  return odd ? shifted(Opcode::kShortShiftRight, words)
             : code.bit_and(words, code.constant_bits(0x00ff00ff));
}

Value floats_of(VectorCode& code, Value words, bool odd) {
  return odd ? code.bit_and(words, code.constant_bits(0xffff0000)) : code.shift_left(words, 16);
}

}  // namespace

Value add_dot(VectorCode& code, Dot dot, bool has_instruction, std::array<Value, 2> words,
              Value sum, int target) {
  const auto add = [&](Opcode opcode, Value a, Value b) {
    return code.issue({.opcode = opcode, .target = target, .args = {a, b, sum, kNone}});
  };
  auto [a, b] = words;
  if (has_instruction) {
    if (dot.left == DType::kInt8) std::swap(a, b);
    return add(is_integer(dot.left) ? Opcode::kDotBytes : Opcode::kDotBFloat16, a, b);
  }
  for (const bool odd : {true, false}) {
    if (is_integer(dot.left)) {
      const Value left = shorts_of(code, a, dot.left, odd);
      const Value pairs = code.op(Opcode::kDotShorts, left, shorts_of(code, b, dot.right, odd));
      sum = code.assign(target, code.int_add(sum, pairs));
    } else {
      const Value left = floats_of(code, a, odd);
      sum = add(Opcode::kFma, left, floats_of(code, b, odd));
    }
  }
  return sum;
}

}  // namespace einjit::jit::x64
