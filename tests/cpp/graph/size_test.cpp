#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <random>

#include "core/layout.h"
#include "core/size_class.h"
#include "tests/cpp/trials.h"

namespace einjit {
namespace {

using Remedy = ClassTooWide::Remedy;

template <class Action>
std::optional<ClassTooWide> verdict_on(Action action) {
  try {
    action();
  } catch (const ClassTooWide& verdict) {
    return verdict;
  }
  return std::nullopt;
}

TEST(Sizes, AreEqualWhenTheyAreOnePolynomial) {
  SizeClass sizes;
  const Size n = sizes.variable(0, {32, 63});
  const Size m = sizes.variable(1, {32, 63});
  EXPECT_TRUE((n + 1) * (n - 1) == (n * n) - 1);
  EXPECT_TRUE((n + 1) * m * 64 / (n + 1) == 64 * m);
  EXPECT_TRUE(n != m);
  EXPECT_FALSE((n - n).is_open());
  EXPECT_TRUE(divides(n, 12 * n * m));
  EXPECT_FALSE(divides(2, n));
}

TEST(Sizes, KnowWhatAQuotientLeaves) {
  SizeClass sizes;
  const Size n = sizes.variable(0, {1024, 2047});
  const Size positions = ((n - 10) / 5) + 1;
  EXPECT_TRUE(((positions - 1) * 5) + 10 <= n);
  EXPECT_TRUE(((n / 2) + 1) / 2 == ((2 * n) + 5) / 8);
  EXPECT_TRUE(is_surely_below(n % 320, 320));
}

TEST(Sizes, NarrowTheirClassWhereAnAnswerVaries) {
  SizeClass sizes;
  const Size n = sizes.variable(0, {64, 127});
  const Size m = sizes.variable(1, {64, 127});
  const ClassTooWide split = verdict_on([&] { return 2 * n < 201; }).value();
  EXPECT_EQ(split.remedy, Remedy::kSplit);
  EXPECT_EQ(split.value.most(), 101);
  const ClassTooWide derived = verdict_on([&] { return agree(n + 1, m); }).value();
  EXPECT_EQ(derived.remedy, Remedy::kDerive);
  EXPECT_EQ(derived.variables, 2);
  EXPECT_TRUE(derived.value == n + 1);
  EXPECT_EQ(verdict_on([&] { return n * n < m * m; }).value().variables, 3);
  EXPECT_EQ(verdict_on([&] { return static_cast<int64_t>(m); }).value().variables, 2);
  EXPECT_FALSE(agree(n, 128));
}

// A random expression, as an open size and as a function of two integers.
struct Expression {
  Size size;
  std::function<int64_t(int64_t, int64_t)> value;
};

Expression random_expression(std::mt19937& random, const Sizes& variables, int depth) {
  const auto kind = depth == 0 ? random() % 3 : 3 + (random() % 5);
  if (kind < 2)
    return {variables[kind], [kind](int64_t n, int64_t m) { return kind == 0 ? n : m; }};
  if (kind == 2) {
    const auto constant = static_cast<int64_t>(1 + (random() % 9));
    return {constant, [constant](int64_t, int64_t) { return constant; }};
  }
  const Expression a = random_expression(random, variables, depth - 1);
  const Expression b = random_expression(random, variables, static_cast<int>(random() % depth));
  const auto apply = [kind](auto x, auto y) {
    if (kind < 5) return kind == 3 ? x + y : x - y;
    if (kind == 5) return x * y;
    if (y == 0) return x;
    return kind == 6 ? x / y : x % y;
  };
  return {apply(a.size, b.size),
          [=](int64_t n, int64_t m) { return apply(a.value(n, m), b.value(n, m)); }};
}

TEST(Sizes, HaveTheValuesAndBoundsOfIntegers) {
  int checked = 0;
  for (int seed = 0; seed < trials(2000) && !HasFailure(); ++seed) {
    std::mt19937 random(seed);
    SizeClass sizes;
    const Sizes variables = {sizes.variable(0, {17, 31}), sizes.variable(1, {2, 7})};
    Expression expression;
    if (verdict_on([&] { expression = random_expression(random, variables, 3); })) continue;
    ++checked;
    const auto& [size, value] = expression;
    for (int64_t n = 17; n <= 31; ++n) {
      for (int64_t m = 2; m <= 7; ++m) {
        ASSERT_EQ((SizeValues{{n, m}}(size)), value(n, m)) << to_string(size);
        ASSERT_TRUE(size.least() <= value(n, m) && value(n, m) <= size.most()) << to_string(size);
      }
    }
  }
  EXPECT_GT(checked, trials(1000));
}

}  // namespace
}  // namespace einjit
