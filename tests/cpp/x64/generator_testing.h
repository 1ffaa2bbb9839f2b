#pragma once

#include "tests/cpp/kernels/nest_testing.h"

// Random tilings and bodies for the generator.
namespace einjit::jit::testing {

using enum DType;
inline constexpr std::array kLaneTypes = {kFloat32, kFloat64, kComplex64, kComplex128};
inline constexpr std::array kExactTypes = {kBool,  kInt8,   kInt16,  kInt32, kInt64,
                                           kUInt8, kUInt16, kUInt32, kUInt64};
inline constexpr std::array kRealTypes = {kBool,     kInt8,    kInt16,  kInt32,  kInt64,
                                          kUInt8,    kUInt16,  kUInt32, kUInt64, kFloat16,
                                          kBFloat16, kFloat32, kFloat64};

template <class List>
auto any_of(Random& random, const List& list) {
  return list[between(random, 0, std::ssize(list) - 1)];
}

// Any tiling at all must give the nest's meaning, not only those that the scheduler likes.
inline Tiling random_tiling(Random& random, const Nest& nest) {
  Tiling tiling{.vector_axis = static_cast<int>(between(random, -1, nest.rank() - 1)),
                .vector_bytes = 16 << between(random, 0, 2),
                .unroll = std::vector<int>(nest.rank(), 1),
                .partial_sums = one_in(random, 4) ? 2 : 1,
                .interleave = static_cast<int>(between(random, 1, 4))};
  int sums = tiling.partial_sums * (is_complex(nest.body.dtype()) ? 2 : 1);
  const auto selects = [](const ExprNode& node) {
    return !is_inexact(node.dtype) || node.mode == Pointwise::kWhere;
  };
  // A selection may take five registers.
  const int most = std::ranges::any_of(nest.body.nodes, selects) ? 11 : 12;
  for (int axis = nest.rank() - 1; axis >= 0; --axis) {
    tiling.unroll[axis] =
        static_cast<int>(between(random, 1, nest.folds(axis) ? 4 : std::min(5, most / sums)));
    if (!nest.folds(axis)) sums *= tiling.unroll[axis];
  }
  if (one_in(random, 4))
    tiling.prefetch.assign(nest.inputs.size() + 1, 256 << between(random, 0, 8));
  return tiling;
}

inline int add_constant(Expr& body, DType dtype, const Item& value) {
  ExprNode node{.kind = ExprNode::Kind::kConstant, .dtype = dtype};
  std::memcpy(node.bits.data(), value.bytes, item_size(dtype));
  if (dtype == kBool) node.bits[0] = node.bits[0] != 0 ? 1 : 0;
  return body.add(node);
}

// Those that take the type as it is. On floats, only those that round as the reference does.
inline std::vector<Pointwise> exact_modes(DType dtype) {
  using enum Pointwise;
  if (is_inexact(dtype)) return {kAdd, kMul, kMax, kAbs, kFloor, kLt, kNe, kGe, kWhere, kMod};
  std::vector<Pointwise> modes;
  for (const Pointwise mode : pointwise_modes()) {
    try {
      if (resolve_types(mode, std::vector(arity_of(mode), dtype)).argument == dtype)
        modes.push_back(mode);
    } catch (const TypeError&) {
      continue;
    }
  }
  return modes;
}

// `argument(dtype)` adds or finds each argument.
template <class Argument>
int add_mode(Expr& body, Pointwise mode, DType dtype, const Argument& argument) {
  std::array args = {-1, -1, -1, -1};
  for (int i = 0; i < arity_of(mode); ++i)
    args[i] = argument(is_condition(mode, i) ? kBool : dtype);
  const DType result = resolve_types(mode, std::vector(arity_of(mode), dtype)).result;
  return body.apply(mode, result, args[0], args[1], args[2], args[3]);
}

}  // namespace einjit::jit::testing
