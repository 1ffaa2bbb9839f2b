#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/pointwise.h"

namespace einjit::jit::x64 {

// The result of an instruction, named by its place in the block.
using Value = int;
inline constexpr Value kNone = -1;

enum class Opcode : uint8_t {
  kRegister,  // What register `immediate` holds when the block starts.
  kConstant,
  kZero,
  kLoad,  // `bytes` from memory; the rest is zero.
  // The lanes that an open axis has in its last vector, from lane `immediate` on, as items of
  // `bytes`.
  kLoadMasked,   // Those from memory; the rest is zero.
  kLaneMask,     // All bits set in those.
  kBroadcast,    // `bytes` from memory, repeated.
  kIndex,        // The int32 of an index operand, repeated.
  kInsert,       // a, with its part `immediate` of `bytes` bytes taken from memory or from b.
  kExtract,      // a's part `immediate` of `bytes` (16 or 32) bytes.
  kStore,        // a's first `bytes`; around the cache when `immediate` is 1.
  kStorePart,    // a's part `immediate` of `bytes` bytes.
  kStoreMasked,  // As kLoadMasked.
  // AVX-512 only. The bits of `immediate` name 4-byte lanes, and no other memory is touched.
  kLoadLanes,  // Those from memory; the rest are a's, or without it zero.
  kStoreLanes,
  kPrefetch,
  kMove,
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMin,
  kMax,
  kSqrt,
  kRound,
  kScale,
  kFma,
  kFnma,
  kFms,
  kFmaddsub,
  // c plus the products of the elements of a and b in each word: bfloat16, or unsigned and signed
  // bytes.
  kDotBFloat16,
  kDotBytes,
  kAnd,
  kAndNot,
  kOr,
  kXor,
  kIntAdd,
  kIntSub,
  kIntMul,
  kWordProduct,  // In each 8 bytes, of the unsigned low 4.
  kSignedWordProduct,
  kIntMin,
  kIntMax,
  kUnsignedMin,
  kUnsignedMax,
  kIntAbs,
  kShiftLeft,  // By b, or without it by `immediate`.
  kShiftRight,
  kShiftRightSigned,
  kRotateLeft,
  // On 2-byte lanes.
  kShortShiftLeft,
  kShortShiftRight,
  kShortShiftRightSigned,
  kDotShorts,  // In each word, the sum of the two signed products.
  kCompare,
  kSelect,
  kPermute,    // The 4-byte lanes of b that a names.
  kShuffle,    // Within each 16 bytes, as shufps and shufpd do.
  kSwapPairs,  // Exchanges each even lane with the next.
  kRepeatEven,
  kRepeatOdd,
  kConvert,  // `immediate` is a Conversion, and `width` that of the wider side.
  kCallIf,
};

enum class Conversion : uint8_t {
  kHalfToFloat,
  kFloatToHalf,
  kFloatToDouble,
  kDoubleToFloat,
  kIntToFloat,
  kIntToDouble,
  kFloatToInt,
  kSignedByteToInt,
  kByteToInt,
  kSignedShortToInt,
  kShortToInt,
  kIntToShort,
  kIntToByte,
  kSignedIntToLong,
  kIntToLong,
  kDoubleToInt,
  // The rest are AVX-512 only.
  kUnsignedToFloat,
  kLongToFloat,
  kUnsignedLongToFloat,
  kLongToDouble,
  kUnsignedLongToDouble,
  kDoubleToLong,
  kDoubleToUnsignedLong,
};

// The processor's predicates for floats, then those for integers. All but kNe and kUnordered are
// false for NaN.
enum class Compare : uint8_t {
  kEq = 0x00,
  kUnordered = 0x03,
  kNe = 0x04,
  kLt = 0x11,
  kLe = 0x12,
  kGe = 0x1d,
  kGt = 0x1e,
  kIntEq = 0x20,
  kIntGt = 0x21,
  kUnsignedGt = 0x22,  // AVX-512 only.
};
enum class Rounding : uint8_t { kNearest = 8, kDown = 9, kUp = 10, kTowardZero = 11 };
enum class Prefetch : uint8_t { kNear, kFar, kForWrite };

// A displacement from the pointer of one of the nest's operands.
struct Location {
  int operand = -1;
  int64_t offset = 0;

