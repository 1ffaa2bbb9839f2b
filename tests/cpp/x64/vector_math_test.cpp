#include <gtest/gtest.h>

#include <cfenv>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <random>

#include "jit/kernel/kernel.h"

#ifdef EINJIT_HAVE_XBYAK

namespace einjit::jit {
namespace {

using Exact = long double;
using enum Pointwise;

constexpr double kMaxUlps = 4;

struct Function {
  Pointwise mode;
  Exact (*exact)(Exact);
};
constexpr Function kFunctions[] = {
    {kExp, expl},
    {kExpm1, expm1l},
    {kLog, logl},
    {kLog1p, log1pl},
    {kTanh, tanhl},
    {kErf, erfl},
    {kSin, sinl},
    {kCos, cosl},
    {kLog2, log2l},
    {kLog10, log10l},
    {kCbrt, cbrtl},
    {kSinh, sinhl},
    {kCosh, coshl},
    {kGaussian,
     [](Exact x) { return expl(-x * x) * (1 - (std::abs(x) < 99 ? fmal(x, x, -x * x) : 0)); }},
    {kRsqrt, [](Exact x) { return 1 / sqrtl(x); }},
    {kSigmoid, [](Exact x) { return 1 / (1 + expl(-x)); }},
};

// Infinite for a wrong sign, NaN or infinity.
template <class T>
double ulps_between(T got, Exact exact) {
  using Limits = std::numeric_limits<T>;
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(got) && std::isnan(exact)) return 0;
  if (std::isnan(got) || std::isnan(exact)) return INFINITY;
  if (std::signbit(got) != std::signbit(exact)) return INFINITY;
  if (std::isinf(rounded) || exact == 0) return got == rounded ? 0 : INFINITY;
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  return static_cast<double>(std::ldexp(std::abs(got - exact), Limits::digits - 1 - exponent));
}

template <class T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values;
  for (const T size : {T(0), T(0.1), T(0.5), T(1), T(2), T(3), T(7), T(100), Limits::denorm_min(),
                       Limits::min(), Limits::max(), Limits::infinity(), Limits::quiet_NaN()}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

// Every exponent, the ranges where the functions bend, and the places where their methods change.
template <class T>
std::vector<T> sample(int seed) {
  using Limits = std::numeric_limits<T>;
  std::mt19937_64 random(seed);
  std::uniform_real_distribution<T> unit(0, 1);
  std::vector<T> values = special_values<T>();
  const auto add = [&](T value) { values.insert(values.end(), {value, -value}); };
  for (int power = Limits::min_exponent - Limits::digits; power < Limits::max_exponent; ++power) {
    for (int i = 0; i < 3; ++i) add(std::ldexp(1 + (i * unit(random) / 2), power));
  }
  for (const T range : {0.5, 2.0, 7.0, 110.0, 750.0, 2e5}) {
    for (int i = 0; i < 2000; ++i) add(range * unit(random));
  }
  std::vector<T> edges = {1, std::log(Limits::max()), std::log(Limits::min()),
                          std::log(Limits::denorm_min()), std::numbers::sqrt2_v<T>};
  for (int k = 1; k < 200; ++k) edges.push_back(k * k * std::numbers::pi_v<Exact> / 2);
  for (const T edge : edges) {
    for (int step = -2; step <= 2; ++step) add(edge * (1 + (step * Limits::epsilon())));
  }
  return values;
}

template <class T>
constexpr DType kDType = sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;

class VectorMath : public ::testing::TestWithParam<Isa> {
 protected:
  void SetUp() override {
    if (std::min(cpu().widest_isa, saved_.isa) < GetParam())
      GTEST_SKIP() << name_of(GetParam()) << " is not available here";
    Config changed = saved_;
    changed.isa = GetParam();
    set_config(changed);
  }
  void TearDown() override { set_config(saved_); }

  template <class T>
  std::vector<T> run(const Expr& body, std::vector<std::vector<T>> inputs) const {
    const Operand dense{kDType<T>, false, {sizeof(T)}};
    const Nest nest{{std::ssize(inputs[0])}, std::vector(inputs.size(), dense), dense, body};
    const int bytes = GetParam() == Isa::kAvx512 ? 64 : 32;
    std::string declined;
    const KernelPtr kernel = compile_xbyak(
        nest, {.vector_axis = 0, .vector_bytes = bytes, .unroll = {1}}, GetParam(), declined);
    if (!kernel) throw std::runtime_error(declined);

    struct alignas(64) Line {};
    std::vector<Line> scratch((kernel->scratch_bytes() / 64) + 1);
    inputs.emplace_back(inputs[0].size());
    std::vector<char*> pointers;
    pointers.reserve(inputs.size() + 1);
    for (std::vector<T>& values : inputs)
      pointers.push_back(reinterpret_cast<char*>(values.data()));
    pointers.push_back(reinterpret_cast<char*>(scratch.data()));
    std::feclearexcept(FE_ALL_EXCEPT);
    (*kernel)(pointers.data(), false);
    return inputs.back();
  }

  template <class T>
  std::vector<T> run(Pointwise mode, const std::vector<std::vector<T>>& inputs) const {
    Expr body;
    const int x = body.load(0, kDType<T>);
    body.apply(mode, kDType<T>, x, inputs.size() > 1 ? body.load(1, kDType<T>) : -1);
    return run(body, inputs);
  }

  template <class T>
  void sweep_functions() const {
    const std::vector<T> x = sample<T>(1);
    for (const auto& [mode, exact] : kFunctions) {
      const std::vector<T> got = run<T>(mode, {x});
      for (size_t i = 0; i < x.size(); ++i) {
        ASSERT_LE(ulps_between(got[i], exact(x[i])), kMaxUlps)
            << name_of(mode) << '(' << x[i] << ") gave " << got[i];
      }
    }
  }

  template <class T>
  void check_exact_values() const {
    using Values = std::vector<T>;
    const Values ends = {-INFINITY, -1e30, 0, 1e30, INFINITY};
    EXPECT_EQ(run<T>(kExp, {ends}), (Values{0, 0, 1, INFINITY, INFINITY}));
    EXPECT_EQ(run<T>(kExpm1, {ends}), (Values{-1, -1, 0, INFINITY, INFINITY}));
    EXPECT_EQ(run<T>(kTanh, {ends}), (Values{-1, -1, 0, 1, 1}));
    EXPECT_EQ(run<T>(kErf, {ends}), (Values{-1, -1, 0, 1, 1}));
    EXPECT_EQ(run<T>(kSigmoid, {ends}), (Values{0, 0, 0.5, 1, 1}));
    EXPECT_EQ(run<T>(kCos, {{0}}), Values{1});
    for (const Pointwise mode : {kTanh, kErf, kSigmoid, kSin, kCos}) {
      for (const T value : run<T>(mode, {sample<T>(2)})) ASSERT_FALSE(std::abs(value) > 1);
    }
  }

  template <class T>
  void check_no_underflow() const {
    for (const Pointwise mode : {kExp, kSigmoid}) {
      run<T>(mode, {{-INFINITY, std::numeric_limits<T>::lowest(), -1e9, -1e4, -750, -80, 0}});
      EXPECT_FALSE(std::fetestexcept(FE_UNDERFLOW)) << name_of(mode);
    }
  }

  template <class T>
  static std::vector<std::vector<T>> pairs() {
    std::vector<T> x;
    std::vector<T> y;
    for (const T first : special_values<T>()) {
      for (const T second : special_values<T>()) {
        x.push_back(first);
        y.push_back(second);
      }
    }
    std::mt19937_64 random(3);
    std::uniform_real_distribution<T> exponent(-70, 70);
    for (const T value : sample<T>(3)) {
      y.push_back(exponent(random) / (random() % 2 == 0 ? 1 : 30));
      // Some quotients lie next to a whole number.
      x.push_back(random() % 4 == 0 ? y.back() * std::round(exponent(random)) : value);
    }
    return {x, y};
  }

  template <class T>
  void sweep_powers() const {
    const std::vector<std::vector<T>> inputs = pairs<T>();
    const std::vector<T>& x = inputs[0];
    std::vector<T> got = run<T>(kPow, inputs);
    for (size_t i = 0; i < x.size(); ++i) {
      ASSERT_LE(ulps_between(got[i], powl(x[i], inputs[1][i])), kMaxUlps)
          << x[i] << " ** " << inputs[1][i];
    }
    for (const T y : {-1, 1, 2, 3, 4}) {
      Expr body;
      ExprNode constant{.kind = ExprNode::Kind::kConstant, .dtype = kDType<T>};
      std::memcpy(constant.bits.data(), &y, sizeof(y));
      const int base = body.load(0, kDType<T>);
      body.apply(kPow, kDType<T>, base, body.add(constant));
      got = run<T>(body, {x});
      for (size_t i = 0; i < x.size(); ++i) {
        ASSERT_LE(ulps_between(got[i], powl(x[i], y)), kMaxUlps) << x[i] << " ** " << y;
      }
    }
  }

  template <class T>
  void sweep_divisions() const {
    const std::vector<std::vector<T>> inputs = pairs<T>();
    for (const Pointwise mode : {kFloorDiv, kMod}) {
      const std::vector<T> got = run<T>(mode, inputs);
      std::vector<T> expected(got.size());
      const void* arguments[] = {inputs[0].data(), inputs[1].data()};
      pointwise_loop(mode, kDType<T>)(arguments, expected.data(), std::ssize(expected));
      for (size_t i = 0; i < got.size(); ++i) {
        ASSERT_EQ(ulps_between(got[i], expected[i]), 0)
            << name_of(mode) << '(' << inputs[0][i] << ", " << inputs[1][i] << ')';
      }
    }
  }

 private:
  Config saved_ = config();
};

TEST_P(VectorMath, FunctionsAreWithinFourUlps) {
  sweep_functions<float>();
  sweep_functions<double>();
}

TEST_P(VectorMath, LimitsAreExactAndNeverPassed) {
  check_exact_values<float>();
  check_exact_values<double>();
}

TEST_P(VectorMath, MaskedScoresDoNotUnderflow) {
  check_no_underflow<float>();
  check_no_underflow<double>();
}

TEST_P(VectorMath, PowersAreWithinFourUlps) {
  sweep_powers<float>();
  sweep_powers<double>();
}

TEST_P(VectorMath, FloorDivAndModMatchTheReference) {
  sweep_divisions<float>();
  sweep_divisions<double>();
}

INSTANTIATE_TEST_SUITE_P(Isas, VectorMath, ::testing::Values(Isa::kAvx2, Isa::kAvx512),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace einjit::jit

#endif
