#include "jit/x64/arithmetic.h"

#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <limits>

#include "core/error.h"
#include "core/pointwise_table.h"
#include "jit/x64/conversion.h"
#include "jit/x64/integer_arithmetic.h"
#include "jit/x64/split_complex.h"
#include "jit/x64/vector_math.h"

namespace einjit::jit::x64 {
namespace {

Value complex_constant(VectorCode& code, std::complex<double> value) {
  const std::complex<float> single(value);
  return code.is_double() ? code.constant_pattern(&value, 16) : code.constant_pattern(&single, 8);
}

Lanes constant_of(VectorCode& code, const ExprNode& node) {
  return each_register(code, takes_longs(node.dtype), node.dtype, {}, [&](const Registers&) {
    if (is_inexact(node.dtype)) {
      const auto value = std::bit_cast<std::complex<double>>(
          converted(node.bits.data(), node.dtype, DType::kComplex128));
      return is_complex(node.dtype) ? complex_constant(code, value) : code.constant(value.real());
    }
    const uint64_t bits = converted(node.bits.data(), node.dtype, DType::kUInt64)[0];
    return code.constant_bits(node.dtype == DType::kBool ? 0 - bits : bits);
  });
}

Value complex_product(VectorCode& code, Value a, Value b) {
  const Value cross = code.mul(code.op(Opcode::kRepeatOdd, a), code.op(Opcode::kSwapPairs, b));
  return code.op(Opcode::kFmaddsub, code.op(Opcode::kRepeatEven, a), b, cross);
}

// NaN for a value that is no constant.
double constant_value(const VectorCode& code, Value value) {
  const std::optional<uint64_t> bits = code.constant_lane(value);
  if (!bits) return std::numeric_limits<double>::quiet_NaN();
  return code.is_double() ? std::bit_cast<double>(*bits)
                          : std::bit_cast<float>(static_cast<uint32_t>(*bits));
}

// The instruction gives its second argument if either is NaN, or if both are zeros, as NumPy does.
// So with a constant bound first it needs no test.
Value extremum(VectorCode& code, Opcode opcode, Value a, Value b) {
  if (!std::isnan(constant_value(code, a))) return code.op(opcode, a, b);
  if (std::abs(constant_value(code, b)) > 0) return code.op(opcode, b, a);
  return code.select(Compare::kUnordered, a, a, a, code.op(opcode, a, b));
}

// Products and sums are never fused here: that would change what an overflow gives.
Value apply_inexact(VectorCode& code, const ExprNode& node, const Registers& args) {
  using enum Pointwise;
  const auto [a, b, c, d] = args;
  const bool complex = is_complex(node.dtype);
  switch (node.mode) {
    case kAdd:
      return code.add(a, b);
    case kSub:
      return code.sub(a, b);
    case kMul:
      return complex ? complex_product(code, a, b) : code.mul(a, b);
    case kDiv:
      return code.div(a, b);
    case kMax:
      return extremum(code, Opcode::kMax, a, b);
    case kMin:
      return extremum(code, Opcode::kMin, a, b);
    case kLt:
      return code.compare(Compare::kLt, a, b);
    case kLe:
      return code.compare(Compare::kLe, a, b);
    case kEq:
      return code.compare(Compare::kEq, a, b);
    case kNe:
      return code.compare(Compare::kNe, a, b);
    case kGe:
      return code.compare(Compare::kGe, a, b);
    case kGt:
      return code.compare(Compare::kGt, a, b);
    case kWhere:
      return code.blend(a, b, c);
    case kNeg:
      return code.negate(a);
    case kAbs:
      return b == kNone ? code.abs(a) : vector_math(code, kAbs, a, b);
    case kSqrt:
      return code.sqrt(a);
    case kFloor:
      return code.round(a, Rounding::kDown);
    case kCeil:
      return code.round(a, Rounding::kUp);
    case kRound:
      return code.round(a, Rounding::kNearest);
    case kRelu:
      return code.add(code.max(code.zero(), a), code.zero());  // The sum turns -0 into 0.
    case kConj:
      return complex ? code.bit_xor(a, complex_constant(code, {0.0, -0.0})) : a;
    case kReal:
      return a;
    case kImag:
      return code.zero();
    case kFma3:
      return code.add(code.mul(a, b), c);
    case kFma4:
      return code.add(code.mul(a, b), code.mul(c, d));
    case kSwitchGt0:
      return code.select(Compare::kGt, a, code.zero(), b, code.zero());
    case kCopySign:
      return code.bit_or(code.bit_and_not(code.constant(-0.0), a),
                         code.bit_and(code.constant(-0.0), b));
    case kAbsGrad:
      return code.select(Compare::kGt, a, code.zero(), b, code.negate(b));
    case kCondLeqMov:
      return code.select(Compare::kLe, a, b, c, code.zero());
    case kCondLtMov:
      return code.select(Compare::kLt, a, b, c, code.zero());
    case kSign: {
      const Value rest =
          code.select(Compare::kLt, a, code.zero(), code.constant(-1), code.add(a, code.zero()));
      return code.select(Compare::kGt, a, code.zero(), code.constant(1), rest);
    }
    default:
      return vector_math(code, node.mode, a, b);
  }
}

// A mode's formula as an expression, whose loads stand for the mode's arguments.
class FormulaWriter final : public Algebra {
 public:
  explicit FormulaWriter(const ExprNode& node) : dtype_(node.dtype) {
    std::vector<Symbol> arguments;
    for (int i = 0; i < node.arity(); ++i) arguments.emplace_back(*this, expr.load(i, dtype_));
    result = row_of(node.mode).formula(arguments).value();
  }

