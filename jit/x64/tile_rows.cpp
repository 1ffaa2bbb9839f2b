#include "jit/x64/tile_rows.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "jit/x64/assembler.h"

namespace einjit::jit::x64 {

TileRows::TileRows(const Nest& nest, const Tiling& tiling, const Dims& blocks, const Dims& origins)
    : nest_(nest), tiling_(tiling), origins_(origins), has_open_rows_(tiling.open_prefetch != 0) {
  AxisSet axes = 0;
  for (int number = 0; number <= std::ssize(nest.inputs); ++number) {
    const Operand& operand = nest.operand(number);
    has_lookups_ = has_lookups_ || !operand.lookups.empty();
    has_open_rows_ = has_open_rows_ || operand.open_strides != 0;
    axes |= operand.looked_up | operand.open_strides;
  }
  if (!has_lookups_ && !has_open_rows_) return;
  row_steps_.resize(nest.rank());
  for (int axis = nest.rank() - 1; axis >= 0; --axis) {
    if (!has(axes, axis)) continue;
    const int64_t most =
        has(nest.open_extents, axis) ? blocks[axis] : std::min(blocks[axis], nest.extents[axis]);
    row_steps_[axis] = std::exchange(rows_, rows_ * most);
    if (rows_ > kMostRows) throw Declined("its register tile has too many rows");
  }
}

template <class Visit>
void TileRows::for_each_step(int64_t row, const Visit& visit) const {
  row %= rows_;
  for (int axis = 0; row != 0; ++axis) {
    if (row_steps_[axis] == 0 || row < row_steps_[axis]) continue;
    visit(axis, row / row_steps_[axis]);
    row %= row_steps_[axis];
  }
}

std::vector<TileRows::Index> TileRows::indices_of(int operand, int64_t row) const {
  std::vector<Index> indices;
  for (const Operand::Lookup& lookup : nest_.operand(operand).lookups) {
    const int table = lookup.table;
    int64_t offset = origins_[table];
    for_each_step(row, [&](int axis, int64_t steps) { offset += steps * stride(table, axis); });
    indices.push_back(
        {{table, offset}, static_cast<int>(item_size(nest_.inputs[table].dtype)), lookup});
  }
  return indices;
}

std::vector<Multiple> TileRows::open_offset_of(int operand, int64_t row) const {
  const Operand& own = nest_.operand(operand);
  std::vector<Multiple> parts;
  for_each_step(row, [&](int axis, int64_t steps) {
    if (has(own.open_strides, axis)) parts.push_back({steps, argument_in(own.strides[axis])});
  });
  if (is_only_prefetched(row)) parts.push_back({1, argument_in(tiling_.prefetch[operand])});
  return parts;
}

int TileRows::scale_of(int64_t row) const {
  uint64_t bits = is_only_prefetched(row) ? 1 : 8;
  for_each_step(row, [&](int /*axis*/, int64_t steps) { bits |= steps; });
  return 1 << std::countr_zero(bits);
}

}  // namespace einjit::jit::x64
