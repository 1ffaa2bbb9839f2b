#include "jit/plan/streams.h"

#include <algorithm>
#include <cstdlib>

#include "jit/kernel/open_sizes.h"

namespace einjit::jit {
namespace {

// The rows of a register tile, of an operand that the kernel fetches once.
struct Rows {
  int axis = -1;
  int64_t bytes = 0;  // Each lies in one run.
};

Rows rows_of(const Nest& nest, const TiledNest& tiled, const Operand& matrix) {
  const auto is_in_tile = [&](int axis) { return tiled.block(axis) >= nest.extents[axis]; };
  Rows rows = {nest.rank() - 1, item_size(matrix.dtype)};
  const int along = tiled.tiling.vector_axis;
  if (!nest.folds(along)) {
    if (matrix.strides[along] != rows.bytes || !is_in_tile(along)) return {};
    rows.bytes *= nest.extents[along];
  }
  for (; rows.axis >= 0 && nest.folds(rows.axis); --rows.axis) {
    if (has(tiled.tiling.variants, rows.axis)) continue;
    if (matrix.strides[rows.axis] != rows.bytes) return {};
    rows.bytes *= nest.extents[rows.axis];
  }
  while (rows.axis >= 0 && (rows.axis == along || matrix.strides[rows.axis] == 0)) --rows.axis;
  for (int axis = 0; axis < rows.axis; ++axis) {
    if (matrix.strides[axis] == 0 && !is_in_tile(axis)) return {};
  }
  return rows;
}

// Afterwards `axis` counts the tiles, and the next one the rows of a tile.
void deal_out(Nest& nest, Tiling& tiling, int axis) {
  const int rows = tiling.unroll[axis];
  const int64_t tiles = nest.extents[axis] / rows;
  const auto split = [&](Operand& operand) {
    operand.strides.insert(operand.strides.begin() + axis + 1, tiles * operand.strides[axis]);
  };
  for (Operand& input : nest.inputs) split(input);
  split(nest.output);
  nest.extents[axis] = rows;
  nest.extents.insert(nest.extents.begin() + axis, tiles);
  tiling.unroll.insert(tiling.unroll.begin() + axis, 1);
  if (tiling.vector_axis > axis) ++tiling.vector_axis;
  tiling.variants += tiling.variants & ~(only(axis) - 1);
}

}  // namespace

void spread_rows(StageNest& stage, TiledNest& tiled) {
  Nest& nest = stage.nest;
  Tiling& tiling = tiled.tiling;
  const auto is_strided = [](const Operand& input) {
    return input.is_plain() || input.starts_at_zero;
  };
  if (tiling.vector_axis < 0 || !nest.folds(nest.rank() - 1) || tiling.prefetch.empty() ||
      !nest.output.is_plain() || !std::ranges::all_of(nest.inputs, is_strided))
    return;
  const Costs& costs = stage.target->costs;
  for (size_t input = 0; input < nest.inputs.size(); ++input) {
    if (stage.traits[input].locality != Locality::kFar) continue;
    const auto [axis, bytes] = rows_of(nest, tiled, nest.inputs[input]);
    if (axis < 0 || tiling.unroll[axis] < 2) continue;
    const auto [tiles, rest] = std::div(nest.extents[axis], int64_t{tiling.unroll[axis]});
    const bool deals = nest.inputs[input].strides[axis] == bytes && tiles > 1 && rest == 0 &&
                       !has_open_sizes(nest);
    if (static_cast<double>(deals ? tiles * bytes : bytes) < 2 * costs.prefetch_bytes) continue;
    if (deals) deal_out(nest, tiling, axis);
    // A hint far ahead only gets in the hardware's way.
    tiled.set_distance(input, tiling.prefetch.size(),
                       static_cast<int64_t>(costs.prefetch_bytes / costs.streams_followed));
    return;
  }
}

}  // namespace einjit::jit
