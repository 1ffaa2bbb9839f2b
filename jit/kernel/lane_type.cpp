#include "jit/kernel/lane_type.h"

#include <algorithm>
#include <initializer_list>

namespace einjit::jit {
namespace {

bool is_among(Pointwise mode, std::initializer_list<Pointwise> modes) {
  return std::ranges::find(modes, mode) != modes.end();
}

bool is_double(DType dtype) { return real_of(dtype) == DType::kFloat64; }
bool is_long(DType dtype) { return item_size(real_of(dtype)) == 8; }

bool can_load(const Operand& operand) {
  return !operand.swapped && (!operand.is_index || operand.dtype == DType::kInt32);
}

// In pairs of lanes, every value must be complex. Otherwise the parts are values of their own.
bool can_compute(const Expr& body, const ExprNode& node, bool in_pairs) {
  using enum Pointwise;
  if (in_pairs && !is_complex(node.dtype)) return false;
  if (node.kind != ExprNode::Kind::kApply) return true;
  if (!is_complex(body.nodes[node.args[node.arity() - 1]].dtype)) return true;
  return is_among(node.mode, {kAdd, kSub, kMul, kNeg, kConj}) ||
         (!in_pairs && is_among(node.mode, {kAbs, kReal, kImag, kWhere, kDiv, kExp}));
}

bool fits_pairs(const Expr& body, std::span<const Operand> inputs) {
  return std::ranges::all_of(body.nodes, [&](const ExprNode& node) {
    return can_compute(body, node, true) &&
           (node.kind != ExprNode::Kind::kLoad || is_complex(inputs[node.args[0]].dtype));
  });
}

// One or two of the cheapest operations, on integers of one byte and nothing wider.
bool is_brief_on_bytes(const Expr& body, std::span<const Operand> inputs, const Operand& output) {
  using enum Pointwise;
  int operations = 0;
  bool has_integers = false;
  for (const ExprNode& node : body.nodes) {
    const bool loads = node.kind == ExprNode::Kind::kLoad;
    if (item_size(node.dtype) > 1 || (loads && item_size(inputs[node.args[0]].dtype) > 1))
      return false;
    has_integers = has_integers || is_integer(node.dtype);
    if (node.kind != ExprNode::Kind::kApply) continue;
    if (++operations > 2 || !is_among(node.mode, {kAdd, kSub, kMax, kMin, kAnd, kOr, kXor, kNot,
                                                  kLt, kLe, kEq, kNe, kGe, kGt}))
      return false;
  }
  return has_integers && item_size(output.dtype) == 1;
}

// The portable kernels keep such values narrow, and so move more of them at a time.
bool is_better_narrow(const Expr& body, std::span<const Operand> inputs, const Operand& output,
                      bool folds) {
  if (is_inexact(body.dtype()) || item_size(body.dtype()) >= 4) return false;
  if (!folds) {
    return is_brief_on_bytes(body, inputs, output) ||
           (is_integer(body.dtype()) && is_plain_copy(body, inputs, output, folds));
  }
  const ExprNode& root = body.nodes.back();
  const auto is_plain_load = [&](int value) {
    const ExprNode& node = body.nodes[value];
    return node.kind == ExprNode::Kind::kLoad && inputs[node.args[0]].dtype == node.dtype;
  };
  return root.kind == ExprNode::Kind::kApply && root.mode == Pointwise::kMul &&
         is_plain_load(root.args[0]) && is_plain_load(root.args[1]);
}

}  // namespace

bool is_plain_copy(const Expr& body, std::span<const Operand> inputs, const Operand& output,
                   bool folds) {
  if (folds || !body.is_load()) return false;
  const Operand& input = inputs[body.nodes[0].args[0]];
  return input.dtype == body.dtype() && output.dtype == body.dtype() && input.is_plain() &&
         !output.swapped;
}

std::optional<DType> lane_type(const Expr& body, std::span<const Operand> inputs,
                               const Operand& output, bool folds) {
  if (is_plain_copy(body, inputs, output, folds) && item_size(output.dtype) >= 4) {
    if (item_size(output.dtype) == 16) return DType::kComplex128;
    return item_size(output.dtype) == 8 ? DType::kFloat64 : DType::kFloat32;
  }
  const bool complex = is_complex(body.dtype()) && (folds || fits_pairs(body, inputs));
  if (output.swapped || is_complex(output.dtype) != is_complex(body.dtype()) ||
      is_better_narrow(body, inputs, output, folds)) {
    return std::nullopt;
  }
  bool has_doubles = false;
  for (const ExprNode& node : body.nodes) {
    if (!can_compute(body, node, complex)) return std::nullopt;
    has_doubles = has_doubles || is_double(node.dtype);
    if (node.kind != ExprNode::Kind::kLoad) continue;
    const Operand& input = inputs[node.args[0]];
    if (!can_load(input) || (complex && !is_complex(input.dtype))) return std::nullopt;
    has_doubles = has_doubles || is_double(input.dtype);
  }
  // A vector of sums, or of results, is one register.
  const bool has_long_sums = folds && is_long(body.dtype());
  const bool wide = has_long_sums || is_long(output.dtype) || (has_doubles && (!folds || complex));
  if (folds && wide != has_long_sums) return std::nullopt;
  if (is_complex(output.dtype) && !complex &&
      (output.dtype != body.dtype() || wide != is_long(output.dtype)))
    return std::nullopt;
  const DType single = complex ? DType::kComplex64 : DType::kFloat32;
  return wide ? widened(single) : single;
}

}  // namespace einjit::jit
