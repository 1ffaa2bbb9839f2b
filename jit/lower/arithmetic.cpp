#include "jit/lower/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "jit/ir/indexing.h"

namespace einjit::jit {

using enum Pointwise;
using ops::ReduceMode;

DType Arithmetic::accumulator_of(DType dtype) const {
  return highest_precision_ ? widened(dtype) : carrier_of(dtype);
}

std::optional<double> Arithmetic::real_scalar(const Value& value) const {
  const Term& term = terms_.term_of(value);
  if (term.kind != Term::Kind::kScalar) return std::nullopt;
  if (term.dtype == DType::kFloat64) return std::bit_cast<double>(term.bits[0]);
  if (term.dtype == DType::kFloat32) return std::bit_cast<std::array<float, 2>>(term.bits[0])[0];
  return std::nullopt;
}

// x ** 0.5, which differs from the square root at -0 and at minus infinity.
Value Arithmetic::root(const Value& x) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const DType dtype = terms_.term_of(x).dtype;
  const auto number = [&](double element) { return terms_.filled(element, dtype, x.shape); };
  const Value is_lowest = terms_.apply(kEq, DType::kBool, {x, number(-kInfinity)});
  const Value finite = terms_.apply(kAdd, dtype, {terms_.apply(kSqrt, dtype, {x}), number(0)});
  return terms_.apply(kWhere, dtype, {is_lowest, number(kInfinity), finite});
}

// Another op that gives the same value for every input.
std::optional<Value> Arithmetic::cheaper_form(Pointwise mode, const std::vector<Value>& inputs) {
  if (mode == kAdd) {
    const std::optional<Value> sum = terms_.add_patch(inputs[0], inputs[1]);
    return sum ? sum : terms_.add_patch(inputs[1], inputs[0]);
  }
  if (mode != kPow && mode != kDiv) return std::nullopt;
  const std::optional<double> number = real_scalar(inputs[1]);
  if (!number) return std::nullopt;
  const Value& x = inputs[0];
  const DType dtype = terms_.term_of(x).dtype;
  if (*number == 1) return x;
  if (mode == kDiv) {
    int exponent = 0;
    const bool has_exact_inverse =
        std::abs(std::frexp(*number, &exponent)) == 0.5 && std::abs(exponent) < 100;
    if (!has_exact_inverse) return std::nullopt;
    return terms_.apply(kMul, dtype, {x, terms_.filled(1 / *number, dtype, x.shape)});
  }
  if (*number == 2) return terms_.apply(kMul, dtype, {x, x});
  if (*number == -1) return terms_.apply(kDiv, dtype, {terms_.filled(1, dtype, x.shape), x});
  if (*number == 0.5) return root(x);
  return std::nullopt;
}

Value Arithmetic::pointwise(Pointwise mode, std::vector<Value> inputs,
                            const std::vector<DType>& dtypes, const ValueInfo& result) {
  const DType argument = carrier_of(resolve_types(mode, dtypes).argument);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DType dtype = mode == kWhere && i == 0 ? DType::kBool : argument;
    inputs[i] = broadcast(terms_.convert(inputs[i], dtype), result.shape);
  }
  if (std::optional<Value> cheaper = fuse_ ? cheaper_form(mode, inputs) : std::nullopt)
    return *cheaper;
  return terms_.apply(mode, carrier_of(result.dtype), inputs);
}

// Two formulas over the same axes stay one, so that what they share is computed once.
bool Arithmetic::is_worth_splitting(const Value& a, const Value& b) const {
  const auto is_formula = [&](const Value& value) {
    return terms_.term_of(value).kind == Term::Kind::kApply;
  };
  return !is_formula(a) || !is_formula(b) || axes_of(a.index) != axes_of(b.index);
}

// Only the product directly under a sum is split: that reassociates none of the user's code.
std::vector<Value> Arithmetic::factors_of(const Value& summand, DType dtype) {
  const Term& term = terms_.term_of(summand);
  if (!fuse_ || term.kind != Term::Kind::kApply || term.mode != kMul || term.dtype != dtype ||
      !terms_.may_bypass(summand))
    return {summand};
  const Value a = {summand.shape, compose(summand.index, term.operands[0])};
  const Value b = {summand.shape, compose(summand.index, term.operands[1])};
  if (!is_worth_splitting(a, b)) return {summand};
  return {a, b};
}

