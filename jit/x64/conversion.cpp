#include "jit/x64/conversion.h"

namespace einjit::jit::x64 {
namespace {

// While it lives, the code works on as many float32 lanes as it otherwise has lanes.
class SingleLanes {
 public:
  explicit SingleLanes(VectorCode& code) : code_(code), saved_(code.format()) {
    code.set_format({saved_.avx512, false, register_width(int64_t{4} * saved_.lanes())});
  }
  ~SingleLanes() { code_.set_format(saved_); }
  SingleLanes(const SingleLanes&) = delete;
  SingleLanes& operator=(const SingleLanes&) = delete;

 private:
  VectorCode& code_;
  VectorFormat saved_;
};

Value convert(VectorCode& code, Conversion conversion, Value value) {
  return code.convert(conversion, value, code.format().width);
}

Value to_single(VectorCode& code, DType from, Value raw) {
  const SingleLanes scope(code);
  const auto from_integer = [&](Conversion extension) {
    return convert(code, Conversion::kIntToFloat, convert(code, extension, raw));
  };
  switch (from) {
    case DType::kFloat16:
      return convert(code, Conversion::kHalfToFloat, raw);
    case DType::kBFloat16:
      return code.shift_left(convert(code, Conversion::kShortToInt, raw), 16);
    case DType::kBool:
      return code.min(from_integer(Conversion::kByteToInt), code.constant(1));
    case DType::kUInt8:
      return from_integer(Conversion::kByteToInt);
    case DType::kInt8:
      return from_integer(Conversion::kSignedByteToInt);
    case DType::kUInt16:
      return from_integer(Conversion::kShortToInt);
    case DType::kInt16:
      return from_integer(Conversion::kSignedShortToInt);
    case DType::kInt32:
      return convert(code, Conversion::kIntToFloat, raw);
    default:
      return raw;
  }
}

// Rounds to nearest even. Adding to a NaN's bits could turn it into a number.
Value to_bfloat16(VectorCode& code, Value value) {
  const Value odd = code.bit_and(code.shift_right(value, 16), code.constant_bits(1));
  const Value rounded = code.int_add(code.int_add(value, code.constant_bits(0x7fff)), odd);
  const Value kept =
      code.select(Compare::kUnordered, value, value, code.constant_bits(0x7fc00000), rounded);
  return convert(code, Conversion::kIntToShort, code.shift_right(kept, 16));
}

}  // namespace

Value to_lanes(VectorCode& code, DType from, Value raw) {
  if (real_of(from) == DType::kFloat64) return raw;
  if (!code.is_double()) return real_of(from) == DType::kFloat32 ? raw : to_single(code, from, raw);
  if (from == DType::kInt32) return convert(code, Conversion::kIntToDouble, raw);
  return convert(code, Conversion::kFloatToDouble, to_single(code, from, raw));
}

Value from_lanes(VectorCode& code, DType to, Value lanes) {
  if (real_of(to) == DType::kFloat64) return lanes;
  const Value single = code.is_double() ? convert(code, Conversion::kDoubleToFloat, lanes) : lanes;
  if (real_of(to) == DType::kFloat32) return single;
  const SingleLanes scope(code);
  switch (to) {
    case DType::kFloat16:
      return convert(code, Conversion::kFloatToHalf, single);
    case DType::kBFloat16:
      return to_bfloat16(code, single);
    case DType::kBool:
      return convert(code, Conversion::kIntToByte, convert(code, Conversion::kFloatToInt, single));
    default:
      return single;
  }
}

Value cast_lanes(VectorCode& code, DType from, DType to, Value lanes) {
  if (from == to || from == DType::kBool || real_of(to) == DType::kFloat64) return lanes;
  if (to == DType::kBool)
    return code.select(Compare::kNe, lanes, code.zero(), code.constant(1), code.zero());
  const bool exact = !is_half(to) && from != DType::kInt32 && real_of(from) != DType::kFloat64;
  return exact ? lanes : to_lanes(code, to, from_lanes(code, to, lanes));
}

}  // namespace einjit::jit::x64
