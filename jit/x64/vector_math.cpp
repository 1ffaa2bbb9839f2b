#include "jit/x64/vector_math.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <optional>
#include <span>

#include "core/error.h"
#include "jit/x64/vector_math_coefficients.h"

namespace einjit::jit::x64 {
namespace {

using namespace coefficients;
using Coefficients = std::span<const double>;
using std::numbers::ln2;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Emits the functions for one lane type. Wherever two numbers or tables stand together, the first
// is for float and the second for double.
class Functions {
 public:
  explicit Functions(VectorCode& code) : code_(code) {}

  Value exp(Value x) {
    const Value bounded = code_.min(number(89, 710), x);
    if (code_.format().avx512) {
      const Reduced reduced = reduce_precisely(bounded, 0);
      const Value fraction = polynomial(reduced.rest, kExpFloat, kExpDouble);
      return code_.scale(if_underflows(x, code_.zero(), fraction), reduced.count);
    }
    // 2^n is applied in two halves, since it need not be a normal number itself.
    const int bias = 2 * exponent_bias();
    const Reduced reduced = reduce_precisely(if_underflows(x, number(-bias * ln2), bounded), bias);
    const Value half = to_exponent(code_.shift_right(reduced.biased, 1));
    const Value other_half = code_.int_sub(to_exponent(reduced.biased), half);
    return code_.mul(code_.mul(polynomial(reduced.rest, kExpFloat, kExpDouble), half), other_half);
  }

  // 2 (h expm1(r) + h - 1/2) with h = 2^(n - 1), which does not overflow before the result does.
  Value expm1(Value x) {
    const Value bounded = code_.max(number(-40), code_.min(number(89, 710), x));
    const auto [biased, count, rest] = reduce_precisely(bounded, exponent_bias() - 1);
    const Value tail = polynomial(rest, without_first(kExpm1Float), without_first(kExpm1Double));
    const Value small = code_.fma(code_.mul(rest, rest), tail, rest);
    const Value power = to_exponent(biased);
    const Value half = code_.fma(small, power, code_.sub(power, number(0.5)));
    return code_.select(Compare::kLt, code_.abs(x), number(0x1p-60), x, code_.add(half, half));
  }

  // The addition theorem for x = n ln(2) / 2 + r, where tanh(n ln(2) / 2) = (2^n - 1) / (2^n + 1).
  Value tanh(Value x) {
    const auto [biased, count, rest] = reduce(clamp(x, 20), ln2 / 2, exponent_bias());
    const Value small = odd_polynomial(rest, kTanhFloat, kTanhDouble);
    const Value sum = code_.add(to_exponent(biased), number(1));
    const Value difference = code_.sub(number(1), to_exponent(biased));
    return code_.div(code_.fms(small, sum, difference), code_.fnma(small, difference, sum));
  }

  // exp(x) = 2^n (1 + t) / (1 - t) with t = tanh(r / 2). Both sides of the fraction are scaled up,
  // so that only the final division can give a subnormal.
  Value sigmoid(Value x) {
    constexpr int kHeadroom = 60;
    const int bias = exponent_bias() + kHeadroom;
    const Value bounded = if_underflows(x, number(-bias * ln2), code_.min(number(40), x));
    const auto [biased, count, rest] = reduce_precisely(bounded, bias);
    const Value t = odd_polynomial(rest, kHalfTanhFloat, kHalfTanhDouble);
    const Value unit = number(std::ldexp(1.0, kHeadroom));
    const Value above = code_.fma(t, to_exponent(biased), to_exponent(biased));
    return code_.div(above, code_.add(above, code_.fnma(t, unit, unit)));
  }

  // x P / (|x| P + Q): unlike in a plain rational function, the rounding errors of P and Q fade
  // as the result nears 1.
  Value erf(Value x) {
    const Value bounded = clamp(x, pick(3.92, 5.9375));  // There the quotient is exactly 1.
    const Value size = code_.abs(bounded);
    const Value p = polynomial(size, kErfPFloat, kErfPDouble);
    const Value q = polynomial(size, kErfQFloat, kErfQDouble);
    return code_.div(code_.mul(bounded, p), code_.fma(size, p, q));
  }

  Value log(Value x) {
    // A subnormal is normalised, and its exponent borrows from the sign bit.
    constexpr uint64_t kShift = 60;
    const Value normalised = code_.int_sub(code_.mul(x, number(std::ldexp(1.0, kShift))),
                                           code_.constant_bits(kShift << fraction_bits()));
    const Value split = split_at_root_two(
        code_.select(Compare::kLt, x, number(0x1p-126, 0x1p-1022), normalised, x));
    const Value fraction = code_.int_add(code_.bit_and(split, fraction_mask()), root_half());
    return with_log_limits(x, log_of_parts(split, code_.sub(fraction, number(1))));
  }

