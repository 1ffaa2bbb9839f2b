#include <algorithm>
#include <utility>

#include "jit/ir/formulas.h"
#include "jit/ir/indexing.h"
#include "jit/loops/fit_group.h"

namespace einjit::jit {
namespace {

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
  Sizes shape;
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

  before.emplace_back(without_fold(statement, identity_of(statement.fold, dtype)));
  statement.epilogue = folding_into(statement.output, statement.fold, dtype);
}

}  // namespace einjit::jit
