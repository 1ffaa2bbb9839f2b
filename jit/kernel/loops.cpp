#include "jit/kernel/loops.h"

#include <algorithm>

namespace einjit::jit {
namespace {

bool continues(const NestLoop& outer, const NestLoop& inner) {
  return std::ranges::equal(outer.strides, inner.strides,
                            [&inner](int64_t a, int64_t b) { return a == b * inner.extent; });
}

// Merges the last loop with an earlier one, if it can.
bool merge_last(std::vector<NestLoop>& loops) {
  NestLoop& last = loops.back();
  for (auto other = loops.begin(); other != loops.end() - 1; ++other) {
    if (!continues(*other, last)) {
      if (!continues(last, *other)) continue;
      last.strides = other->strides;
    }
    last.extent *= other->extent;
    last.hinted = last.hinted || other->hinted;
    loops.erase(other);
    return true;
  }
  return false;
}

std::vector<NestLoop> loops_over(const Nest& nest, std::span<const Operand* const> operands,
                                 int hinted_axis) {
  std::vector<NestLoop> loops;
  loops.reserve(nest.rank());
  for (int axis = 0; axis < nest.rank(); ++axis) {
    if (nest.extents[axis] == 1) continue;
    NestLoop& loop = loops.emplace_back(
        NestLoop{nest.extents[axis], Dims(operands.size()), axis == hinted_axis});
    for (size_t i = 0; i < operands.size(); ++i) loop.strides[i] = operands[i]->strides[axis];
    while (merge_last(loops)) {
    }
  }
  return loops;
}

}  // namespace

std::vector<NestLoop> merged_loops(const Nest& nest, int hinted_axis) {
  std::vector<const Operand*> operands;
  operands.reserve(nest.inputs.size() + 1);
  for (const Operand& input : nest.inputs) operands.push_back(&input);
  operands.push_back(&nest.output);
  return loops_over(nest, operands, hinted_axis);
}

std::optional<std::pair<int, int>> factors_of(const Nest& nest) {
  const ExprNode& root = nest.body.nodes.back();
  if (nest.fold != Fold::kSum || root.kind != ExprNode::Kind::kApply ||
      root.mode != Pointwise::kMul) {
    return std::nullopt;
  }
  const ExprNode& left = nest.body.nodes[root.args[0]];
  const ExprNode& right = nest.body.nodes[root.args[1]];
  if (left.kind != ExprNode::Kind::kLoad || right.kind != ExprNode::Kind::kLoad)
    return std::nullopt;
  return std::pair(left.args[0], right.args[0]);
}

std::vector<NestLoop> product_loops(const Nest& nest, int hinted_axis) {
  const auto [left, right] = factors_of(nest).value();
  const std::array operands = {&nest.inputs[left], &nest.inputs[right], &nest.output};
  return loops_over(nest, operands, hinted_axis);
}

}  // namespace einjit::jit
