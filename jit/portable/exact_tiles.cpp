#include "jit/portable/tile_templates.h"

namespace einjit::jit::portable {
namespace {

template <class Lanes>
constexpr auto kTiles = tile_set<Lanes>();

}  // namespace

std::span<const TileRoutine> exact_tiles(DType dtype) {
  if (dtype == DType::kBool) return kTiles<BoolLanes>;
  switch (item_size(dtype)) {
    case 1:
      return kTiles<RealLanes<uint8_t>>;
    case 2:
      return kTiles<RealLanes<uint16_t>>;
    case 4:
      return kTiles<RealLanes<uint32_t>>;
    default:
      return kTiles<RealLanes<uint64_t>>;
  }
}

}  // namespace einjit::jit::portable