std::vector<Value> Arithmetic::summed_factors(const Value& value) const {
  const Term& term = terms_.term_of(value);
  const bool is_product = term.kind == Term::Kind::kApply && term.mode == kMul;
  const bool is_sum = term.kind == Term::Kind::kFold && term.fold == Fold::kSum;
  if (!fuse_ || !(is_product || is_sum) || term.operands.size() != 2 || !terms_.may_bypass(value))
    return {value};
  Value loops = value;
  for (size_t i = 0; i < term.folded.size(); ++i) {
    const auto axis = static_cast<int>(loops.shape.size());
    if (!is_unit(term.folded[i]))
      loops.index.motions.push_back({axis, static_cast<int>(term.shape.size() + i)});
    loops.shape.push_back(term.folded[i]);
  }
  return {{loops.shape, compose(loops.index, term.operands[0])},
          {loops.shape, compose(loops.index, term.operands[1])}};
}

Value Arithmetic::reduce(ReduceMode mode, const Value& input, const ValueInfo& result) {
  const bool picks = mode == ReduceMode::kMax || mode == ReduceMode::kMin;
  const DType dtype = picks ? carrier_of(result.dtype) : accumulator_of(result.dtype);
  Fold fold = mode == ReduceMode::kProduct ? Fold::kProduct : Fold::kSum;
  if (picks) fold = mode == ReduceMode::kMax ? Fold::kMax : Fold::kMin;

  std::vector<Value> factors = {input};
  if (mode == ReduceMode::kSumSqr) {
    const Value x = terms_.convert(input, dtype);
    factors = {x, x};
    if (!is_worth_splitting(x, x)) factors = {terms_.apply(kMul, dtype, factors)};
  } else if (fold == Fold::kSum) {
    factors = factors_of(input, carrier_of(result.dtype));
  }

  Access loops;
  Sizes folded;
  const int rank = static_cast<int>(result.shape.size());
  const int missing = static_cast<int>(input.shape.size()) - rank;
  for (int dim = 0; dim < input.shape.size(); ++dim) {
    const bool is_kept = dim >= missing && result.shape[dim - missing] == input.shape[dim];
    loops.motions.push_back(
        {is_kept ? dim - missing : rank + static_cast<int>(folded.size()), dim});
    if (!is_kept) folded.push_back(input.shape[dim]);
  }
  std::vector<Access> indices;
  indices.reserve(factors.size());
  for (const Value& factor : factors)
    indices.push_back(compose(loops, terms_.convert(factor, dtype).index));
  Value total = terms_.fold(fold, result.shape, folded, std::move(indices));
  if (mode != ReduceMode::kMean) return total;
  const Value count = folded.is_open() ? terms_.integers({element_count(folded)}, {})
                                       : terms_.filled(volume(folded), dtype, {});
  return pointwise(kDiv, {total, count}, {dtype, dtype}, {dtype, result.shape});
}

Value Arithmetic::contract(const std::vector<Value>& inputs,
                           const std::vector<std::vector<int>>& labels, const ValueInfo& result) {
  const int rank = static_cast<int>(result.shape.size());
  Sizes folded;
  std::vector<Access> factors;
  factors.reserve(inputs.size());
  Access loops;
  for (size_t i = 0; i < inputs.size(); ++i) {
    loops.motions.clear();
    for (int dim = 0; dim < labels[i].size(); ++dim) {
      const int label = labels[i][dim];
      const Size extent = inputs[i].shape[dim];
      if (is_unit(extent)) continue;
      loops.motions.push_back({label, dim});
      if (label < rank) continue;
      if (folded.size() <= label - rank) folded.resize(label - rank + 1, 1);
      folded[label - rank] = extent;
    }
    const Value factor = terms_.convert(inputs[i], accumulator_of(result.dtype));
    factors.push_back(compose(loops, factor.index));
  }
  return terms_.fold(Fold::kSum, result.shape, std::move(folded), std::move(factors));
}

}  // namespace einjit::jit
