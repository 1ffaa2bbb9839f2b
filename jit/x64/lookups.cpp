#include "jit/x64/lookups.h"

#include <algorithm>
#include <utility>

#include "jit/x64/assembler.h"

namespace einjit::jit::x64 {

Lookups::Lookups(const Nest& nest, const Dims& blocks, const Dims& origins)
    : nest_(nest), origins_(origins) {
  bool found = !nest.output.lookups.empty();
  AxisSet axes = nest.output.looked_up;
  for (const Operand& input : nest.inputs) {
    found = found || !input.lookups.empty();
    axes |= input.looked_up;
  }
  if (!found) return;
  row_steps_.resize(nest.rank() + 1);
  int64_t rows = 1;
  for (int axis = nest.rank() - 1; axis >= 0; --axis) {
    if (!has(axes, axis)) continue;
    row_steps_[axis] = std::exchange(rows, rows * std::min(blocks[axis], nest.extents[axis]));
    if (rows > kMostRows) throw Declined("its register tile looks up too many rows");
  }
}

std::vector<Lookups::Index> Lookups::indices_of(int operand, int64_t row) const {
  std::vector<Index> indices;
  for (const auto& [number, stride, is_open] : operand_of(operand).lookups) {
    const Operand& table = nest_.inputs[number];
    int64_t offset = origins_[number];
    int64_t rest = row;
    for (int axis = 0; axis < nest_.rank(); ++axis) {
      if (row_steps_[axis] == 0) continue;
      offset += rest / row_steps_[axis] * table.strides[axis];
      rest %= row_steps_[axis];
    }
    indices.push_back({{number, offset}, static_cast<int>(item_size(table.dtype)), stride});
  }
  return indices;
}

}  // namespace einjit::jit::x64
