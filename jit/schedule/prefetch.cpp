#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "jit/schedule/tiling.h"

namespace einjit::jit {
namespace {

// Whether the rows along the axis follow each other without gaps. Any distance then leads to
// memory that is needed, and a constant one costs no register.
bool is_one_run(const StageNest& stage, size_t index, int axis) {
  if (stage.extents.empty()) return false;
  Size bytes = item_size(stage.operand(index).dtype);
  for (int inner = stage.nest.rank() - 1; inner > axis; --inner) {
    if (stage.stride(index, inner) == bytes) bytes *= stage.extents[inner];
  }
  return stage.stride(index, axis) == bytes;
}

// Walks out through the loops that move the operand, to the first that is long enough to stay
// ahead in.
Size distance_for(const StageNest& stage, const TiledNest& tiled, size_t index, Size next_tile) {
  const Nest& nest = stage.nest;
  const Operand& operand = stage.operand(index);
  auto bytes = static_cast<double>(item_size(operand.dtype));
  for (int axis = 0; axis < nest.rank(); ++axis) {
    if (operand.strides[axis] != 0)
      bytes *= static_cast<double>(std::min(tiled.block(axis), nest.extents[axis]));
  }
  for (int axis = nest.rank() - 1; axis >= 0; --axis) {
    if (operand.strides[axis] == 0) continue;
    const double trips = std::max(
        1.0, static_cast<double>(nest.extents[axis]) / static_cast<double>(tiled.block(axis)));
    const double ahead = std::ceil(stage.target->costs.prefetch_bytes / bytes);
    if (trips >= 6 * ahead) {
      const Size distance =
          static_cast<int64_t>(ahead) * tiled.block(axis) * stage.stride(index, axis);
      return is_one_run(stage, index, axis) ? Size(distance.estimate()) : distance;
    }
    bytes *= trips;
  }
  return next_tile;
}

// One run of results that come slowly. The hardware keeps ahead of it, and a hint only takes
// room from the fetches of the inputs.
bool is_written_slowly(const Nest& nest) {
  constexpr double kManyOperations = 20;
  return nest.rank() == 1 && nest.output.strides[0] == item_size(nest.output.dtype) &&
         operations_of(nest.body) >= kManyOperations;
}

}  // namespace

void TiledNest::set_distance(size_t operand, size_t operands, Size distance) {
  constexpr size_t kMostOpen = 64;
  if (distance.is_open() &&
      (operand >= kMostOpen || (distance.least() <= 0 && distance.most() >= 0)))
    return;
  distances.resize(operands);
  distances[operand] = distance;
  tiling.prefetch = distances.estimates();
  tiling.open_prefetch = open_axes(distances, static_cast<int>(std::min(operands, kMostOpen)));
}

void plan_prefetch(const StageNest& stage, const Sizes& next_tile, TiledNest& tiled) {
  const Nest& nest = stage.nest;
  for (size_t i = 0; i < stage.traits.size(); ++i) {
    const BufferTraits& traits = stage.traits[i];
    const Operand& operand = stage.operand(i);
    const Size next_slice = traits.fetches_next_slice ? traits.next_slice : Size(0);
    const Size distance = traits.locality == Locality::kFar
                              ? distance_for(stage, tiled, i, next_tile[i])
                              : next_slice;
    if (distance == Size(0) || operand.is_index || operand.looked_up != 0) continue;
    if (i == nest.inputs.size() && is_written_slowly(nest)) continue;
    tiled.set_distance(i, stage.traits.size(), distance);
  }
}

}  // namespace einjit::jit