  // With 1 + x = 2^n (1 + f), f = x 2^-n + (2^-n - 1) keeps the digits that 1 + x loses.
  Value log1p(Value x) {
    const Value sum = code_.add(x, number(1));
    const Value split = split_at_root_two(sum);
    // Subtracting these bits multiplies by -2^-n. Four times that is normal for every n.
    const Value exponent = code_.bit_and_not(fraction_mask(), split);
    const Value offset = code_.fms(code_.int_sub(number(-4), exponent), number(0.25), number(1));
    const Value result = log_of_parts(split, code_.sub(offset, code_.int_sub(x, exponent)));
    // The minimum restores the sign of zero.
    return with_log_limits(sum, code_.min(result, x));
  }

  Value sin_or_cos(Pointwise mode, Value x) {
    const bool is_sin = mode == Pointwise::kSin;
    const Value size = code_.abs(x);
    // The cosine is the sine one quadrant on. The constants add up to pi / 2.
    auto [quadrant, count, rest] = reduce(size, std::numbers::pi / 2, is_sin ? 0 : 1);
    rest = code_.fnma(count, number(-0x1.777a5cp-25, 0x1.1a62633145c07p-54), rest);
    rest = code_.fnma(count, number(-0x1.ee59dap-50, -0x1.f1976b7ed8fbcp-110), rest);

    const Value odd = to_exponent(code_.bit_and(quadrant, code_.constant_bits(1)));
    const Value unsigned_result =
        code_.select(Compare::kEq, odd, code_.zero(), odd_polynomial(rest, kSinFloat, kSinDouble),
                     polynomial(code_.mul(rest, rest), kCosFloat, kCosDouble));
    Value sign = code_.shift_left(quadrant, pick(30, 62));
    if (is_sin) sign = code_.bit_xor(sign, x);
    const Value result = code_.bit_xor(unsigned_result, code_.bit_and(sign, number(-0.0)));

    const Value huge =
        code_.select(Compare::kGt, size, number(0x1p17, 0x1p30), number(1), code_.zero());
    return code_.select(Compare::kEq, huge, code_.zero(), result,
                        code_.call_if(huge, scalar_loop(mode), x));
  }

  Value pow(Value x, Value y) {
    const std::optional<double> exponent = constant_value(y);
    if (exponent == -1) return code_.div(number(1), x);
    if (exponent == 1) return x;
    if (exponent == 2) return code_.mul(x, x);
    if (exponent == 3) return code_.mul(code_.mul(x, x), x);
    if (exponent == 4) return code_.mul(code_.mul(x, x), code_.mul(x, x));
    return lane_by_lane(Pointwise::kPow, x, y);
  }

  Value lane_by_lane(Pointwise mode, Value x, Value y) {
    return code_.call_if(number(1), scalar_loop(mode), x, y);
  }

 private:
  // x = count * step + rest. The low bits of `biased` hold count + bias as an integer.
  struct Reduced {
    Value biased;
    Value count;
    Value rest;
  };

  template <typename T>
  T pick(T for_float, T for_double) const {
    return code_.is_double() ? for_double : for_float;
  }
  int fraction_bits() const { return pick(23, 52); }
  int exponent_bias() const { return pick(127, 1023); }

  Value number(double value) { return code_.constant(value); }
  Value number(double for_float, double for_double) { return number(pick(for_float, for_double)); }
  Value fraction_mask() { return code_.constant_bits((uint64_t{1} << fraction_bits()) - 1); }
  Value root_half() { return code_.constant_bits(root_half_bits()); }
  uint64_t root_half_bits() const {
    return pick<uint64_t>(std::bit_cast<uint32_t>(std::numbers::sqrt2_v<float> / 2),
                          std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2));
  }

  PointwiseLoop scalar_loop(Pointwise mode) const {
    return pointwise_loop(mode, pick(DType::kFloat32, DType::kFloat64));
  }

  // The number in every lane of `value`, if it is such a constant.
  std::optional<double> constant_value(Value value) const {
    const Instruction& instruction = code_.instructions()[value];
    if (instruction.opcode != Opcode::kConstant) return std::nullopt;
    const VectorCode::Bytes& bytes = code_.constant_bytes(instruction.immediate);
    const int lane = code_.format().lane_bytes();
    if (std::memcmp(bytes.data(), &bytes[lane], bytes.size() - lane) != 0) return std::nullopt;
    return pick<double>(std::bit_cast<std::array<float, 16>>(bytes)[0],
                        std::bit_cast<std::array<double, 8>>(bytes)[0]);
  }

