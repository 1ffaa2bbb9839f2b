#include <algorithm>
#include <limits>
#include <utility>

#include "jit/ir/indexing.h"
#include "jit/loops/fit_group.h"

namespace einjit::jit {
namespace {

// The value that a fold leaves every other unchanged by.
ScalarBits identity_of(Fold fold, DType dtype) {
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

// The statement's epilogue and output, over only the axes that the output has.
Statement without_fold(const Statement& statement, Formula factor) {
  Statement result = {
      .factors = {std::move(factor)}, .epilogue = statement.epilogue, .output = statement.output};
  keep_axes(result, statement.extents, axes_of(statement.output));
  return result;
}

// In the memory order of the statement's output.
Access add_accumulator(const Statement& statement, DType dtype, std::vector<Buffer>& buffers) {
  const Buffer& output = buffers[statement.output.buffer];
  std::vector<int> axes = axes_of(statement.output);
  std::ranges::stable_sort(axes, std::greater{}, [&](int axis) {
    return std::abs(stride_along(statement.output, output, axis));
  });
  Access access = access_along(static_cast<int>(buffers.size()), axes);
  Dims shape;
  for (const int axis : axes) shape.push_back(statement.extents[axis]);
  buffers.push_back({.layout = dense_layout(dtype, shape),
                     .traits = {.locality = output.traits.locality, .aligned = true}});
  return access;
}

}  // namespace

void accumulate(Statement& statement, Accumulator accumulator, std::vector<Buffer>& buffers,
                std::vector<Step>& before, std::vector<Step>& after) {
  const DType dtype = accumulator.dtype;
  if (!accumulator.is_output) {
    const Access total = add_accumulator(statement, dtype, buffers);
    after.emplace_back(without_fold(statement, load_of(total, statement.dtype())));
    statement.output = total;
  }
  buffers[statement.output.buffer].traits.bypasses_cache = false;
  statement.epilogue.reset();

  Formula identity;
  identity.expr.add({.kind = ExprNode::Kind::kConstant,
                     .dtype = dtype,
                     .bits = identity_of(statement.fold, dtype)});
  before.emplace_back(without_fold(statement, std::move(identity)));

  Formula update = load_of(statement.output, dtype);
  update.expr.apply(pointwise_of(statement.fold), dtype, 0, update.expr.load(1, dtype));
  statement.epilogue = std::move(update);
}

}  // namespace einjit::jit
