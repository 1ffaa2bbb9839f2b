// Derivatives of the ops that work element by element.
#include <complex>
#include <numbers>

#include "ops/derivatives/builder.h"
#include "ops/rules.h"

namespace einjit::ops {
namespace {

using enum Pointwise;

// The derivative by one input, applied to `seed`: a tangent, or, as the adjoint, a cotangent. The
// two differ only for complex values.
class Partial {
 public:
  Partial(const Derivation& node, int input, ValueId seed, bool adjoint)
      : node_(node), build_(node.builder), input_(input), seed_(seed), adjoint_(adjoint) {}

  ValueId of(Pointwise mode) {
    switch (mode) {
      case kAdd:
        return seed_;
      case kSub:
        return input_ == 0 ? seed_ : f(kNeg, seed_);
      case kMul:
      case kFma4:
        return times(node_.inputs[input_ ^ 1]);
      case kFma3:
        return input_ == 2 ? seed_ : times(node_.inputs[input_ ^ 1]);
      case kDiv:
        return input_ == 0 ? over(x(1)) : times(f(kNeg, f(kDiv, y(), x(1))));
      case kMod:
        return input_ == 0 ? seed_ : times(f(kNeg, f(kFloorDiv, x(0), x(1))));
      case kPow:
        return input_ == 0 ? by_base() : times(f(kMul, y(), f(kLog, one_for_zero(x(0)))));
      case kMax:
      case kMin:
        return of_extreme(mode == kMax ? kLt : kGt);
      default:
        return arity_of(mode) == 1 ? of_unary(mode) : of_selection(mode);
    }
  }

 private:
  ValueId of_selection(Pointwise mode) {
    if (mode == kWhere && input_ == 1) return f(kWhere, node_.inputs[0], seed_, zero());
    if (mode == kWhere && input_ == 2) return f(kWhere, node_.inputs[0], zero(), seed_);
    const bool linear_in_last = mode == kSwitchGt0 || mode == kAbsGrad || mode == kCondLeqMov;
    if (!linear_in_last || input_ != arity_of(mode) - 1) return kNoValue;
    std::vector<ValueId> arguments = node_.inputs;
    arguments.back() = seed_;
    return build_.add(Elemwise{mode}, arguments);
  }

  ValueId of_unary(Pointwise mode) {
    switch (mode) {
      case kNeg:
        return f(kNeg, seed_);
      case kRelu:
        return f(kSwitchGt0, x(0), seed_);
      case kExp:
        return times(y());
      case kExpm1:
        return times(f(kExp, x(0)));
      case kLog:
        return over(x(0));
      case kLog1p:
        return over(f(kAdd, x(0), number(1)));
      case kSqrt:
        return over(f(kAdd, y(), y()));
      case kRsqrt:
        return times(f(kMul, f(kMul, number(-0.5), y()), f(kMul, y(), y())));
      case kTanh:
        return times(f(kSub, number(1), f(kMul, y(), y())));
      case kSigmoid:
        return times(f(kMul, y(), f(kSub, number(1), y())));
      case kErf:
        return times(
            f(kMul, number(2 * std::numbers::inv_sqrtpi), f(kExp, f(kNeg, f(kMul, x(0), x(0))))));
      case kSin:
        return times(f(kCos, x(0)));
      case kCos:
        return times(f(kNeg, f(kSin, x(0))));
      default:
        return of_non_holomorphic(mode);
    }
  }

  ValueId of_non_holomorphic(Pointwise mode) {
    const ValueId z = node_.inputs[0];
    const bool complex = is_complex(build_.dtype(z));
    switch (mode) {
      case kConj:
        return build_.conj(seed_);
      case kReal:
        return seed_;
      case kImag:
        if (!complex) return kNoValue;
        return adjoint_ ? f(kMul, seed_, imaginary_unit(build_.dtype(z))) : f(kImag, seed_);
      case kAbs:
        return f(kMul, seed_, adjoint_ ? f(kSign, z) : build_.conj(f(kSign, z)));
      case kSign: {
        if (!complex) return kNoValue;
        // Only the part of the seed across the radius turns the sign.
        const ValueId radial = f(kMul, y(), f(kReal, f(kMul, f(kConj, y()), seed_)));
        return f(kWhere, f(kEq, z, zero()), zero(),
                 f(kDiv, f(kSub, seed_, radial), one_for_zero(f(kAbs, z))));
      }
      default:
        return kNoValue;
    }
  }

