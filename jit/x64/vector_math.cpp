#include "jit/x64/vector_math.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <optional>
#include <span>
#include <utility>

#include "core/error.h"
#include "jit/x64/vector_math_coefficients.h"

namespace einjit::jit::x64 {
namespace {

using namespace coefficients;
using Coefficients = std::span<const double>;
using std::numbers::ln2;

constexpr double kLn2Remainder = 0x1.abc9e3b39803fp-56;  // What a double lacks of it.
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Emits the functions for one lane type. Wherever two numbers or tables stand together, the first
// is for float and the second for double.
class Functions {
 public:
  explicit Functions(VectorCode& code) : code_(code) {}

  Value exp(Value x) {
    return exp_by(x, [&](Reduced reduced) {
      return polynomial(with_remainder(reduced).rest, kExpFloat, kExpDouble);
    });
  }

  // Of x + low, where `low` is tiny. Well under half a unit is lost before the last rounding.
  Value extended_exp(Value x, Value low) {
    return exp_by(x, [&](Reduced reduced) {
      const Value small = with_remainder({.count = reduced.count, .rest = low}).rest;
      const Value rest = code_.add(reduced.rest, small);
      const Value tail = polynomial(rest, without_first(kExpm1Float), without_first(kExpm1Double));
      const auto [sum, error] = exact_sum(number(1), reduced.rest);
      return code_.add(sum, code_.fma(code_.mul(rest, rest), tail, code_.add(error, small)));
    });
  }