  int apply(Pointwise mode, std::span<const int> arguments) override {
    ExprNode node{.kind = ExprNode::Kind::kApply, .mode = mode};
    std::vector<DType> dtypes;
    for (const int argument : arguments) {
      node.args.at(dtypes.size()) = argument;
      dtypes.push_back(expr.nodes[argument].dtype);
    }
    node.dtype = resolve_types(mode, dtypes).result;
    return expr.add(node);
  }

  int number(double value) override {
    ExprNode node{.kind = ExprNode::Kind::kConstant, .dtype = dtype_};
    convert_loop(DType::kFloat64, dtype_)(reinterpret_cast<const char*>(&value), 0,
                                          reinterpret_cast<char*>(node.bits.data()), 0, 1);
    return expr.add(node);
  }

  Expr expr;
  int result = 0;

 private:
  DType dtype_;
};

Lanes apply_formula(VectorCode& code, const ExprNode& node, std::span<const Lanes> arguments) {
  const FormulaWriter formula(node);
  std::vector<Lanes> values(formula.result + 1);
  evaluate(code, formula.expr, values,
           [&](const ExprNode& load) { return arguments[load.args[0]]; });
  return values.back();
}

Lanes apply(VectorCode& code, const ExprNode& node, const std::vector<Lanes>& values) {
  std::array<Lanes, kMaxArity> room;
  const std::span arguments = std::span(room).first(is_modulus(node) ? 2 : node.arity());
  for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = values[node.args[i]];
  if (row_of(node.mode).formula) return apply_formula(code, node, arguments);
  const DType dtype = arguments.back().dtype;
  if (!is_inexact(dtype)) return apply_exact(code, node.mode, node.dtype, arguments);
  return each_register(code, takes_longs(dtype), node.dtype, arguments,
                       [&](const Registers& args) { return apply_inexact(code, node, args); });
}

}  // namespace

void evaluate(VectorCode& code, const Expr& expr, std::vector<Lanes>& values,
              const std::function<Lanes(const ExprNode&)>& load) {
  for (size_t i = 0; i < values.size(); ++i) {
    const ExprNode& node = expr.nodes[i];
    switch (node.kind) {
      case ExprNode::Kind::kLoad:
        values[i] = load(node);
        break;
      case ExprNode::Kind::kConstant:
        values[i] = constant_of(code, node);
        break;
      case ExprNode::Kind::kCast:
        values[i] = cast(code, values[node.args[0]], node.dtype);
        break;
      case ExprNode::Kind::kApply:
        values[i] = apply(code, node, values);
        break;
    }
  }
}

Value fold_term(VectorCode& code, const Lanes& x) {
  return takes_longs(x.dtype) ? longs_of(code, x).first : words_of(code, x);
}

Value fold_identity(VectorCode& code, Fold fold, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (!is_inexact(dtype)) return exact_fold_identity(code, fold, dtype);
  if (fold == Fold::kSum) return code.zero();
  if (fold == Fold::kProduct)
    return is_complex(dtype) ? complex_constant(code, 1.0) : code.constant(1);
  return code.constant(fold == Fold::kMax ? -kInfinity : kInfinity);
}

Value fold_pair(VectorCode& code, Fold fold, DType dtype, Value a, Value b) {
  if (!is_inexact(dtype)) return exact_fold_pair(code, fold, dtype, a, b);
  if (fold == Fold::kSum) return code.add(a, b);
  if (fold == Fold::kProduct)
    return is_complex(dtype) ? complex_product(code, a, b) : code.mul(a, b);
  return extremum(code, fold == Fold::kMax ? Opcode::kMax : Opcode::kMin, b, a);
}

Value join_complex_product(VectorCode& code, Value by_real, Value by_imaginary) {
  return code.op(Opcode::kFmaddsub, by_real, code.constant(1),
                 code.op(Opcode::kSwapPairs, by_imaginary));
}

}  // namespace einjit::jit::x64
