#pragma once

#include <vector>

#include "core/layout.h"

namespace einjit::jit {

// The sizes of a Launch that each call fills in. Its lists run beside the launch's own.
struct OpenLaunch {
  // A tile loop. Along an open axis, each call has even tiles of its own.
  struct Cut {
    Size extent;
    int64_t longest_tile = 1;  // That the scratch memory has room for.
    int64_t wanted_tiles = 1;  // So that the threads have equal shares.
    int64_t needed_tiles = 1;  // That the kernels of a sum count on.
    int64_t unit = 1;          // The register tile.
    int64_t fine_unit = 1;     // For where that would leave the tiles uneven.
  };
  struct Place {
    Size offset;
    Sizes strides;  // Along each axis of the task.
  };
  struct Kernels {
    Sizes sizes;
    Sizes streaming_sizes;
    Sizes output_strides;  // The open ones, which must be whole cache lines for streaming.
  };
  struct Stage {
    Size period;
    std::vector<Place> places;
    std::vector<Kernels> variants;
  };
  struct Fetch {
    Place place;
    DType dtype = DType::kFloat32;
    Size next_slice;
    int64_t most_pieces = 0;  // That its table has room for.
  };

  Sizes extents;
  std::vector<Cut> cuts;
  std::vector<Stage> stages;
  std::vector<Fetch> fetches;
};

}  // namespace einjit::jit
