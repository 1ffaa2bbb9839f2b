#include <array>
#include <utility>

#include "core/pointwise.h"
#include "core/scalar.h"

namespace einjit {
namespace {

using enum Pointwise;

template <class Function, class Result, class... Arguments, size_t... kIndex>
void run_loop(const void* const* arguments, void* result, int64_t count,
              std::index_sequence<kIndex...> /*indices*/) {
  const std::array from = {arguments[kIndex]...};
  auto* to = static_cast<Stored<Result>*>(result);
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC ivdep  // The result is an argument itself, or apart from it.
#endif
  for (int64_t i = 0; i < count; ++i) {
    to[i] = Function{}(
        static_cast<Arguments>(static_cast<const Stored<Arguments>*>(from[kIndex])[i])...);
  }
}

template <class Function, class Result, class... Arguments>
PointwiseLoop loop_with_signature(Result (Function::* /*call*/)(Arguments...) const) {
  return [](const void* const* arguments, void* result, int64_t count) {
    run_loop<Function, Result, Arguments...>(arguments, result, count,
                                             std::index_sequence_for<Arguments...>{});
  };
}

// The loop that applies a lambda, whose signature gives the types in memory.
template <class Function>
PointwiseLoop loop(Function /*function*/) {
  return loop_with_signature(&Function::operator());
}

// Each family gives null for the modes of the others.
// clang-format off
template <class T>
PointwiseLoop any_type_loop(Pointwise mode) {
  using scalar::add, scalar::mul;
  switch (mode) {
    case kAdd: return loop([](T a, T b) { return add(a, b); });
    case kSub: return loop([](T a, T b) { return scalar::sub(a, b); });
    case kMul: return loop([](T a, T b) { return mul(a, b); });
    case kMax: return loop([](T a, T b) { return scalar::max(a, b); });
    case kMin: return loop([](T a, T b) { return scalar::min(a, b); });
    case kLt: return loop([](T a, T b) { return scalar::lt(a, b); });
    case kLe: return loop([](T a, T b) { return scalar::le(a, b); });
    case kEq: return loop([](T a, T b) { return a == b; });
    case kNe: return loop([](T a, T b) { return a != b; });
    case kGe: return loop([](T a, T b) { return scalar::le(b, a); });
    case kGt: return loop([](T a, T b) { return scalar::lt(b, a); });
    case kNeg: return loop([](T a) { return scalar::neg(a); });
    case kAbs: return loop([](T a) { return scalar::abs(a); });
    case kSign: return loop([](T a) { return scalar::sign(a); });
    case kWhere: return loop([](bool condition, T a, T b) { return condition ? a : b; });
    case kFma3: return loop([](T a, T b, T c) { return add(mul(a, b), c); });
    case kFma4: return loop([](T a, T b, T c, T d) { return add(mul(a, b), mul(c, d)); });
    default: return nullptr;
  }
}

template <class T>
PointwiseLoop real_loop(Pointwise mode) {
  switch (mode) {
    case kConj:
    case kReal: return loop([](T a) { return a; });
    case kImag: return loop([](T) { return T{}; });
    case kRelu: return loop([](T a) { return scalar::max(a, T{}); });
    case kSwitchGt0: return loop([](T x, T y) { return x > T{} ? y : T{}; });
    case kAbsGrad: return loop([](T x, T y) { return x > T{} ? y : scalar::neg(y); });
    case kCondLeqMov: return loop([](T x, T y, T z) { return x <= y ? z : T{}; });
    default: return nullptr;
  }
}

template <class T>
PointwiseLoop division_loop(Pointwise mode) {
  switch (mode) {
    case kFloorDiv: return loop([](T a, T b) { return scalar::floor_div(a, b); });
    case kMod: return loop([](T a, T b) { return scalar::mod(a, b); });
    case kPow: return loop([](T a, T b) { return scalar::pow(a, b); });
    default: return nullptr;
  }
}

template <class T>
PointwiseLoop exact_loop(Pointwise mode) {
  switch (mode) {
    case kAnd: return loop([](T a, T b) -> T { return a & b; });
    case kOr: return loop([](T a, T b) -> T { return a | b; });
    case kXor: return loop([](T a, T b) -> T { return a ^ b; });
    case kNot: return loop([](T a) -> T { return a ^ static_cast<T>(-1); });
    case kFloor:
    case kCeil:
    case kRound: return real_loop<T>(kReal);
    default: return nullptr;
  }
}

template <class T>
PointwiseLoop inexact_loop(Pointwise mode) {
  switch (mode) {
    case kDiv: return loop([](T a, T b) { return scalar::div(a, b); });
    case kExp: return loop([](T a) { return std::exp(a); });
    case kLog: return loop([](T a) { return std::log(a); });
    case kLog1p: return loop([](T a) { return scalar::log1p(a); });
    case kExpm1: return loop([](T a) { return scalar::expm1(a); });
    case kSqrt: return loop([](T a) { return std::sqrt(a); });
    case kRsqrt: return loop([](T a) { return scalar::div(T{1}, std::sqrt(a)); });
    case kTanh: return loop([](T a) { return std::tanh(a); });
    case kSigmoid: return loop([](T a) { return scalar::sigmoid(a); });
    case kSin: return loop([](T a) { return std::sin(a); });
    case kCos: return loop([](T a) { return std::cos(a); });
    default: return nullptr;
  }
}

template <class T>
PointwiseLoop float_loop(Pointwise mode) {
  switch (mode) {
    case kFloor: return loop([](T a) { return std::floor(a); });
    case kCeil: return loop([](T a) { return std::ceil(a); });
    case kRound: return loop([](T a) { return std::rint(a); });
    case kErf: return loop([](T a) { return std::erf(a); });
    default: return nullptr;
  }
}

template <class T>
PointwiseLoop complex_loop(Pointwise mode) {
  switch (mode) {
    case kPow: return loop([](T a, T b) { return scalar::pow(a, b); });
    case kRound: return loop([](T a) { return T{std::rint(a.real()), std::rint(a.imag())}; });
    case kConj: return loop([](T a) { return std::conj(a); });
    case kReal: return loop([](T a) { return a.real(); });
    case kImag: return loop([](T a) { return a.imag(); });
    default: return nullptr;
  }
}
// clang-format on

template <class T>
auto families_of() {
  if constexpr (Half<T>) {
    return std::array<PointwiseLoop (*)(Pointwise), 0>{};
  } else if constexpr (Complex<T>) {
    return std::array{any_type_loop<T>, inexact_loop<T>, complex_loop<T>};
  } else if constexpr (std::floating_point<T>) {
    return std::array{any_type_loop<T>, real_loop<T>, division_loop<T>, inexact_loop<T>,
                      float_loop<T>};
  } else if constexpr (Integer<T>) {
    return std::array{any_type_loop<T>, real_loop<T>, division_loop<T>, exact_loop<T>};
  } else {
    return std::array{any_type_loop<T>, real_loop<T>, exact_loop<T>};
  }
}

}  // namespace

PointwiseLoop pointwise_loop(Pointwise mode, DType argument) {
  return visit_dtype(argument, [&]<class T>(T) -> PointwiseLoop {
    for (const auto family : families_of<T>()) {
      if (const PointwiseLoop found = family(mode)) return found;
    }
    throw InternalError(concat("no loop for ", name_of(mode), " on ", name_of(argument)));
  });
}

}  // namespace einjit
