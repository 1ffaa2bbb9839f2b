#include "jit/portable/tile_templates.h"

namespace einjit::jit::portable {
namespace {

template <class Lanes>
constexpr auto kExactTiles = tile_set<Lanes>();

}  // namespace

std::span<const TileRoutine> exact_tiles(DType dtype) {
  if (dtype == DType::kBool) return kExactTiles<BoolLanes>;
  switch (item_size(dtype)) {
    case 1:
      return kExactTiles<RealLanes<uint8_t>>;
    case 2:
      return kExactTiles<RealLanes<uint16_t>>;
    case 4:
      return kExactTiles<RealLanes<uint32_t>>;
    default:
      return kExactTiles<RealLanes<uint64_t>>;
  }
}

}  // namespace einjit::jit::portable
