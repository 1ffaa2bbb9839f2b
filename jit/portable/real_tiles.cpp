#include "jit/portable/tile_templates.h"

namespace einjit::jit::portable {
namespace {

template <class Lanes>
constexpr auto kRealTiles = tile_set<Lanes>(
    outer_tile<Lanes, TileForm::kBroadcast, 6, kWide>(),
    outer_tile<Lanes, TileForm::kBroadcast, 6, 2>(),
    outer_tile<Lanes, TileForm::kBroadcast, 6, 1>(),
    outer_tile<Lanes, TileForm::kBroadcast, 4, 2>(),
    outer_tile<Lanes, TileForm::kBroadcast, 2, 4>(),
    outer_tile<Lanes, TileForm::kBroadcast, 2, 1>(), outer_tile<Lanes, TileForm::kBatch, 4, 2>(),
    outer_tile<Lanes, TileForm::kBatch, 4, 1>(), dot_tile<Lanes, 4, kWide>());

}  // namespace

std::span<const TileRoutine> real_tiles(DType dtype) {
  if (dtype == DType::kFloat32) return kRealTiles<RealLanes<float>>;
  return kRealTiles<RealLanes<double>>;
}

}  // namespace einjit::jit::portable