  Value gaussian(Value x) {
    const Value bounded = clamp(x, 30);
    const Value square = code_.mul(bounded, bounded);
    const Value rounded = exp(code_.negate(square));
    return code_.fnma(rounded, code_.fms(bounded, bounded, square), rounded);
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

  Value log(Pointwise mode, Value x) {
    // A subnormal is normalised, and its exponent borrows from the sign bit.
    constexpr uint64_t kShift = 60;
    const Value normalised = code_.int_sub(code_.mul(x, number(std::ldexp(1.0, kShift))),
                                           code_.constant_bits(kShift << fraction_bits()));
    const Value split =
        split_at_root_two(code_.select(Compare::kLt, x, smallest_normal(), normalised, x));
    const Value f = fraction_less_one(split);
    if (mode == Pointwise::kLog) return with_log_limits(x, log_of_parts(split, f));
    const Value n = exponent_of(split);
    if (mode == Pointwise::kLog2)
      return with_log_limits(x, code_.fma(small_log1p(f), number(std::numbers::log2e), n));
    // log10(2) in two parts, so that the sum is rounded but once.
    const Value small = code_.fma(small_log1p(f), number(std::numbers::log10e),
                                  code_.mul(n, number(0x1.3509f79fef312p-18)));
    return with_log_limits(x, code_.fma(n, number(0x1.344p-2), small));
  }

  // One step of Newton's method from exp(log(x) / 3), with a residual that is not rounded.
  Value cbrt(Value x) {
    const auto by_size = [&](double if_small, double if_large) {
      return code_.select(Compare::kLt, code_.abs(x), number(1), number(if_small),
                          number(if_large));
    };
    const Value size = code_.mul(code_.abs(x), by_size(0x1p60, 0x1p-60));
    const Value split = split_at_root_two(size);
    const Value guess =
        exp(code_.mul(log_of_parts(split, fraction_less_one(split)), number(1.0 / 3)));
    const Value square = code_.mul(guess, guess);
    const Value rest =
        code_.fnma(code_.fms(guess, guess, square), guess, code_.fnma(square, guess, size));
    const Value root = code_.fma(code_.div(rest, square), number(1.0 / 3), guess);
    const Value result =
        code_.bit_or(code_.mul(root, by_size(0x1p-20, 0x1p20)), code_.bit_and(x, number(-0.0)));
    return code_.select(Compare::kEq, x, code_.zero(), x,
                        code_.select(Compare::kLt, size, number(kInfinity), result, x));
  }

  // The same from the root of the rounded squares, which a power of two keeps in range.
  Value hypot(Value x, Value y) {
    // Where one argument is NaN, so is one of these.
    const Value largest = code_.max(code_.abs(x), code_.abs(y));
    const Value smallest = code_.min(code_.abs(y), code_.abs(x));
    const auto by_size = [&](double if_small) {
      const Value rest = code_.select(Compare::kGt, largest, number(0x1p40, 0x1p300),
                                      number(1 / if_small), number(1));
      return code_.select(Compare::kLt, largest, number(0x1p-40, 0x1p-300), number(if_small), rest);
    };
    const double far = pick(0x1p90, 0x1p700);
    const Value a = code_.mul(largest, by_size(far));
    const Value b = code_.mul(smallest, by_size(far));
    const Value guess = code_.sqrt(code_.fma(a, a, code_.mul(b, b)));
    const Value gap = code_.sub(guess, a);
    const Value sum = code_.add(guess, a);
    // guess^2 - a^2 is gap * (sum + lost), with no rounding.
    const Value lost = code_.sub(a, code_.sub(sum, guess));
    const Value product = code_.mul(gap, sum);
    const Value excess =
        code_.add(code_.fnma(b, b, product), code_.fma(gap, lost, code_.fms(gap, sum, product)));
    const Value root =
        code_.fnma(code_.div(excess, code_.max(smallest_normal(), guess)), number(0.5), guess);
    Value result = code_.mul(root, by_size(1 / far));
    for (const Value side : {largest, smallest}) {
      result = code_.select(Compare::kEq, side, number(kInfinity), side, result);
    }
    return result;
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

    return or_by_library(unless_below(size, number(0x1p17, 0x1p30)), result, mode, x);
  }

  Value pow(Value x, Value y) {
    const std::optional<double> exponent = constant_value(y);
    if (exponent == -1) return code_.div(number(1), x);
    if (exponent == 1) return x;
    if (exponent == 2) return code_.mul(x, x);
    if (exponent == 3) return code_.mul(code_.mul(x, x), x);
    if (exponent == 4) return code_.mul(code_.mul(x, x), code_.mul(x, x));

    const auto [high, low] = extended_log(x);
    const Value product = code_.mul(y, high);
    const Value result = extended_exp(product, code_.fma(y, low, code_.fms(y, high, product)));
    // A larger exponent would magnify the logarithm's error too much.
    Value rare = unless_below(code_.abs(y), number(64));
    rare = code_.select(Compare::kGe, x, smallest_normal(), rare, number(1));
    rare = code_.select(Compare::kLt, x, number(kInfinity), rare, number(1));
    return or_by_library(rare, result, Pointwise::kPow, x, y);
  }

  // The quotient may have been rounded up to a whole number; the remainder's sign then tells.
  Value floor_div_or_mod(Pointwise mode, Value x, Value y) {
    const Value sign = code_.bit_and(y, number(-0.0));
    const Value guess = code_.round(code_.div(x, y), Rounding::kDown);
    const Value excess = code_.bit_xor(code_.fnma(guess, y, x), sign);
    Value result =
        code_.select(Compare::kLt, excess, code_.zero(), code_.sub(guess, number(1)), guess);
    if (mode == Pointwise::kMod) result = code_.bit_or(code_.abs(code_.fnma(result, y, x)), sign);
    const Value size_or_nan = code_.fma(y, code_.zero(), code_.abs(guess));
    return or_by_library(unless_below(size_or_nan, number(0x1p20, 0x1p49)), result, mode, x, y);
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

  Value smallest_normal() { return number(0x1p-126, 0x1p-1022); }

  // Not zero where x is NaN or at least `limit`.
  Value unless_below(Value x, Value limit) {
    return code_.select(Compare::kLt, x, limit, code_.zero(), number(1));
  }

  // `result`, but in the lanes where `rare` is not zero.
  Value or_by_library(Value rare, Value result, Pointwise mode, Value x, Value y = kNone) {
    const PointwiseLoop loop = pointwise_loop(mode, pick(DType::kFloat32, DType::kFloat64));
    return code_.select(Compare::kEq, rare, code_.zero(), result, code_.call_if(rare, loop, x, y));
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

  // After a reduction in steps of ln(2), takes off the digits of it that one lane cannot hold.
  Reduced with_remainder(Reduced reduced) {
    const Value remainder = number(ln2 - static_cast<float>(ln2), kLn2Remainder);
    reduced.rest = code_.fnma(reduced.count, remainder, reduced.rest);
    return reduced;
  }

  Reduced reduce_precisely(Value x, int bias) { return with_remainder(reduce(x, ln2, bias)); }

  // exp(x), given the exponential of what a reduction in steps of ln(2) leaves.
  template <class Fraction>
  Value exp_by(Value x, const Fraction& fraction_of) {
    const Value bounded = code_.min(number(89, 710), x);
    if (code_.format().avx512) {
      const Reduced reduced = reduce(bounded, ln2, 0);
      return code_.scale(if_underflows(x, code_.zero(), fraction_of(reduced)), reduced.count);
    }
    // 2^n is applied in two halves, since it need not be a normal number itself.
    const int bias = 2 * exponent_bias();
    const Reduced reduced = reduce(if_underflows(x, number(-bias * ln2), bounded), ln2, bias);
    const Value half = to_exponent(code_.shift_right(reduced.biased, 1));
    const Value other_half = code_.int_sub(to_exponent(reduced.biased), half);
    return code_.mul(code_.mul(fraction_of(reduced), half), other_half);
  }

  // For x = 2^n m with m in [sqrt(1/2), sqrt(2)): n, with its top bit flipped, above the bits of
  // m's distance from sqrt(1/2).
  Value split_at_root_two(Value x) {
    return code_.int_add(x, code_.constant_bits((uint64_t{1} << pick(31, 63)) - root_half_bits()));
  }

  Value exponent_of(Value split) {
    const double integers = std::ldexp(1.0, fraction_bits());
    const Value biased = code_.bit_or(code_.shift_right(split, fraction_bits()), number(integers));
    return code_.sub(biased, number(integers + pick(256, 2048)));
  }

  Value fraction_less_one(Value split) {
    return code_.sub(code_.int_add(code_.bit_and(split, fraction_mask()), root_half()), number(1));
  }

  // n ln(2) + log1p(f)
  Value log_of_parts(Value split, Value f) {
    return code_.fma(exponent_of(split), number(ln2), small_log1p(f));
  }

  // a + b as the rounded sum and its error, where a is 0 or the larger.
  std::pair<Value, Value> exact_sum(Value a, Value b) {
    const Value sum = code_.add(a, b);
    return {sum, code_.add(code_.sub(a, sum), b)};
  }

  // The logarithm of a positive normal number as a sum of two, from the series of 2 atanh(s).
  std::pair<Value, Value> extended_log(Value x) {
    constexpr double kShortLn2 = 0x1.62e4p-1;  // Its product with any exponent is exact.
    const Value split = split_at_root_two(x);
    const Value f = fraction_less_one(split);
    const Value s = code_.div(f, code_.add(f, number(2)));
    const Value twice = code_.add(s, s);
    const Value square = code_.mul(s, s);
    const auto [high, low] = exact_sum(code_.mul(exponent_of(split), number(kShortLn2)), twice);
    // What the rounding of s took from the series.
    const Value residual = code_.fnma(s, f, code_.sub(f, twice));
    Value rest = code_.fma(residual, code_.add(code_.sub(number(1), s), square), low);
    rest = code_.fma(exponent_of(split), number((ln2 - kShortLn2) + kLn2Remainder), rest);
    const Value tail = polynomial(square, without_first(kAtanhFloat), without_first(kAtanhDouble));
    return exact_sum(high, code_.fma(code_.mul(s, square), tail, rest));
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
    case Pointwise::kGaussian:
      return functions.gaussian(x);
    case Pointwise::kLog:
    case Pointwise::kLog2:
    case Pointwise::kLog10:
      return functions.log(mode, x);
    case Pointwise::kCbrt:
      return functions.cbrt(x);
    case Pointwise::kHypot:
      return functions.hypot(x, y);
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
      return functions.floor_div_or_mod(mode, x, y);
    default:
      throw InternalError("not a mode of vector_math");
  }
}

}  // namespace einjit::jit::x64
