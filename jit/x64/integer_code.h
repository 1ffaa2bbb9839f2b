#pragma once

#include "jit/x64/vector_code.h"

namespace einjit::jit::x64 {

// Arithmetic on signed or unsigned integers as wide as the lanes of the code's current format.
// What AVX2 has no instruction for is made of others.
class IntegerCode {
 public:
  IntegerCode(VectorCode& code, bool is_signed) : code_(code), is_signed_(is_signed) {}

  VectorCode& code() const { return code_; }
  bool is_signed() const { return is_signed_; }
  int bits() const { return 8 * code_.format().lane_bytes(); }

  Value negate(Value a) const { return code_.int_sub(code_.zero(), a); }
  Value abs(Value a) const;
  Value min(Value a, Value b) const;
  Value max(Value a, Value b) const;
  Value mul(Value a, Value b) const;
  Value mul_by_word(Value a, Value b) const;           // Where b is one of uint32's values.
  Value high_product(Value a, uint64_t factor) const;  // The upper half. Both are unsigned.

  // Counts are unsigned, and one past the width moves every bit out.
  Value shift_left(Value a, Value count) const;
  Value shift_right(Value a, Value count) const;
  Value shift_right_by(Value a, int count) const;
  Value rotate_left(Value a, int count) const;

  // Masks.
  Value equal(Value a, Value b) const { return code_.compare(Compare::kIntEq, a, b); }
  Value greater(Value a, Value b) const;
  Value is_negative(Value a) const { return code_.compare(Compare::kIntGt, code_.zero(), a); }

  // Of longs only. `from_double` truncates a number that is in range.
  Value to_double(Value a) const;
  Value from_double(Value a) const;

 private:
  Value shift(Opcode opcode, Value a, Value count) const;
  bool is_native() const { return code_.format().avx512 || !code_.is_double(); }

  VectorCode& code_;
  bool is_signed_;
};

}  // namespace einjit::jit::x64
