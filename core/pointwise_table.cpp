// Each pointwise mode's row: its name, promotion, cost, meaning and derivative.
#include "core/pointwise_table.h"

#include <limits>
#include <numbers>

#include "core/pointwise_row.h"
#include "core/scalar.h"

namespace einjit {
namespace {

using namespace rows;
using enum Pointwise;
using enum Promotion;
using At = const Point&;
using scalar::add, scalar::mul, scalar::normal_cdf, scalar::sigmoid;
using std::abs, std::atan2, std::exp, std::expm1, std::log, std::log1p;
using std::numbers::inv_sqrtpi, std::numbers::ln2, std::numbers::log10e, std::numbers::log2e;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// From here on sinh and cosh are exp(x - 1) * e / 2, which does not overflow before they do.
constexpr double kLargeExponent = 40;
constexpr double kHalfE = std::numbers::e / 2;
// Beyond this, the sigmoid and the normal distribution have reached their limits in any precision.
constexpr double kSaturated = 800;

double where(bool condition, double a, double b) { return condition ? a : b; }

template <Integer T>
T where(bool condition, T a, T b) {
  return condition ? a : b;
}

template <class... Symbols>
Symbol f(Pointwise mode, Symbols... arguments) {
  return Symbol::apply(mode, {arguments...});
}

Symbol normal_cdf(Symbol a) { return f(kNormalCdf, a); }
Symbol sigmoid(Symbol a) { return f(kSigmoid, a); }

// These keep NaN. They also keep an infinity from meeting a factor of zero.
template <class T>
T at_least(T a, double low) {
  return static_cast<T>(where(a < T(low), T(low), a));
}

template <class T>
T at_most(T a, double high) {
  return static_cast<T>(where(a > T(high), T(high), a));
}

Symbol saturated(Symbol a) { return at_most(at_least(a, -kSaturated), kSaturated); }

template <class T>
T hard_sigmoid(T a) {
  return at_most(at_least(a + 3, 0), 6) * T(1.0 / 6);
}

Symbol flat(At /*at*/) { return 0; }
Symbol unchanged(At at) { return at.seed; }
Symbol of_products(At at) { return at.times(at.arguments[at.by ^ 1]); }
Symbol one_for_zero(Symbol a) { return where(a == 0, 1, a); }

// A tie shares the derivative equally.
Symbol of_extreme(At at, Pointwise loses) {
  const Symbol own = at.arguments[at.by];
  const Symbol other = at.arguments[at.by ^ 1];
  return where(f(loses, own, other), 0, where(own == other, at.seed * 0.5, at.seed));
}

Symbol of_power(At at) {
  constexpr double kLargePower = 0x1p22;
  const Symbol x = at.x();
  const Symbol y = at.y();
  if (at.by == 1) return at.times(at.result * log(one_for_zero(x)));
  if (const std::optional<double> power = at.second_constant) {
    if (*power == 0) return 0;
    const bool lowers_exactly =
        (*power >= 0.5 || 2 * *power == std::rint(2 * *power)) && abs(*power) < kLargePower;
    if (lowers_exactly) return at.times(*power * (*power == 2 ? x : f(kPow, x, *power - 1)));
  }
  // The power would magnify the rounding of y - 1. The slope of 0 ** 0 is 0.
  const Symbol may_round = at.is_complex ? abs(y) < 0.5 : (y < 0.5) | (y > kLargePower);
  const Symbol divides = may_round & (x != 0) & (abs(x) < kInfinity);
  const Symbol exponent = where(divides | ((x == 0) & (y == 0)), y, y - 1);
  return at.times(y * f(kPow, x, exponent) / where(divides, x, 1));
}

// Only the part of the seed across the radius turns a complex sign.
Symbol of_sign(At at) {
  if (!at.is_complex) return 0;
  const Symbol across = at.imaginary_unit * at.result * f(kImag, at.conj(at.result) * at.seed);
  return where(at.x() == 0, 0, across / one_for_zero(abs(at.x())));
}

// 1 - tanh(x)^2 would lose every digit where tanh(x) is near 1.
Symbol tanh_slope(At at, Symbol x, Symbol tanh) {
  if (!at.is_complex) return f(kSechSquared, x);
  const Symbol real = f(kReal, x);
  const Symbol power = exp(where(real < 0, x, -x));
  const Symbol sech = 2 * power / (1 + power * power);
  return where(abs(real) < 1, 1 - tanh * tanh, sech * sech);
}

// The length itself may be subnormal or infinite. At the origin the slope is 0.
Symbol of_hypot(At at) {
  const Symbol scale = where(abs(at.x()) + abs(at.y()) < 1, 0x1p60, 0.5);
  const Symbol length = f(kHypot, at.x() * scale, at.y() * scale);
  return at.times(at.arguments[at.by] * scale / one_for_zero(length));
}

// Equal infinities have no difference, and share the derivative as any tie does.
Symbol of_log_sum_exp(At at) {
  const Symbol own = at.arguments[at.by];
  const Symbol other = at.arguments[at.by ^ 1];
  return at.times(sigmoid(where((own == other) & (abs(own) == kInfinity), 0, own - other)));
}

Symbol sign_of(Symbol a) { return f(kCopySign, Symbol(1), a); }

// The point is turned to within atan(0.24) of the axis, where twelve terms of the series are
// enough.
Symbol atan2(Symbol y, Symbol x) {
  using std::numbers::pi;
  constexpr double kAtanOfHalf = 0.46364760900080611621;
  constexpr int kTerms = 12;
  const Symbol is_steep = abs(y) > abs(x);
  const Symbol larger = where(is_steep, abs(y), abs(x));
  const Symbol scale = where(larger > 1, 0.25, 0x1p60);
  const Symbol smaller = where(is_steep, abs(x), abs(y)) * scale;
  const Symbol low =
      where(larger == kInfinity, where(smaller == kInfinity, 1, smaller * 0), smaller);
  const Symbol high = where((larger == kInfinity) | (larger == 0), 1, larger * scale);
  const Symbol is_near = low < 0.236 * high;
  const Symbol is_far = low > 0.72 * high;
  const Symbol slope = where(is_near, 0, where(is_far, 1, 0.5));
  const Symbol rest = (low - slope * high) / (high + slope * low);
  const Symbol square = rest * rest;
  Symbol series = -1.0 / ((2 * kTerms) - 1);
  for (int term = kTerms - 2; term > 0; --term)
    series = series * square + ((term % 2 == 0 ? 1.0 : -1.0) / ((2 * term) + 1));
  Symbol angle =
      where(is_near, 0, where(is_far, pi / 4, kAtanOfHalf)) + (rest * square * series + rest);
  angle = where(is_steep, pi / 2 - angle, angle);
  angle = where(sign_of(x) < 0, pi - angle, angle);
  return f(kCopySign, angle, y);
}

// At the origin the slope is 0.
Symbol of_atan2(At at) {
  const Symbol length = one_for_zero(f(kHypot, at.x(), at.y()));
  return at.times((at.by == 0 ? at.y() : -at.x()) / length / length);
}

// clang-format off
constexpr std::array kRows = {
    row(kAdd, "add", kPlain, 1, []<Any T>(T x, T y) { return add(x, y); }, unchanged),
    row(kSub, "sub", kPlain, 1, []<Number T>(T x, T y) { return scalar::sub(x, y); },
        [](At at) { return at.by == 0 ? at.seed : -at.seed; }),
    row(kMul, "mul", kPlain, 1, []<Any T>(T x, T y) { return mul(x, y); }, of_products),
    row(kDiv, "div", kAsDouble, 22, []<Inexact T>(T x, T y) { return scalar::div(x, y); },
        [](At at) { return at.by == 0 ? at.over(at.y()) : at.times(-(at.result / at.y())); }),
    row(kFloorDiv, "floor_div", kBoolAsInt8, 200,
        []<RealNumber T>(T x, T y) { return scalar::floor_div(x, y); }, flat),
    row(kMod, "mod", kBoolAsInt8, 200, []<RealNumber T>(T x, T y) { return scalar::mod(x, y); },
        [](At at) { return at.by == 0 ? at.seed : at.times(-f(kFloorDiv, at.x(), at.y())); }),
    row(kPow, "pow", kBoolAsInt8, 200, []<Number T>(T x, T y) { return scalar::pow(x, y); },
        of_power),
    row(kMax, "max", kPlain, 3, []<Any T>(T x, T y) { return scalar::max(x, y); },
        [](At at) { return of_extreme(at, kLt); }),
    row(kMin, "min", kPlain, 3, []<Any T>(T x, T y) { return scalar::min(x, y); },
        [](At at) { return of_extreme(at, kGt); }),

    row(kLt, "lt", kPlain, 2, []<Any T>(T x, T y) { return scalar::lt(x, y); }, flat),
    row(kLe, "le", kPlain, 2, []<Any T>(T x, T y) { return scalar::le(x, y); }, flat),
    row(kEq, "eq", kPlain, 2, []<Any T>(T x, T y) { return x == y; }, flat),
    row(kNe, "ne", kPlain, 2, []<Any T>(T x, T y) { return x != y; }, flat),
    row(kGe, "ge", kPlain, 2, []<Any T>(T x, T y) { return scalar::le(y, x); }, flat),
    row(kGt, "gt", kPlain, 2, []<Any T>(T x, T y) { return scalar::lt(y, x); }, flat),
    row(kAnd, "and", kPlain, 1, []<Exact T>(T x, T y) -> T { return x & y; }, flat),
    row(kOr, "or", kPlain, 1, []<Exact T>(T x, T y) -> T { return x | y; }, flat),
    row(kXor, "xor", kPlain, 1, []<Exact T>(T x, T y) -> T { return x ^ y; }, flat),
    row(kNot, "not", kPlain, 1, []<Exact T>(T x) -> T { return x ^ static_cast<T>(-1); }, flat),

    row(kNeg, "neg", kPlain, 1, []<Number T>(T x) { return scalar::neg(x); },
        [](At at) { return -at.seed; }),
    row(kAbs, "abs", kPlain, 1, []<Any T>(T x) { return scalar::abs(x); },
        [](At at) { return at.times(at.conj(f(kSign, at.x()))); }),
    row(kSign, "sign", kPlain, 1, []<Number T>(T x) { return scalar::sign(x); }, of_sign),
    row(kFloor, "floor", kPlain, 1, []<Real T>(T x) { return scalar::floor(x); }, flat),
    row(kCeil, "ceil", kPlain, 1, []<Real T>(T x) { return scalar::ceil(x); }, flat),
    row(kRound, "round", kPlain, 1, []<Any T>(T x) { return scalar::round(x); }, flat),
    row(kRelu, "relu", kPlain, 1, []<Real T>(T x) { return scalar::max(x, T{}); },
        [](At at) { return f(kSwitchGt0, at.x(), at.seed); }),
    row(kConj, "conj", kBoolAsInt8, 1, []<Number T>(T x) { return scalar::conj(x); },
        [](At at) { return at.conj(at.seed); }),
    row(kReal, "real", kPlain, 1, []<Any T>(T x) { return scalar::real(x); }, unchanged),
    row(kImag, "imag", kPlain, 1, []<Any T>(T x) { return scalar::imag(x); },
        [](At at) -> Symbol {
          if (!at.is_complex) return 0;
          return at.is_adjoint ? at.seed * at.imaginary_unit : f(kImag, at.seed);
        }),

    row(kExp, "exp", kAsFloat, 12, []<Inexact T>(T x) { return exp(x); },
        [](At at) { return at.times(at.result); }),
    row(kLog, "log", kAsFloat, 22, []<Inexact T>(T x) { return log(x); },
        [](At at) { return at.over(at.x()); }),
    row(kLog1p, "log1p", kAsFloat, 22, []<Inexact T>(T x) { return scalar::log1p(x); },
        [](At at) { return at.over(at.x() + 1); }),
    row(kExpm1, "expm1", kAsFloat, 22, []<Inexact T>(T x) { return scalar::expm1(x); },
        [](At at) { return at.times(exp(at.x())); }),
    row(kSqrt, "sqrt", kAsFloat, 22, []<Inexact T>(T x) { return std::sqrt(x); },
        [](At at) { return at.over(at.result + at.result); }),
    row(kRsqrt, "rsqrt", kAsFloat, 32,
        []<Inexact T>(T x) { return scalar::div(T{1}, std::sqrt(x)); },
        [](At at) { return at.times((-0.5 * at.result) * (at.result * at.result)); }),
    row(kTanh, "tanh", kAsFloat, 32, []<Inexact T>(T x) { return std::tanh(x); },
        [](At at) { return at.times(tanh_slope(at, at.x(), at.result)); }),
    row(kSigmoid, "sigmoid", kAsFloat, 32, []<Inexact T>(T x) { return scalar::sigmoid(x); },
        [](At at) { return at.times(0.25 * tanh_slope(at, 0.5 * at.x(), 2 * at.result - 1)); }),
    row(kErf, "erf", kAsFloat, 32, []<Float T>(T x) { return std::erf(x); },
        [](At at) { return at.times(2 * inv_sqrtpi * f(kGaussian, at.x())); }),
    row(kSin, "sin", kAsFloat, 32, []<Inexact T>(T x) { return std::sin(x); },
        [](At at) { return at.times(f(kCos, at.x())); }),
    row(kCos, "cos", kAsFloat, 32, []<Inexact T>(T x) { return std::cos(x); },
        [](At at) { return at.times(-f(kSin, at.x())); }),

    row(kWhere, "where", kPlain, 1, []<Any T>(bool c, T x, T y) { return c ? x : y; },
        [](At at) -> Symbol {
          if (at.by == 0) return 0;
          return at.by == 1 ? where(at.x(), at.seed, 0) : where(at.x(), 0, at.seed);
        }),
    row(kFma3, "fma3", kPlain, 1, []<Any T>(T x, T y, T z) { return add(mul(x, y), z); },
        [](At at) { return at.by == 2 ? at.seed : of_products(at); }),
    row(kFma4, "fma4", kPlain, 3,
        []<Any T>(T x, T y, T z, T w) { return add(mul(x, y), mul(z, w)); }, of_products),
    row(kSwitchGt0, "switch_gt0", kPlain, 1, []<Real T>(T x, T y) { return x > T{} ? y : T{}; },
        [](At at) { return at.by == 1 ? f(kSwitchGt0, at.x(), at.seed) : 0; }),
    row(kAbsGrad, "abs_grad", kPlain, 1,
        []<RealNumber T>(T x, T y) { return x > T{} ? y : scalar::neg(y); },
        [](At at) { return at.by == 1 ? f(kAbsGrad, at.x(), at.seed) : 0; }),
    row(kCondLeqMov, "cond_leq_mov", kPlain, 1,
        []<Real T>(T x, T y, T z) { return x <= y ? z : T{}; },
        [](At at) { return at.by == 2 ? f(kCondLeqMov, at.x(), at.y(), at.seed) : 0; }),

    // These serve traced functions and derivatives, and are not public.
    row(kLog2, "log2", kAsFloat, 23, []<Inexact T>(T x) { return scalar::log2(x); },
        [](At at) { return at.times(log2e / at.x()); }),
    row(kLog10, "log10", kAsFloat, 25, []<Inexact T>(T x) { return std::log10(x); },
        [](At at) { return at.times(log10e / at.x()); }),
    row(kCbrt, "cbrt", kAsFloat, 70, []<Float T>(T x) { return scalar::cbrt(x); },
        [](At at) { return at.over(3 * (at.result * at.result)); }),
    row(kHypot, "hypot", kAsFloat, 64, []<Float T>(T x, T y) { return std::hypot(x, y); },
        of_hypot),
    row(kGaussian, "gaussian", kAsFloat, 16, []<Float T>(T x) { return scalar::gaussian(x); },
        [](At at) { return at.times(-2 * (at.x() * at.result)); }),
    row(kSinh, "sinh", kAsFloat, 56,
        []<Composed T>(T x) -> T {
          const auto is_large = abs(x) > kLargeExponent;
          const auto rise = expm1(where(is_large, abs(x) - 1, abs(x)));
          const auto size = where(is_large, rise * kHalfE, 0.5 * (rise + rise / (rise + 1)));
          return where(abs(x) < 0x1p-30, x, where(x < 0, -size, size));
        },
        [](At at) { return at.times(f(kCosh, at.x())); }),
    row(kCosh, "cosh", kAsFloat, 42,
        []<Composed T>(T x) -> T {
          const auto is_large = abs(x) > kLargeExponent;
          const auto power = exp(where(is_large, abs(x) - 1, abs(x)));
          return power * where(is_large, kHalfE, 0.5) + 0.5 / power;
        },
        [](At at) { return at.times(f(kSinh, at.x())); }),
    row(kSechSquared, "sech_squared", kAsFloat, 38,
        []<Composed T>(T x) -> T {
          const auto power = exp(-2 * abs(x));
          return 4 * power / (1 + power * (2 + power));
        },
        [](At at) { return at.times(-2 * f(kTanh, at.x()) * at.result); }),
    row(kLogit, "logit", kAsFloat, 56,
        []<Composed T>(T x) -> T {
          const auto margin = where(x < 0.5, x + 0, 1 - x);
          const auto is_tiny = abs(margin) < 0x1p-120;  // Its inverse may overflow.
          const auto size = log1p((1 - 2 * margin) / (margin * where(is_tiny, 0x1p60, 1)));
          return where(x < 0.5, where(is_tiny, -60 * ln2, 0) - size, size);
        },
        [](At at) { return at.over(at.x() * (1 - at.x())); }),
    row(kNormalCdf, "normal_cdf", kAsFloat, 40, []<Float T>(T x) { return normal_cdf(x); },
        [](At at) { return at.times(f(kNormalPdf, at.x())); }),
    row(kNormalPdf, "normal_pdf", kAsFloat, 18, []<Float T>(T x) { return scalar::normal_pdf(x); },
        [](At at) { return at.times(-(saturated(at.x()) * at.result)); }),
    row(kCopySign, "copysign", kAsFloat, 3, []<Float T>(T x, T y) { return std::copysign(x, y); },
        [](At at) { return at.by == 0 ? at.times(sign_of(at.x()) * sign_of(at.y())) : 0; }),
    row(kAtan2, "atan2", kAsFloat, 64, []<Composed T>(T y, T x) -> T { return atan2(y, x); },
        of_atan2),

    // The rest are public.
    row(kShiftLeft, "shl", kBoolAsInt8, 1,
        []<Integer T>(T x, T y) { return scalar::shift_left(x, y); }, flat),
    row(kShiftRight, "shr", kBoolAsInt8, 1,
        []<Integer T>(T x, T y) { return scalar::shift_right(x, y); }, flat),
    row(kRandomBits, "random_bits", kAsUInt64, 48,
        []<std::same_as<uint64_t> T>(T x, T y) { return scalar::random_bits(x, y); }, flat),

    row(kGelu, "gelu", kAsFloat, 42,
        []<Composed T>(T x) -> T { return at_least(x, -kSaturated) * normal_cdf(x); },
        [](At at) {
          return at.times(normal_cdf(at.x()) + saturated(at.x()) * f(kNormalPdf, at.x()));
        }),
    row(kSilu, "silu", kAsFloat, 34,
        []<Composed T>(T x) -> T { return at_least(x, -kSaturated) * sigmoid(x); },
        [](At at) {
          return at.times(sigmoid(at.x()) * (1 + saturated(at.x()) * sigmoid(-at.x())));
        }),
    row(kHardSwish, "h_swish", kAsFloat, 9,
        []<Composed T>(T x) -> T { return at_least(x, -3) * hard_sigmoid(x); },
        [](At at) {
          const Symbol inside = at.times((at.x() + 1.5) * (1.0 / 3));
          return where(at.x() < -3, 0, where(at.x() > 3, at.seed, inside));
        }),
    row(kHardSigmoid, "hsigmoid", kAsFloat, 6, []<Composed T>(T x) { return hard_sigmoid(x); },
        [](At at) { return where(abs(at.x()) < 3, at.times(1.0 / 6), 0); }),
    row(kRelu6, "relu6", kBoolAsInt8, 4,
        []<ComposedNumber T>(T x) -> T { return add(at_most(at_least(x, 0), 6), T{}); },
        [](At at) { return where(at.x() < 6, f(kSwitchGt0, at.x(), at.seed), 0); }),
    row(kPrelu, "prelu", kBoolAsInt8, 3,
        []<ComposedNumber T>(T x, T y) -> T { return where(x > T{}, x, mul(x, y)); },
        [](At at) { return where(at.x() > 0, at.by == 0 ? at.seed : 0, of_products(at)); }),
    row(kSoftplus, "softplus", kAsFloat, 38,
        []<Composed T>(T x) -> T { return at_least(x, 0) + log1p(exp(-abs(x))); },
        [](At at) { return at.times(sigmoid(at.x())); }),
    row(kLogSigmoid, "logsigmoid", kAsFloat, 38,
        []<Composed T>(T x) -> T { return at_most(x, 0) - log1p(exp(-abs(x))); },
        [](At at) { return at.times(sigmoid(-at.x())); }),
    row(kLogSumExp, "log_sum_exp", kAsFloat, 42,
        []<Composed T>(T x, T y) -> T {
          return where(x > y, x, y) + log1p(exp(where(x == y, 0, -abs(x - y))));
        },
        of_log_sum_exp),
    row(kCondLtMov, "cond_lt_mov", kPlain, 1, []<Real T>(T x, T y, T z) { return x < y ? z : T{}; },
        [](At at) { return at.by == 2 ? f(kCondLtMov, at.x(), at.y(), at.seed) : 0; }),
};
// clang-format on

constexpr bool follows_the_enum() {
  for (size_t i = 0; i < kRows.size(); ++i) {
    if (kRows[i].mode != static_cast<Pointwise>(i)) return false;
  }
  return true;
}
static_assert(follows_the_enum());

}  // namespace

std::span<const ModeRow> mode_rows() { return kRows; }

}  // namespace einjit
