#include "jit/x64/integer_code.h"

#include <bit>
#include <optional>
#include <utility>

namespace einjit::jit::x64 {
namespace {

constexpr uint64_t kLowWord = 0xffffffff;

}  // namespace

Value IntegerCode::abs(Value a) const {
  if (!is_signed_) return a;
  if (is_native()) return code_.op(Opcode::kIntAbs, a);
  return code_.int_sub(code_.bit_xor(a, is_negative(a)), is_negative(a));
}

Value IntegerCode::min(Value a, Value b) const {
  if (!is_native()) return code_.blend(greater(a, b), b, a);
  return code_.op(is_signed_ ? Opcode::kIntMin : Opcode::kUnsignedMin, a, b);
}

Value IntegerCode::max(Value a, Value b) const {
  if (!is_native()) return code_.blend(greater(a, b), a, b);
  return code_.op(is_signed_ ? Opcode::kIntMax : Opcode::kUnsignedMax, a, b);
}

Value IntegerCode::mul(Value a, Value b) const {
  if (code_.constant_lane(a)) std::swap(a, b);
  const std::optional<uint64_t> factor = code_.constant_lane(b);
  if (factor && std::has_single_bit(*factor)) return code_.shift_left(a, std::countr_zero(*factor));
  if (is_native()) return code_.op(Opcode::kIntMul, a, b);
  if (factor && *factor <= kLowWord) return mul_by_word(a, b);
  const auto product = [&](Value x, Value y) { return code_.op(Opcode::kWordProduct, x, y); };
  const Value high = factor ? code_.constant_bits(*factor >> 32) : code_.shift_right(b, 32);
  const Value cross = code_.int_add(product(code_.shift_right(a, 32), b), product(a, high));
  return code_.int_add(code_.shift_left(cross, 32), product(a, b));
}

Value IntegerCode::mul_by_word(Value a, Value b) const {
  if (is_native()) return code_.op(Opcode::kIntMul, a, b);
  const Value cross = code_.op(Opcode::kWordProduct, code_.shift_right(a, 32), b);
  return code_.int_add(code_.shift_left(cross, 32), code_.op(Opcode::kWordProduct, a, b));
}

Value IntegerCode::high_product(Value a, uint64_t factor) const {
  const bool of_words = !code_.is_double();
  const FormatScope scope(code_, code_.format().with_lanes_of(8));
  const auto upper = [&](Value x) { return code_.shift_right(x, 32); };
  const auto product = [&](Value x, uint64_t word) {
    return code_.op(Opcode::kWordProduct, x, code_.constant_bits(word & kLowWord));
  };
  const Value carry = upper(product(a, factor));
  if (of_words) {
    return code_.bit_or(carry,
                        code_.bit_and(product(upper(a), factor), code_.constant_bits(~kLowWord)));
  }
  const Value one_cross = code_.int_add(product(upper(a), factor), carry);
  const Value both_crosses = code_.int_add(product(a, factor >> 32),
                                           code_.bit_and(one_cross, code_.constant_bits(kLowWord)));
  return code_.int_add(code_.int_add(product(upper(a), factor >> 32), upper(one_cross)),
                       upper(both_crosses));
}

Value IntegerCode::shift(Opcode opcode, Value a, Value count) const {
  const std::optional<uint64_t> known = code_.constant_lane(count);
  if (!known || *known >= static_cast<uint64_t>(bits())) return code_.op(opcode, a, count);
  return code_.shift(opcode, a, static_cast<int>(*known));
}

Value IntegerCode::shift_left(Value a, Value count) const {
  return shift(Opcode::kShiftLeft, a, count);
}

Value IntegerCode::shift_right(Value a, Value count) const {
  if (!is_signed_) return shift(Opcode::kShiftRight, a, count);
  if (is_native()) return shift(Opcode::kShiftRightSigned, a, count);
  const Value sign = is_negative(a);
  return code_.bit_xor(code_.op(Opcode::kShiftRight, code_.bit_xor(a, sign), count), sign);
}

Value IntegerCode::shift_right_by(Value a, int count) const {
  return count == 0 ? a : shift_right(a, code_.constant_bits(count));
}

Value IntegerCode::rotate_left(Value a, int count) const {
  if (code_.format().avx512) return code_.op(Opcode::kRotateLeft, a, kNone, kNone, count);
  return code_.bit_or(code_.shift_left(a, count), code_.shift_right(a, bits() - count));
}

Value IntegerCode::greater(Value a, Value b) const {
  if (is_signed_) return code_.compare(Compare::kIntGt, a, b);
  if (code_.format().avx512) return code_.compare(Compare::kUnsignedGt, a, b);
  const Value top = code_.constant(-0.0);
  return code_.compare(Compare::kIntGt, code_.bit_xor(a, top), code_.bit_xor(b, top));
}

// Each word becomes the fraction of a large power of two, so that only the last sum rounds.
Value IntegerCode::to_double(Value a) const {
  if (is_native()) {
    return code_.convert(is_signed_ ? Conversion::kLongToDouble : Conversion::kUnsignedLongToDouble,
                         a, code_.format().width);
  }
  const double high_bias = is_signed_ ? 0x1p84 + 0x1p63 : 0x1p84;
  const Value high = code_.bit_xor(code_.shift_right(a, 32), code_.constant(high_bias));
  const Value low =
      code_.bit_or(code_.bit_and(a, code_.constant_bits(kLowWord)), code_.constant(0x1p52));
  return code_.add(code_.sub(high, code_.constant(high_bias + 0x1p52)), low);
}

Value IntegerCode::from_double(Value a) const {
  if (is_native()) {
    return code_.convert(is_signed_ ? Conversion::kDoubleToLong : Conversion::kDoubleToUnsignedLong,
                         a, code_.format().width);
  }
  // The significand, from the top of the lane down to where the exponent puts it.
  constexpr uint64_t kExponentAtTop = 1023 + 63;
  const Value digits = code_.bit_or(code_.shift_left(a, 11), code_.constant(-0.0));
  const Value exponent = code_.shift_right(is_signed_ ? code_.abs(a) : a, 52);
  const Value size = code_.op(Opcode::kShiftRight, digits,
                              code_.int_sub(code_.constant_bits(kExponentAtTop), exponent));
  return is_signed_ ? code_.blend(is_negative(a), negate(size), size) : size;
}

}  // namespace einjit::jit::x64
