#include "jit/portable/tile_templates.h"

namespace einjit::jit::portable {
namespace {

template <class Lanes>
constexpr auto kComplexTiles = tile_set<Lanes>(outer_tile<Lanes, TileForm::kBroadcast, 4, 2>(),
                                               outer_tile<Lanes, TileForm::kBroadcast, 2, 2>(),
                                               outer_tile<Lanes, TileForm::kBroadcast, 2, 1>());

}  // namespace

std::span<const TileRoutine> complex_tiles(DType dtype) {
  if (dtype == DType::kComplex64) return kComplexTiles<ComplexLanes<float>>;
  return kComplexTiles<ComplexLanes<double>>;
}

}  // namespace einjit::jit::portable
