#include "jit/kernel/lane_type.h"

#include <algorithm>
#include <initializer_list>

namespace einjit::jit {
namespace {

bool is_among(Pointwise mode, std::initializer_list<Pointwise> modes) {
  return std::ranges::find(modes, mode) != modes.end();
}

bool is_double(DType dtype) { return real_of(dtype) == DType::kFloat64; }

bool can_load(const Operand& operand, bool complex) {
  if (operand.swapped || is_complex(operand.dtype) != complex) return false;
  return !is_integer(operand.dtype) || item_size(operand.dtype) < 4 ||
         operand.dtype == DType::kInt32;
}

// A double would be rounded twice on its way to a half type.
bool can_convert(DType from, DType to) {
  return !is_integer(to) && !(is_half(to) && is_double(from));
}

bool can_compute(const Expr& body, const ExprNode& node, bool complex) {
  using enum Pointwise;
  if (is_integer(node.dtype) || is_complex(node.dtype) != complex) return false;
  if (node.kind == ExprNode::Kind::kCast)
    return can_convert(body.nodes[node.args[0]].dtype, node.dtype);
  if (node.kind != ExprNode::Kind::kApply) return !is_half(node.dtype);
  if (complex) return is_among(node.mode, {kAdd, kSub, kMul, kNeg, kConj});
  if (node.dtype != DType::kBool) return true;
  return is_among(node.mode, {kAdd, kMul, kMax, kMin, kAnd, kOr, kXor, kNot, kWhere, kLt, kLe, kEq,
                              kNe, kGe, kGt});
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
  const bool complex = is_complex(body.dtype());
  if (!can_load(output, complex) || !can_convert(body.dtype(), output.dtype)) return std::nullopt;
  if (output.dtype == DType::kBool && body.dtype() != DType::kBool) return std::nullopt;

  bool wide = is_double(output.dtype);
  for (const ExprNode& node : body.nodes) {
    if (!can_compute(body, node, complex)) return std::nullopt;
    wide = wide || is_double(node.dtype);
    if (node.kind != ExprNode::Kind::kLoad) continue;
    if (!can_load(inputs[node.args[0]], complex)) return std::nullopt;
    wide = wide || is_double(inputs[node.args[0]].dtype);
  }
  const DType single = complex ? DType::kComplex64 : DType::kFloat32;
  const DType lane = wide ? widened(single) : single;
  if (folds && body.dtype() != lane) return std::nullopt;
  return lane;
}

}  // namespace einjit::jit
