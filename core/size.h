#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace einjit {

using Dims = std::vector<int64_t>;

struct Polynomial;

// An extent, a stride or an index. It is a constant, or it is open: a polynomial in the variables
// of a SizeClass, whose values are known only when a plan is called.
//
// What code learns about an open size holds for the whole class. Where the answer to a comparison,
// or the conversion to an integer, would vary, it throws ClassTooWide, and compiling starts again
// with a narrower class. So code that is written for integers is right, and at worst shares less.
// There are two exceptions: the conversion to double is an estimate, and two Sizes are == only if
// they are written alike, so != says no more than that they may differ.
class Size {
 public:
  Size() = default;
  template <std::integral Integer>
  Size(Integer value) : most_(static_cast<int64_t>(value)) {}  // NOLINT(*-explicit-*)
  explicit Size(const Polynomial& form);

  bool is_open() const { return form_ != nullptr; }
  const Polynomial* form() const { return form_; }
  int64_t least() const { return is_open() ? open_least() : most_; }
  int64_t most() const { return most_; }
  // The end of its range that is further from 0.
  int64_t estimate() const { return is_open() && open_least() < -most_ ? open_least() : most_; }
  // For sorting and for keys: equal just for equal sizes of one class.
  std::pair<int64_t, int> identity() const { return {estimate(), is_open() ? open_number() : 0}; }

  // Of an open size: narrows the class until it is a constant.
  [[noreturn]] int64_t fix() const;
  operator int64_t() const { return is_open() ? fix() : most_; }  // NOLINT(*-explicit-*)
  explicit operator double() const { return static_cast<double>(estimate()); }

  bool operator==(const Size&) const = default;
  template <std::integral Integer>
  bool operator==(Integer value) const {
    const auto number = static_cast<int64_t>(value);
    return is_open() ? !is_below(*this, number) && !is_below(number, *this) : most_ == number;
  }

  static Size sum(Size a, Size b, int sign) {
    return a.is_open() || b.is_open() ? open_sum(a, b, sign) : Size(a.most_ + (sign * b.most_));
  }
  static Size product(Size a, Size b) {
    return a.is_open() || b.is_open() ? open_product(a, b) : Size(a.most_ * b.most_);
  }
  static Size quotient(Size a, Size b) {
    return a.is_open() || b.is_open() ? open_quotient(a, b) : Size(a.most_ / b.most_);
  }
  static bool is_below(Size a, Size b) {
    return a.is_open() || b.is_open() ? open_is_below(a, b) : a.most_ < b.most_;
  }

  Size& operator+=(Size other) { return *this = sum(*this, other, 1); }
  Size& operator-=(Size other) { return *this = sum(*this, other, -1); }
  Size& operator*=(Size other) { return *this = product(*this, other); }
  Size& operator/=(Size other) { return *this = quotient(*this, other); }
  Size operator-() const { return sum(0, *this, -1); }

 private:
  int64_t open_least() const;
  int open_number() const;
  static Size open_sum(Size a, Size b, int sign);
  static Size open_product(Size a, Size b);
  static Size open_quotient(Size a, Size b);
  static bool open_is_below(Size a, Size b);

  int64_t most_ = 0;
  const Polynomial* form_ = nullptr;
};

template <class A, class B>
concept SizeOperands = (std::same_as<A, Size> && (std::same_as<B, Size> || std::integral<B>)) ||
                       (std::integral<A> && std::same_as<B, Size>);

// Templates, so that they are preferred to the built-in operators on a converted Size.
#define EINJIT_SIZE_OPERATOR(Result, name, value) \
  template <class A, class B>                     \
    requires SizeOperands<A, B>                   \
  Result name(A a, B b) {                         \
    return value;                                 \
  }
EINJIT_SIZE_OPERATOR(Size, operator+, Size::sum(a, b, 1))
EINJIT_SIZE_OPERATOR(Size, operator-, Size::sum(a, b, -1))
EINJIT_SIZE_OPERATOR(Size, operator*, Size::product(a, b))
EINJIT_SIZE_OPERATOR(Size, operator/, Size::quotient(a, b))
EINJIT_SIZE_OPERATOR(Size, operator%, a - (a / b * b))
EINJIT_SIZE_OPERATOR(Size, ceil_div, (a + b - 1) / b)
EINJIT_SIZE_OPERATOR(Size, round_up, (a + b - 1) / b * b)
EINJIT_SIZE_OPERATOR(bool, operator<, Size::is_below(a, b))
EINJIT_SIZE_OPERATOR(bool, operator>, Size::is_below(b, a))
EINJIT_SIZE_OPERATOR(bool, operator<=, !Size::is_below(b, a))
EINJIT_SIZE_OPERATOR(bool, operator>=, !Size::is_below(a, b))
#undef EINJIT_SIZE_OPERATOR

// These two never narrow a class: they are false unless they hold for all of it.
bool is_surely_below(Size a, Size b);
bool divides(Size divisor, Size dividend);

// Unlike std::min and std::max, these do not mind that the two are sometimes equal.
Size smaller(Size a, Size b);
Size larger(Size a, Size b);
inline Size magnitude(Size size) { return larger(size, -size); }

// For sizes that only a wrong call has unequal. The class narrows to where they are equal.
bool agree(Size a, Size b);

// "384", or "64*n0+64".
std::string to_string(Size size);

class Sizes : public std::vector<Size> {
 public:
  using std::vector<Size>::vector;
  Sizes(const Dims& values) : vector(values.begin(), values.end()) {}  // NOLINT(*-explicit-*)

  bool is_open() const;
  Dims estimates() const;
  // An order for keys, which says nothing of open sizes' values.
  std::weak_ordering operator<=>(const Sizes& other) const;
  operator Dims() const { return {begin(), end()}; }  // NOLINT(*-explicit-*)

  bool operator==(const Sizes&) const = default;
  bool operator==(const Dims& other) const { return *this == Sizes(other); }
};

}  // namespace einjit
