#include "jit/x64/split_complex.h"

#include <bit>
#include <limits>
#include <vector>

#include "core/error.h"

namespace einjit::jit::x64 {
namespace {

using enum Pointwise;

class Splitter {
 public:
  explicit Splitter(std::span<const Operand> inputs) : inputs_(inputs) {}

  Expr run(const Expr& body) {
    for (const ExprNode& node : body.nodes) values_.push_back(restate(node));
    const auto [real, imaginary] = values_.back();
    if (imaginary >= 0 || real != expr_.root()) expr_.cast(real, real_of(body.dtype()));
    if (imaginary >= 0) expr_.cast(imaginary, real_of(body.dtype()));
    return std::move(expr_);
  }

 private:
  struct Parts {
    int real = -1;
    int imaginary = -1;  // -1 for a value that is not complex.
  };

  DType dtype_of(int value) const { return expr_.nodes[value].dtype; }
  int number(double value, DType dtype) {
    return expr_.add({.kind = ExprNode::Kind::kConstant,
                      .dtype = dtype,
                      .bits = converted(&value, DType::kFloat64, dtype)});
  }
  int op(Pointwise mode, int a, int b = -1) { return expr_.apply(mode, dtype_of(a), a, b); }
  int test(Pointwise mode, int a, double b) {
    return expr_.apply(mode, DType::kBool, a, number(b, dtype_of(a)));
  }
  int where(int condition, int a, int b) {
    return expr_.apply(kWhere, dtype_of(a), condition, a, b);
  }

  Parts restate(ExprNode node) {
    if (node.kind == ExprNode::Kind::kLoad) return load(node);
    if (node.kind == ExprNode::Kind::kCast) return cast(values_[node.args[0]], node.dtype);
    if (node.kind == ExprNode::Kind::kConstant && is_complex(node.dtype)) {
      const ScalarBits wide = converted(node.bits.data(), node.dtype, DType::kComplex128);
      return {number(std::bit_cast<double>(wide[0]), real_of(node.dtype)),
              number(std::bit_cast<double>(wide[1]), real_of(node.dtype))};
    }
    if (node.arity() > 0 && values_[node.args[node.arity() - 1]].imaginary >= 0) return apply(node);
    for (int i = 0; i < node.arity(); ++i) node.args[i] = values_[node.args[i]].real;
    return {expr_.add(node)};
  }

  Parts load(const ExprNode& node) {
    const int operand = node.args[0];
    const DType stored = inputs_[operand].dtype;
    if (!is_complex(stored) && !is_complex(node.dtype)) return {expr_.add(node)};
    Parts parts = {expr_.load(operand, is_complex(stored) ? real_of(stored) : real_of(node.dtype))};
    if (is_complex(stored))
      parts.imaginary = expr_.add({.dtype = real_of(stored), .args = {operand, 1, -1, -1}});
    return cast(parts, node.dtype);
  }

  Parts cast(Parts z, DType to) {
    if (to == DType::kBool && z.imaginary >= 0)
      return {op(kOr, test(kNe, z.real, 0), test(kNe, z.imaginary, 0))};
    const int real = expr_.cast(z.real, real_of(to));
    if (!is_complex(to)) return {real};
    return {real, z.imaginary < 0 ? number(0, real_of(to)) : expr_.cast(z.imaginary, real_of(to))};
  }

  Parts apply(const ExprNode& node) {
    const auto argument = [&](int i) { return i < node.arity() ? values_[node.args[i]] : Parts{}; };
    const auto [a, b, c] = std::array{argument(0), argument(1), argument(2)};
    switch (node.mode) {
      case kAdd:
      case kSub:
      case kNeg:
        return {op(node.mode, a.real, b.real), op(node.mode, a.imaginary, b.imaginary)};
      case kMul: {
        const std::array terms = {op(kMul, a.real, b.real), op(kMul, a.imaginary, b.imaginary),
                                  op(kMul, a.real, b.imaginary), op(kMul, a.imaginary, b.real)};
        return {op(kSub, terms[0], terms[1]), op(kAdd, terms[2], terms[3])};
      }
      case kConj:
        return {a.real, op(kNeg, a.imaginary)};
      case kReal:
        return {a.real};
      case kImag:
        return {a.imaginary};
      case kAbs:
        return {op(kAbs, a.real, a.imaginary)};
      case kWhere:
        return {where(a.real, b.real, c.real), where(a.real, b.imaginary, c.imaginary)};
      case kDiv:
        return quotient(a, b);
      case kExp:
        return exponential(a);
      default:
        throw InternalError(concat(name_of(node.mode), " has no form on the parts of a number"));
    }
  }

