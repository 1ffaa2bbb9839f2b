#pragma once

#include <initializer_list>
#include <span>

#include "core/pointwise.h"

namespace einjit {

// What a formula is written into: a graph, or the body of a kernel. Its values are numbered.
class Algebra {
 public:
  virtual int apply(Pointwise mode, std::span<const int> arguments) = 0;
  virtual int number(double value) = 0;

 protected:
  ~Algebra() = default;
};

// A value of an algebra, or a plain number. Arithmetic on it applies modes.
class Symbol {
 public:
  Symbol(double number = 0) : number_(number) {}
  Symbol(Algebra& algebra, int value) : algebra_(&algebra), value_(value) {}

  // -1 for a plain number.
  int value() const { return value_; }

  static Symbol apply(Pointwise mode, std::initializer_list<Symbol> arguments);

  friend Symbol operator-(Symbol a) { return apply(Pointwise::kNeg, {a}); }
  friend Symbol operator+(Symbol a, Symbol b) { return apply(Pointwise::kAdd, {a, b}); }
  friend Symbol operator-(Symbol a, Symbol b) { return apply(Pointwise::kSub, {a, b}); }
  friend Symbol operator*(Symbol a, Symbol b) { return apply(Pointwise::kMul, {a, b}); }
  friend Symbol operator/(Symbol a, Symbol b) { return apply(Pointwise::kDiv, {a, b}); }
  friend Symbol operator<(Symbol a, Symbol b) { return apply(Pointwise::kLt, {a, b}); }
  friend Symbol operator>(Symbol a, Symbol b) { return apply(Pointwise::kGt, {a, b}); }
  friend Symbol operator==(Symbol a, Symbol b) { return apply(Pointwise::kEq, {a, b}); }
  friend Symbol operator!=(Symbol a, Symbol b) { return apply(Pointwise::kNe, {a, b}); }
  friend Symbol operator&(Symbol a, Symbol b) { return apply(Pointwise::kAnd, {a, b}); }
  friend Symbol operator|(Symbol a, Symbol b) { return apply(Pointwise::kOr, {a, b}); }

  // Named as for floats, so that one formula serves both.
  friend Symbol abs(Symbol a) { return apply(Pointwise::kAbs, {a}); }
  friend Symbol exp(Symbol a) { return apply(Pointwise::kExp, {a}); }
  friend Symbol expm1(Symbol a) { return apply(Pointwise::kExpm1, {a}); }
  friend Symbol log(Symbol a) { return apply(Pointwise::kLog, {a}); }
  friend Symbol log1p(Symbol a) { return apply(Pointwise::kLog1p, {a}); }
  friend Symbol where(Symbol c, Symbol a, Symbol b) { return apply(Pointwise::kWhere, {c, a, b}); }

 private:
  Algebra* algebra_ = nullptr;
  int value_ = -1;
  double number_ = 0;
};

}  // namespace einjit