  // A tie shares the derivative equally.
  ValueId of_extreme(Pointwise loses) {
    const ValueId own = x(input_);
    const ValueId other = x(input_ ^ 1);
    const ValueId share = f(kWhere, f(kEq, own, other), f(kMul, seed_, number(0.5)), seed_);
    return f(kWhere, f(loses, own, other), zero(), share);
  }

  ValueId by_base() {
    if (const std::optional<double> power = constant_exponent()) {
      if (*power == 0) return kNoValue;
      const ValueId lowered = *power == 2 ? x(0) : f(kPow, x(0), number(*power - 1));
      return times(f(kMul, number(*power), lowered));
    }
    // The derivative of 0 ** 0 is 0, not 0 times infinity.
    const ValueId both_zero = f(kAnd, f(kEq, x(0), zero()), f(kEq, x(1), zero()));
    const ValueId lowered = f(kWhere, both_zero, zero(), f(kSub, x(1), number(1)));
    return times(f(kMul, x(1), f(kPow, x(0), lowered)));
  }

  std::optional<double> constant_exponent() const {
    const auto* constant = as<Constant>(*build_.graph().nodes[node_.inputs[1]].op);
    if (constant == nullptr || constant->value.size() != 1) return std::nullopt;
    const auto power = *constant->value.as(DType::kComplex128).elements<std::complex<double>>();
    return power.imag() == 0 ? std::optional(power.real()) : std::nullopt;
  }

  template <class... Values>
  ValueId f(Pointwise mode, Values... inputs) {
    return build_.apply(mode, inputs...);
  }
  // An input as the op reads it.
  ValueId x(int input) { return build_.cast(node_.inputs[input], build_.dtype(y())); }
  ValueId y() const { return node_.result; }
  ValueId number(double value) { return build_.number(value, y()); }
  ValueId zero() { return build_.add(Constant{Tensor::zeros(build_.dtype(seed_), {})}, {}); }
  ValueId one_for_zero(ValueId value) { return f(kWhere, f(kEq, value, zero()), number(1), value); }
  ValueId times(ValueId slope) { return f(kMul, seed_, adjoint_ ? build_.conj(slope) : slope); }
  ValueId over(ValueId slope) { return f(kDiv, seed_, adjoint_ ? build_.conj(slope) : slope); }

  ValueId imaginary_unit(DType dtype) {
    const Tensor unit = Tensor::zeros(DType::kComplex128, {});
    unit.elements<double>()[1] = 1;
    return build_.add(Constant{unit.as(dtype)}, {});
  }

  const Derivation& node_;
  GraphBuilder& build_;
  int input_;
  ValueId seed_;
  bool adjoint_;
};

}  // namespace

template <>
ValueId OpOf<Elemwise>::vjp(Derivation& node, ValueId cotangent, int input) const {
  const ValueId gradient = Partial(node, input, cotangent, true).of(parameters_.mode);
  return node.inputs.size() == 1 ? gradient : node.builder.sum_like(gradient, node.inputs[input]);
}

template <>
ValueId OpOf<Elemwise>::jvp(Derivation& node, Tangents tangents) const {
  ValueId total = kNoValue;
  for (int input = 0; input < std::ssize(tangents); ++input) {
    if (tangents[input] == kNoValue) continue;
    total =
        node.builder.sum(total, Partial(node, input, tangents[input], false).of(parameters_.mode));
  }
  return node.inputs.size() == 1 ? total : node.builder.broadcast_like(total, node.result);
}

template <>
ValueId OpOf<TypeCvt>::vjp(Derivation& /*node*/, ValueId cotangent, int /*input*/) const {
  return cotangent;
}

template <>
ValueId OpOf<TypeCvt>::jvp(Derivation& /*node*/, Tangents tangents) const {
  return tangents[0];
}

}  // namespace einjit::ops
