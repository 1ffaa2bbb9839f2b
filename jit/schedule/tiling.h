#pragma once

#include "jit/schedule/kernel_model.h"

namespace einjit::jit {

struct TiledNest {
  Tiling tiling;
  KernelCost cost;
  int lanes = 1;
  Sizes distances;  // What `tiling.prefetch` estimates.

  void set_distance(size_t operand, size_t operands, Size distance);

  // The elements that one register tile covers along an axis.
  int64_t block(int axis) const {
    return int64_t{tiling.unroll[axis]} * (axis == tiling.vector_axis ? lanes : 1);
  }
};

// The cheapest register tile along the given vector axis, or along any.
TiledNest best_tiling(const StageNest& stage, int vector_axis);
TiledNest best_tiling(const StageNest& stage);

// Sets how far ahead each operand is fetched. `next_tile` is the distance, per operand, to the
// tile that usually runs next.
void plan_prefetch(const StageNest& stage, const Sizes& next_tile, TiledNest& tiled);

// What `Kernel::with_sizes` takes.
Sizes open_sizes_of(const StageNest& stage, const TiledNest& tiled);

}  // namespace einjit::jit
