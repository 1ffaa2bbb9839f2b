#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/pointwise.h"

namespace einjit::jit {

using ScalarBits = std::array<uint64_t, 2>;

inline ScalarBits converted(const void* bytes, DType from, DType to) {
  ScalarBits bits = {};
  convert_loop(from, to)(static_cast<const char*>(bytes), 0, reinterpret_cast<char*>(bits.data()),
                         0, 1);
  return bits;
}

// One node of a pointwise computation. Casts are explicit: a kApply node's arguments all have the
// type that `resolve_types` gives. Only a kCast has a half type, and only a kCast reads one.
struct ExprNode {
  enum class Kind : uint8_t { kLoad, kConstant, kCast, kApply };

  Kind kind = Kind::kLoad;
  DType dtype = DType::kFloat32;  // A load converts its operand to this type.
  Pointwise mode = Pointwise::kAdd;
  // Earlier nodes; for a load, args[0] is the operand's number.
  std::array<int, 4> args = {-1, -1, -1, -1};
  ScalarBits bits = {};  // A constant's bytes, in `dtype`.

  int arity() const {
    if (kind == Kind::kApply) return arity_of(mode);
    return kind == Kind::kCast ? 1 : 0;
  }
  bool operator==(const ExprNode&) const = default;
};

// A pointwise computation in evaluation order. The last node is its value.
struct Expr {
  std::vector<ExprNode> nodes;

  int add(const ExprNode& node) {
    nodes.push_back(node);
    return root();
  }
  int load(int operand, DType dtype) {
    return add({.dtype = dtype, .args = {operand, -1, -1, -1}});
  }
  // It wraps into an integer type.
  int integer(int64_t value, DType dtype) {
    return add({.kind = ExprNode::Kind::kConstant,
                .dtype = dtype,
                .bits = converted(&value, DType::kInt64, dtype)});
  }
  int cast(int value, DType dtype) {
    return add({.kind = ExprNode::Kind::kCast, .dtype = dtype, .args = {value, -1, -1, -1}});
  }
  int apply(Pointwise mode, DType dtype, int a, int b = -1, int c = -1, int d = -1) {
    return add(
        {.kind = ExprNode::Kind::kApply, .dtype = dtype, .mode = mode, .args = {a, b, c, d}});
  }

  // Appends `other`, with its operands' numbers raised by `first_operand`, and returns its value.
  int append(const Expr& other, int first_operand) {
    const int base = static_cast<int>(nodes.size());
    for (ExprNode node : other.nodes) {
      if (node.kind == ExprNode::Kind::kLoad) node.args[0] += first_operand;
      for (int i = 0; i < node.arity(); ++i) node.args[i] += base;
      nodes.push_back(node);
    }
    return root();
  }

  int root() const { return static_cast<int>(nodes.size()) - 1; }
  DType dtype() const { return nodes.back().dtype; }
  bool is_load() const { return nodes.size() == 1 && nodes[0].kind == ExprNode::Kind::kLoad; }
  bool operator==(const Expr&) const = default;
};

// Operand 0 in int32, moved by 128 into the range of the other type of byte.
inline Expr flipped_byte(DType dtype) {
  Expr expr;
  const int byte = expr.load(0, DType::kInt32);
  expr.apply(Pointwise::kAdd, DType::kInt32, byte,
             expr.integer(dtype == DType::kInt8 ? 128 : -128, DType::kInt32));
  return expr;
}

// How values combine along the axes that an output lacks.
enum class Fold : uint8_t { kSum, kProduct, kMax, kMin };

constexpr Pointwise pointwise_of(Fold fold) {
  constexpr std::array kModes = {Pointwise::kAdd, Pointwise::kMul, Pointwise::kMax,
                                 Pointwise::kMin};
  return kModes[static_cast<int>(fold)];
}

}  // namespace einjit::jit
