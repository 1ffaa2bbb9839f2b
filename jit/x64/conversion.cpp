#include "jit/x64/conversion.h"

#include "jit/x64/integer_code.h"

namespace einjit::jit::x64 {
namespace {

using enum DType;
using Form = Lanes::Form;

Value convert(VectorCode& code, Conversion conversion, Value words) {
  return code.convert(conversion, words, code.words().width);
}

template <class Op>
Halves each_long(VectorCode& code, const Lanes& x, const Op& op) {
  const Lanes result = each_register(code, true, x.dtype, {&x, 1},
                                     [&](const Registers& args) { return op(args[0]); });
  return {result.first, result.second};
}

// Drops the low bits, but sets the next if any of them was set. A later rounding to at least two
// bits fewer then gives what it would have given at once.
Value round_to_odd(VectorCode& code, Value longs, int bits) {
  const Value dropped = code.constant_bits((uint64_t{1} << bits) - 1);
  const Value sticky = code.int_add(code.bit_and(longs, dropped), dropped);
  return code.bit_and_not(dropped, code.bit_or(longs, sticky));
}

Halves to_doubles(VectorCode& code, const Lanes& x) {
  if (is_inexact(x.dtype)) {
    return takes_longs(x.dtype) ? longs_of(code, x)
                                : widen(code, Conversion::kFloatToDouble, x.first);
  }
  if (fits_int32(code, x)) return widen(code, Conversion::kIntToDouble, words_of(code, x));
  const bool is_word = fits_uint32(code, x) && !code.format().avx512;
  return each_long(code, x, [&](Value a) {
    if (is_word) return code.sub(code.bit_or(a, code.constant(0x1p52)), code.constant(0x1p52));
    return IntegerCode(code, is_signed(x.dtype)).to_double(a);
  });
}

Value unsigned_to_floats(VectorCode& code, Value words) {
  if (code.format().avx512) return convert(code, Conversion::kUnsignedToFloat, words);
  const FormatScope scope(code, code.words());
  const Value high = convert(code, Conversion::kIntToFloat, code.shift_right(words, 16));
  const Value low =
      convert(code, Conversion::kIntToFloat, code.bit_and(words, code.constant_bits(0xffff)));
  return code.fma(high, code.constant(0x1p16), low);
}

Value longs_to_floats(VectorCode& code, const Lanes& x) {
  const IntegerCode integers(code, is_signed(x.dtype));
  if (code.format().avx512) {
    return narrow(
        code, integers.is_signed() ? Conversion::kLongToFloat : Conversion::kUnsignedLongToFloat,
        longs_of(code, x));
  }
  const Halves exact = each_long(code, x, [&](Value a) {
    const Value is_short = integers.equal(code.shift_right(integers.abs(a), 53), code.zero());
    return integers.to_double(code.blend(is_short, a, round_to_odd(code, a, 11)));
  });
  return narrow(code, Conversion::kDoubleToFloat, exact);
}

Value to_floats(VectorCode& code, const Lanes& x) {
  if (is_inexact(x.dtype)) {
    return takes_longs(x.dtype) ? narrow(code, Conversion::kDoubleToFloat, longs_of(code, x))
                                : x.first;
  }
  if (fits_int32(code, x)) return convert(code, Conversion::kIntToFloat, words_of(code, x));
  if (fits_uint32(code, x)) return unsigned_to_floats(code, words_of(code, x));
  return longs_to_floats(code, x);
}

// Rounds to nearest even, in the upper half. Adding to a NaN's bits could turn it into a number.
Value rounded_to_bfloat16(VectorCode& code, Value value) {
  const FormatScope scope(code, code.words());
  const Value odd = code.bit_and(code.shift_right(value, 16), code.constant_bits(1));
  const Value rounded = code.int_add(code.int_add(value, code.constant_bits(0x7fff)), odd);
  return code.select(Compare::kUnordered, value, value, code.constant_bits(0x7fc00000), rounded);
}

// Floats that round to a half type as the value itself would.
Value floats_for_half(VectorCode& code, const Lanes& x) {
  // With 14 digits left, float32 holds even what becomes a subnormal bfloat16.
  constexpr int kDroppedDigits = 53 - 14;
  Lanes single = x;
  if (x.dtype == kBool) {
    single = cast(code, x, kFloat32);
  } else if (item_size(x.dtype) >= 4 && x.dtype != kFloat32) {
    single = in_longs(kFloat64, each_long(code, cast(code, x, kFloat64), [&](Value a) {
                        return round_to_odd(code, a, kDroppedDigits);
                      }));
  }
  return to_floats(code, single);
}

Value to_half_elements(VectorCode& code, const Lanes& x, DType to) {
  const Value floats = floats_for_half(code, x);
  if (to == kFloat16) return convert(code, Conversion::kFloatToHalf, floats);
  const FormatScope scope(code, code.words());
  return convert(code, Conversion::kIntToShort,
                 code.shift_right(rounded_to_bfloat16(code, floats), 16));
}

Lanes through_half(VectorCode& code, const Lanes& x, DType to) {
  if (to == kFloat16) return from_elements(code, to, to_half_elements(code, x, to));
  const Value rounded = rounded_to_bfloat16(code, floats_for_half(code, x));
  const FormatScope scope(code, code.words());
  return in_words(to, code.bit_and(rounded, code.constant_bits(0xffff0000)));
}

// Out of range, the processor gives the lowest long.
Value truncate(VectorCode& code, Value a) {
  const Value whole = IntegerCode(code, true).from_double(a);
  if (code.format().avx512) return whole;
  return code.select(Compare::kLt, code.abs(a), code.constant(0x1p63), whole, code.constant(-0.0));
}

Lanes float_to_integer(VectorCode& code, const Lanes& x, DType to) {
  if (item_size(to) < 4 || to == kInt32) {
    return in_register(to, takes_longs(x.dtype)
                               ? narrow(code, Conversion::kDoubleToInt, longs_of(code, x))
                               : convert(code, Conversion::kFloatToInt, x.first));
  }
  const Halves longs = each_long(code, cast(code, x, kFloat64), [&](Value a) {
    if (to != kUInt64) return truncate(code, a);
    const Value is_large = code.compare(Compare::kGe, a, code.constant(0x1p63));
    const Value low = truncate(code, code.blend(is_large, code.sub(a, code.constant(0x1p63)), a));
    return code.blend(is_large, code.bit_xor(low, code.constant(-0.0)), low);
  });
  return cast(code, in_longs(kInt64, longs), to);
}

Lanes integer_to_integer(VectorCode& code, const Lanes& x, DType to) {
  if (item_size(to) <= item_size(x.dtype)) {
    if (takes_longs(to)) return {to, x.form, x.first, x.second};
    return in_register(to, low_bits_of(code, x));
  }
  const Value words = words_of(code, x);
  if (x.dtype == kUInt32) return {to, Form::kWordPairs, words, high_words_of(code, x)};
  return is_signed(x.dtype) && to == kUInt16 ? in_register(to, words) : in_words(to, words);
}

Lanes to_bool(VectorCode& code, const Lanes& x) {
  return each_register(code, takes_longs(x.dtype), kBool, {&x, 1}, [&](const Registers& args) {
    if (is_inexact(x.dtype)) return code.compare(Compare::kNe, args[0], code.zero());
    return code.bit_not(code.compare(Compare::kIntEq, args[0], code.zero()));
  });
}

Lanes from_bool(VectorCode& code, const Lanes& x, DType to) {
  const bool as_longs = takes_longs(to) && (is_inexact(to) || x.form == Form::kLongs);
  return each_register(code, as_longs, to, {&x, 1}, [&](const Registers& args) {
    return code.blend(args[0], is_inexact(to) ? code.constant(1) : code.constant_bits(1),
                      code.zero());
  });
}

}  // namespace

Lanes from_elements(VectorCode& code, DType dtype, Value raw) {
  switch (dtype) {
    case kBool:
      return to_bool(code, from_elements(code, kUInt8, raw));
    case kInt8:
      return in_words(dtype, convert(code, Conversion::kSignedByteToInt, raw));
    case kUInt8:
      return in_words(dtype, convert(code, Conversion::kByteToInt, raw));
    case kInt16:
      return in_words(dtype, convert(code, Conversion::kSignedShortToInt, raw));
    case kUInt16:
      return in_words(dtype, convert(code, Conversion::kShortToInt, raw));
    case kFloat16:
      return in_words(dtype, convert(code, Conversion::kHalfToFloat, raw));
    case kBFloat16: {
      const FormatScope scope(code, code.words());
      return in_words(dtype, code.shift_left(convert(code, Conversion::kShortToInt, raw), 16));
    }
    default:
      return in_register(dtype, raw);
  }
}

Lanes from_repeated(VectorCode& code, DType dtype, Value raw) {
  if (dtype == kBool) return to_bool(code, in_register(kUInt8, raw));
  if (dtype == kFloat16) return from_elements(code, dtype, raw);
  const FormatScope scope(code, code.words());
  return dtype == kBFloat16 ? in_words(dtype, code.shift_left(raw, 16)) : in_register(dtype, raw);
}

Value to_elements(VectorCode& code, const Lanes& x, DType to) {
  if (is_half(to)) return to_half_elements(code, x, to);
  const Lanes y = cast(code, x, to);
  if (takes_longs(to)) return longs_of(code, y).first;
  if (item_size(to) >= 4) return y.first;
  if (to == kBool) return convert(code, Conversion::kIntToByte, from_bool(code, y, kUInt8).first);
  // AVX2's packing saturates.
  const DType as_unsigned = item_size(to) == 1 ? kUInt8 : kUInt16;
  const Value words = code.format().avx512 ? y.first : words_of(code, cast(code, y, as_unsigned));
  return convert(code, item_size(to) == 1 ? Conversion::kIntToByte : Conversion::kIntToShort,
                 words);
}

Lanes cast(VectorCode& code, const Lanes& x, DType to) {
  if (x.dtype == to) return x;
  if (to == kBool) return to_bool(code, x);
  if (x.dtype == kBool) return from_bool(code, x, to);
  if (is_half(to)) return through_half(code, x, to);
  if (is_integer(to))
    return is_integer(x.dtype) ? integer_to_integer(code, x, to) : float_to_integer(code, x, to);
  return takes_longs(to) ? in_longs(to, to_doubles(code, x)) : in_words(to, to_floats(code, x));
}

}  // namespace einjit::jit::x64