  bool operator==(const Location&) const = default;
};

struct Instruction {
  Opcode opcode = Opcode::kZero;
  bool is_double = false;
  uint8_t width = 0;  // Of its registers, in bytes.
  uint8_t bytes = 0;
  int target = -1;  // The register that must take the result, if any.
  int64_t immediate = 0;
  std::array<Value, 4> args = {kNone, kNone, kNone, kNone};
  Location location;

  bool has_result() const {
    return opcode != Opcode::kStore && opcode != Opcode::kStorePart &&
           opcode != Opcode::kStoreMasked && opcode != Opcode::kStoreLanes &&
           opcode != Opcode::kPrefetch;
  }
  bool has_effect() const { return target >= 0 || !has_result(); }
  bool operator==(const Instruction&) const = default;
};

struct VectorFormat {
  bool avx512 = false;
  bool is_double = false;  // Whether a lane has 8 bytes, of a float or of an integer.
  int width = 32;

  int lane_bytes() const { return is_double ? 8 : 4; }
  int lanes() const { return width / lane_bytes(); }
  VectorFormat with_lanes_of(int bytes) const { return {avx512, bytes == 8, width}; }
};

// The narrowest register that holds `bytes`.
constexpr int register_width(int64_t bytes) {
  if (bytes <= 16) return 16;
  return bytes <= 32 ? 32 : 64;
}

// Straight-line vector code over unlimited registers. Equal instructions are issued once, and
// those whose results are never used are not emitted.
class VectorCode {
 public:
  using Bytes = std::array<uint8_t, 64>;

  explicit VectorCode(VectorFormat format) : kernel_(format), format_(format) {}

  // The formats in which values of 4 and of 8 bytes have the kernel's lanes. See `Lanes`.
  VectorFormat words() const {
    return {kernel_.avx512, false, register_width(int64_t{4} * kernel_.lanes())};
  }
  VectorFormat longs() const { return kernel_.with_lanes_of(8); }
  bool splits_longs() const { return !kernel_.is_double; }

  const VectorFormat& format() const { return format_; }
  bool is_double() const { return format_.is_double; }
  const std::vector<Instruction>& instructions() const { return instructions_; }
  const Bytes& constant_bytes(int64_t index) const { return constants_[index]; }

  // Instructions take the current format, unless they state a width of their own.
  void set_format(VectorFormat format) { format_ = format; }
  Value issue(Instruction instruction);
  Value op(Opcode opcode, Value a, Value b = kNone, Value c = kNone, int64_t immediate = 0) {
    return issue({.opcode = opcode, .immediate = immediate, .args = {a, b, c, kNone}});
  }

  Value constant(double value);
  Value constant_bits(uint64_t lane);
  Value constant_pattern(const void* pattern, int bytes);
  // The bits in each of its lanes, if the value is such a constant.
  std::optional<uint64_t> constant_lane(Value value) const;
  Value zero() { return op(Opcode::kZero, kNone); }

  Value add(Value a, Value b) { return op(Opcode::kAdd, a, b); }
  Value sub(Value a, Value b) { return op(Opcode::kSub, a, b); }
  Value mul(Value a, Value b) { return op(Opcode::kMul, a, b); }
  Value div(Value a, Value b) { return op(Opcode::kDiv, a, b); }
  Value sqrt(Value a) { return op(Opcode::kSqrt, a); }
  // These give b when either is NaN.
  Value min(Value a, Value b) { return op(Opcode::kMin, a, b); }
  Value max(Value a, Value b) { return op(Opcode::kMax, a, b); }
  Value fma(Value a, Value b, Value c) { return op(Opcode::kFma, a, b, c); }    // a * b + c
  Value fnma(Value a, Value b, Value c) { return op(Opcode::kFnma, a, b, c); }  // c - a * b
  Value fms(Value a, Value b, Value c) { return op(Opcode::kFms, a, b, c); }    // a * b - c
  Value round(Value a, Rounding mode) { return with(Opcode::kRound, a, static_cast<int>(mode)); }
  // a * 2^floor(b). AVX-512 only.
  Value scale(Value a, Value b) { return op(Opcode::kScale, a, b); }

