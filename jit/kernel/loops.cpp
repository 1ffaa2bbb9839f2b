#include "jit/kernel/loops.h"

#include <algorithm>

namespace einjit::jit {
namespace {

std::vector<NestLoop> loops_over(const Nest& nest, std::span<const Operand* const> operands,
                                 int hinted_axis) {
  Dims extents = nest.extents;
  std::vector<Dims> strides(operands.size());
  std::vector<Dims*> pointers(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) pointers[i] = &(strides[i] = operands[i]->strides);
  const std::vector<int> merged = merge_axes(extents, pointers);
  std::vector<NestLoop> loops(extents.size());
  for (int axis = 0; axis < std::ssize(loops); ++axis) {
    loops[axis] = {extents[axis], {}, hinted_axis >= 0 && merged[hinted_axis] == axis};
    for (const Dims& operand : strides) loops[axis].strides.push_back(operand[axis]);
  }
  return loops;
}

}  // namespace

template <class List>
std::vector<int> merge_axes(List& extents, const std::vector<List*>& strides) {
  const int rank = static_cast<int>(extents.size());
  std::vector<int> owner(rank);
  for (int axis = 0; axis < rank; ++axis) owner[axis] = Size(extents[axis]) != Size(1) ? axis : -1;
  for (int inner = rank - 1; inner >= 0; --inner) {
    for (int outer = rank - 1; outer >= 0 && owner[inner] == inner; --outer) {
      const auto follows = [&](const List* stride) {
        return (*stride)[outer] == (*stride)[inner] * extents[inner];
      };
      if (outer == inner || owner[outer] != outer || !std::ranges::all_of(strides, follows))
        continue;
      extents[inner] *= extents[outer];
      std::ranges::replace(owner, outer, inner);
      outer = rank;
    }
  }
  std::vector<int> merged(rank, -1);
  int kept = 0;
  for (int axis = 0; axis < rank; ++axis) {
    if (owner[axis] != axis) continue;
    extents[kept] = extents[axis];
    for (List* stride : strides) (*stride)[kept] = (*stride)[axis];
    merged[axis] = kept++;
  }
  extents.resize(kept);
  for (List* stride : strides) stride->erase(stride->begin() + kept, stride->begin() + rank);
  for (int axis = 0; axis < rank; ++axis) {
    if (owner[axis] >= 0) merged[axis] = merged[owner[axis]];
  }
  return merged;
}
template std::vector<int> merge_axes(Dims&, const std::vector<Dims*>&);
template std::vector<int> merge_axes(Sizes&, const std::vector<Sizes*>&);

AxisSet sequential_axes(const Nest& nest, int vector_axis) {
  const AxisSet axes = nest.output.repeating_axes();
  return vector_axis < 0 && nest.may_accumulate ? axes & ~std::bit_floor(axes) : axes;
}

std::vector<NestLoop> merged_loops(const Nest& nest, int hinted_axis) {
  std::vector<const Operand*> operands;
  operands.reserve(nest.inputs.size() + 1);
  for (const Operand& input : nest.inputs) operands.push_back(&input);
  operands.push_back(&nest.output);
  std::vector<NestLoop> loops = loops_over(nest, operands, hinted_axis);
  for (const Operand::Lookup& lookup : nest.output.lookups) {
    for (NestLoop& loop : loops) loop.scatters |= loop.strides[lookup.table] != 0;
  }
  return loops;
}

Nest in_elements(Nest nest) {
  const Dot dot = std::exchange(nest.dot, std::nullopt).value();
  const bool of_bytes = is_integer(dot.left);
  nest.extents.push_back(dot.terms());
  nest.output.strides.push_back(0);
  for (Operand& input : nest.inputs) {
    input.dtype = of_bytes ? DType::kUInt8 : dot.left;
    input.strides.push_back(item_size(input.dtype));
  }
  if (!of_bytes) return nest;
  Expr& body = nest.body;
  const ExprNode product = body.nodes.back();
  body.nodes.pop_back();
  const int left = body.cast(body.cast(product.args[0], dot.left), dot.sum());
  body.apply(Pointwise::kMul, dot.sum(), left,
             body.cast(body.cast(product.args[1], dot.right), dot.sum()));
  return nest;
}

std::optional<std::pair<int, int>> factors_of(const Nest& nest) {
  const ExprNode& root = nest.body.nodes.back();
  if (nest.dot || nest.fold != Fold::kSum || root.kind != ExprNode::Kind::kApply ||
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