  // As scalar::safe_scale.
  int safe_scale(Parts z) {
    const DType dtype = dtype_of(z.real);
    const auto scale_for = [&]<class Real>(Real /*zero*/) {
      using Limits = std::numeric_limits<Real>;
      const int size = op(kAdd, op(kAbs, z.real), op(kAbs, z.imaginary));
      const int unless_large =
          where(test(kGe, size, Limits::min() / Limits::epsilon()), number(1, dtype),
                number(1 / (Limits::epsilon() * Limits::epsilon()), dtype));
      return where(test(kGt, size, Limits::max() / 2), number(0.25, dtype), unless_large);
    };
    return dtype == DType::kFloat32 ? scale_for(0.0F) : scale_for(0.0);
  }

  // As scalar::div, with choices for its branches.
  Parts quotient(Parts a, Parts b) {
    const int up = safe_scale(a);
    const int down = safe_scale(b);
    const int is_zero = op(kAnd, test(kEq, b.real, 0), test(kEq, b.imaginary, 0));
    const Parts x = {op(kMul, a.real, up), op(kMul, a.imaginary, up)};
    const Parts y = {op(kMul, b.real, down), op(kMul, b.imaginary, down)};
    const int is_flat = expr_.apply(kGe, DType::kBool, op(kAbs, y.real), op(kAbs, y.imaginary));
    const int larger = where(is_flat, y.real, y.imaginary);
    const int smaller = where(is_flat, y.imaginary, y.real);
    const int ratio = op(kDiv, smaller, larger);
    const int divisor =
        where(is_zero, op(kAbs, b.real), op(kAdd, larger, op(kMul, smaller, ratio)));
    const int factor = op(kDiv, down, up);
    const Parts turned = {op(kMul, x.real, ratio), op(kMul, x.imaginary, ratio)};
    const auto part = [&](int own, int if_flat, int if_steep) {
      const int dividend = where(is_zero, own, where(is_flat, if_flat, if_steep));
      return op(kMul, op(kDiv, dividend, divisor), factor);
    };
    return {
        part(a.real, op(kAdd, x.real, turned.imaginary), op(kAdd, turned.real, x.imaginary)),
        part(a.imaginary, op(kSub, x.imaginary, turned.real), op(kSub, turned.imaginary, x.real))};
  }

  // The size comes in four factors where it would overflow before a small cosine or sine shrinks
  // it.
  Parts exponential(Parts z) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const DType dtype = dtype_of(z.real);
    const int is_large = test(kGt, z.real, dtype == DType::kFloat32 ? 88 : 709);
    const int size = op(kExp, where(is_large, op(kMul, z.real, number(0.25, dtype)), z.real));
    const int more = where(is_large, size, number(1, dtype));
    const int has_angle = test(kLt, op(kAbs, z.imaginary), kInfinity);
    const auto part = [&](Pointwise wave, int otherwise) {
      int product = op(kMul, size, op(wave, z.imaginary));
      for (int i = 0; i < 3; ++i) product = op(kMul, product, more);
      return where(op(kOr, has_angle, op(kNot, otherwise)), product, size);
    };
    const int real = part(kCos, test(kEq, op(kAbs, z.real), kInfinity));
    const int imaginary = part(kSin, test(kEq, z.real, -kInfinity));
    return {real, where(test(kEq, z.imaginary, 0), z.imaginary, imaginary)};
  }

  std::span<const Operand> inputs_;
  Expr expr_;
  std::vector<Parts> values_;
};

}  // namespace

Expr split_complex(const Expr& body, std::span<const Operand> inputs) {
  return Splitter(inputs).run(body);
}

}  // namespace einjit::jit::x64