  // On the lanes' bits. Shifts are logical.
  Value bit_and(Value a, Value b) { return op(Opcode::kAnd, a, b); }
  Value bit_and_not(Value a, Value b) { return op(Opcode::kAndNot, a, b); }  // ~a & b
  Value bit_or(Value a, Value b) { return op(Opcode::kOr, a, b); }
  Value bit_xor(Value a, Value b) { return op(Opcode::kXor, a, b); }
  Value bit_not(Value a) { return bit_xor(a, constant_bits(~uint64_t{0})); }
  Value int_add(Value a, Value b) { return op(Opcode::kIntAdd, a, b); }
  Value int_sub(Value a, Value b) { return op(Opcode::kIntSub, a, b); }
  Value shift_left(Value a, int bits) { return shift(Opcode::kShiftLeft, a, bits); }
  Value shift_right(Value a, int bits) { return shift(Opcode::kShiftRight, a, bits); }
  Value shift(Opcode opcode, Value a, int bits);

  Value abs(Value a) { return bit_and(a, constant_bits(~uint64_t{0} >> (is_double() ? 1 : 33))); }
  Value negate(Value a) { return bit_xor(a, constant(-0.0)); }

  // Per lane: x `compare` y ? a : b.
  Value select(Compare compare, Value x, Value y, Value a, Value b) {
    return issue(
        {.opcode = Opcode::kSelect, .immediate = static_cast<int>(compare), .args = {x, y, a, b}});
  }

  // A mask has all bits set in the lanes where its condition holds, and none elsewhere.
  Value compare(Compare compare, Value x, Value y);
  Value blend(Value mask, Value a, Value b);  // mask ? a : b

  // Runs `loop` on the lanes of a (and b) when any lane of `condition` is not zero; otherwise the
  // result is arbitrary. It is slow: for rare arguments, and modes with no vector form.
  Value call_if(Value condition, PointwiseLoop loop, Value a, Value b = kNone) {
    return op(Opcode::kCallIf, condition, a, b, reinterpret_cast<int64_t>(loop));
  }

  Value convert(Conversion conversion, Value a, int wider_bytes);

  // A strand is a run of instructions that mostly wait for each other. `interleave` takes turns
  // among `count` strands at a time, so that the processor always has one that can go on.
  void begin_strand() { strands_.push_back(static_cast<Value>(instructions_.size())); }
  void interleave(int count);

  // Leaves `value` in a register that outlives the block. The result stands for that register.
  Value assign(int target, Value value);

 private:
  Value with(Opcode opcode, Value a, int immediate) {
    return op(opcode, a, kNone, kNone, immediate);
  }
  Value& slot_for(const Instruction& instruction);

  VectorFormat kernel_;
  VectorFormat format_;
  std::vector<Instruction> instructions_;
  std::vector<Bytes> constants_;
  std::vector<Value> table_;
  std::vector<Value> strands_;
};

// While it lives, the code has another format.
class FormatScope {
 public:
  FormatScope(VectorCode& code, VectorFormat format) : code_(code), saved_(code.format()) {
    code.set_format(format);
  }
  ~FormatScope() { code_.set_format(saved_); }
  FormatScope(const FormatScope&) = delete;
  FormatScope& operator=(const FormatScope&) = delete;

 private:
  VectorCode& code_;
  VectorFormat saved_;
};

}  // namespace einjit::jit::x64
