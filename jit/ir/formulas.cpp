#include "jit/ir/formulas.h"

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

#include "jit/ir/indexing.h"

namespace einjit::jit {
namespace {

constexpr int kFoldedOperand = -1;

// Whether converting from `source` by way of `middle` is the same as converting directly.
bool can_skip(DType source, DType middle, DType target) {
  if (source == middle || source == DType::kBool) return true;
  if (promote(source, middle) != middle) return false;
  if (!is_integer(source) || !is_inexact(middle)) return true;
  // A float may round a wide integer, and does not wrap into a narrow one.
  return item_size(source) < item_size(real_of(middle)) && !is_integer(target);
}

ScalarBits identity_bits(Fold fold, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (fold == Fold::kSum) return {};
  constexpr double kOne = 1;
  if (fold == Fold::kProduct) return converted(&kOne, DType::kFloat64, dtype);
  if (is_inexact(dtype)) {
    const double end = fold == Fold::kMax ? -kInfinity : kInfinity;
    return converted(std::array{end, end}.data(), DType::kComplex128, dtype);
  }
  const bool is_signed = dtype >= DType::kInt8 && dtype <= DType::kInt64;
  const uint64_t lowest = is_signed ? uint64_t{1} << (8 * item_size(dtype) - 1) : 0;
  const uint64_t extreme = fold == Fold::kMax ? lowest : ~lowest;
  return converted(&extreme, DType::kUInt64, dtype);
}

}  // namespace

Formula identity_of(Fold fold, DType dtype) {
  Formula formula;
  formula.expr.add(
      {.kind = ExprNode::Kind::kConstant, .dtype = dtype, .bits = identity_bits(fold, dtype)});
  return formula;
}

Formula folding_into(Access output, Fold fold, DType dtype) {
  Formula formula = load_of(std::move(output), dtype);
  formula.expr.apply(pointwise_of(fold), dtype, 0, formula.expr.load(1, dtype));
  return formula;
}

bool FormulaBuilder::NodeOrder::operator()(const ExprNode& a, const ExprNode& b) const {
  return std::tie(a.args, a.kind, a.dtype, a.mode, a.bits) <
         std::tie(b.args, b.kind, b.dtype, b.mode, b.bits);
}

bool FormulaBuilder::AccessOrder::operator()(const Access& a, const Access& b) const {
  return precedes(a, b);
}

int FormulaBuilder::intern(const ExprNode& node) {
  const auto [entry, is_new] = node_numbers_.try_emplace(node, static_cast<int>(nodes_.size()));
  if (is_new) {
    int height = 0;
    for (int i = 0; i < node.arity(); ++i) height = std::max(height, heights_[node.args[i]] + 1);
    nodes_.push_back(node);
    heights_.push_back(height);
  }
  return entry->second;
}

// An element of a buffer of indices is its own position.
int FormulaBuilder::looked_up_index(const Access& access) {
  const DType dtype = buffers_[access.buffer].layout.dtype;
  int sum = load({access.buffer, access.motions, access.start}, dtype);
  for (const Lookup& lookup : access.lookups) {
    const int step = intern({.kind = ExprNode::Kind::kConstant,
                             .dtype = dtype,
                             .bits = converted(&lookup.step, DType::kInt64, dtype)});
    sum = apply(Pointwise::kAdd, dtype, sum,
                apply(Pointwise::kMul, dtype, load(lookup.table, dtype), step));
  }
  return sum;
}

int FormulaBuilder::load(const Access& access, DType dtype) {
  if (!access.lookups.empty() && buffers_[access.buffer].is_index)
    return cast(looked_up_index(access), dtype);
  const auto [entry, is_new] =
      access_numbers_.try_emplace(access, static_cast<int>(accesses_.size()));
  if (is_new) accesses_.push_back(&entry->first);
  return intern({.dtype = dtype, .args = {entry->second, -1, -1, -1}});
}

int FormulaBuilder::folded(DType dtype) {
  return intern({.dtype = dtype, .args = {kFoldedOperand, -1, -1, -1}});
}

int FormulaBuilder::cast(int value, DType dtype) {
  const ExprNode source = nodes_[value];
  if (source.dtype == dtype) return value;
  if (source.kind == ExprNode::Kind::kLoad && source.args[0] != kFoldedOperand && !is_half(dtype)) {
    const Access& access = *accesses_[source.args[0]];
    if (can_skip(buffers_[access.buffer].layout.dtype, source.dtype, dtype))
      return load(access, dtype);
  }
  if (source.kind == ExprNode::Kind::kCast &&
      can_skip(nodes_[source.args[0]].dtype, source.dtype, dtype)) {
    value = source.args[0];
    if (nodes_[value].dtype == dtype) return value;
  }
  return intern({.kind = ExprNode::Kind::kCast, .dtype = dtype, .args = {value, -1, -1, -1}});
}

int FormulaBuilder::add(ExprNode node, const std::vector<int>& numbers) {
  for (int i = 0; i < node.arity(); ++i) node.args[i] = numbers[node.args[i]];
  return node.kind == ExprNode::Kind::kCast ? cast(node.args[0], node.dtype) : intern(node);
}

int FormulaBuilder::apply(Pointwise mode, DType dtype, int a, int b) {
  return intern(
      {.kind = ExprNode::Kind::kApply, .dtype = dtype, .mode = mode, .args = {a, b, -1, -1}});
}

int FormulaBuilder::integer(int64_t value, DType dtype) {
  Expr constant;
  return intern(constant.nodes[constant.integer(value, dtype)]);
}

int FormulaBuilder::append(const Formula& formula, int folded) {
  std::vector<int> numbers;
  for (const ExprNode& node : formula.expr.nodes) {
    if (node.kind != ExprNode::Kind::kLoad) {
      numbers.push_back(add(node, numbers));
    } else if (node.args[0] == std::ssize(formula.inputs)) {
      numbers.push_back(cast(folded, node.dtype));
    } else {
      numbers.push_back(load(formula.inputs[node.args[0]], node.dtype));
    }
  }
  return numbers.back();
}

Formula FormulaBuilder::finish(int root) const {
  Formula formula;
  std::vector<int> numbers(nodes_.size(), -1);
  std::vector<int> operand_numbers(accesses_.size(), -1);
  int folded_node = -1;
  for (std::vector<int> pending = {root}; !pending.empty();) {
    ExprNode node = nodes_[pending.back()];
    int tallest = -1;
    for (int i = 0; i < node.arity(); ++i) {
      const int argument = node.args[i];
      if (numbers[argument] < 0 && (tallest < 0 || heights_[argument] > heights_[tallest])) {
        tallest = argument;
      }
      node.args[i] = numbers[argument];
    }
    if (tallest >= 0) {
      pending.push_back(tallest);
      continue;
    }
    if (node.kind == ExprNode::Kind::kLoad && node.args[0] == kFoldedOperand) {
      folded_node = formula.expr.root() + 1;
    } else if (node.kind == ExprNode::Kind::kLoad) {
      int& operand = operand_numbers[node.args[0]];
      if (operand < 0) {
        operand = static_cast<int>(formula.inputs.size());
        formula.inputs.push_back(*accesses_[node.args[0]]);
      }
      node.args[0] = operand;
    }
    numbers[pending.back()] = formula.expr.add(node);
    pending.pop_back();
  }
  if (folded_node >= 0) {
    formula.expr.nodes[folded_node].args[0] = static_cast<int>(formula.inputs.size());
  }
  return formula;
}

}  // namespace einjit::jit