  static Coefficients without_first(Coefficients all) { return all.subspan(1); }

  Value polynomial(Value x, Coefficients for_float, Coefficients for_double) {
    const Coefficients terms = pick(for_float, for_double);
    Value sum = number(terms.back());
    for (size_t k = terms.size() - 1; k-- > 0;) sum = code_.fma(sum, x, number(terms[k]));
    return sum;
  }

  Value odd_polynomial(Value x, Coefficients for_float, Coefficients for_double) {
    return code_.mul(x, polynomial(code_.mul(x, x), for_float, for_double));
  }

  Value clamp(Value x, double limit) {
    return code_.max(number(-limit), code_.min(number(limit), x));
  }

  Value to_exponent(Value biased) { return code_.shift_left(biased, fraction_bits()); }

  // Where exp(x) rounds to zero, callers arrange a factor of exactly zero: a product that
  // underflows would take a microcode assist, and masked attention is full of such lanes.
  Value if_underflows(Value x, Value then, Value otherwise) {
    return code_.select(Compare::kLt, x, number(-104, -745.2), then, otherwise);
  }

  Reduced reduce(Value x, double step, int bias) {
    const Value rounder = number(std::ldexp(1.5, fraction_bits()) + bias);
    const Value biased = code_.fma(x, number(1 / step), rounder);
    const Value count = code_.sub(biased, rounder);
    return {biased, count, code_.fnma(count, number(step), x)};
  }

  // In steps of ln(2), with the digits of it that one lane cannot hold.
  Reduced reduce_precisely(Value x, int bias) {
    Reduced reduced = reduce(x, ln2, bias);
    const Value remainder = number(ln2 - static_cast<float>(ln2), 0x1.abc9e3b39803fp-56);
    reduced.rest = code_.fnma(reduced.count, remainder, reduced.rest);
    return reduced;
  }

  // For x = 2^n m with m in [sqrt(1/2), sqrt(2)): n, with its top bit flipped, above the bits of
  // m's distance from sqrt(1/2).
  Value split_at_root_two(Value x) {
    return code_.int_add(x, code_.constant_bits((uint64_t{1} << pick(31, 63)) - root_half_bits()));
  }

  // n ln(2) + log1p(f)
  Value log_of_parts(Value split, Value f) {
    const double integers = std::ldexp(1.0, fraction_bits());
    const Value biased = code_.bit_or(code_.shift_right(split, fraction_bits()), number(integers));
    const Value count = code_.sub(biased, number(integers + pick(256, 2048)));
    return code_.fma(count, number(ln2), small_log1p(f));
  }

  Value small_log1p(Value f) {
    if (!code_.is_double()) return code_.mul(f, polynomial(f, kLog1pFloat, {}));
    // 2 atanh(s) with s = f / (2 + f), where 2 s = f - s f hides the rounding of s.
    const Value s = code_.div(f, code_.add(f, number(2)));
    const Value square = code_.mul(s, s);
    const Value tail = polynomial(square, {}, without_first(kAtanhDouble));
    return code_.fnma(s, code_.fnma(square, tail, f), f);
  }

  // `result`, but for an x that is not positive and finite.
  Value with_log_limits(Value x, Value result) {
    const Value largest =
        number(std::numeric_limits<float>::max(), std::numeric_limits<double>::max());
    result = code_.max(result, code_.sub(x, largest));
    result = code_.select(Compare::kEq, x, code_.zero(), number(-kInfinity), result);
    return code_.select(Compare::kLt, x, code_.zero(), number(std::nan("")), result);
  }

  VectorCode& code_;
};

}  // namespace

Value vector_math(VectorCode& code, Pointwise mode, Value x, Value y) {
  Functions functions(code);
  switch (mode) {
    case Pointwise::kExp:
      return functions.exp(x);
    case Pointwise::kExpm1:
      return functions.expm1(x);
    case Pointwise::kLog:
      return functions.log(x);
    case Pointwise::kLog1p:
      return functions.log1p(x);
    case Pointwise::kRsqrt:
      return code.div(code.constant(1), code.sqrt(x));
    case Pointwise::kTanh:
      return functions.tanh(x);
    case Pointwise::kSigmoid:
      return functions.sigmoid(x);
    case Pointwise::kErf:
      return functions.erf(x);
    case Pointwise::kSin:
    case Pointwise::kCos:
      return functions.sin_or_cos(mode, x);
    case Pointwise::kPow:
      return functions.pow(x, y);
    case Pointwise::kFloorDiv:
    case Pointwise::kMod:
      return functions.lane_by_lane(mode, x, y);
    default:
      throw InternalError("not a mode of vector_math");
  }
}

}  // namespace einjit::jit::x64
