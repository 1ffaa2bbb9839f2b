#pragma once

#include <optional>

#include "jit/schedule/search.h"

namespace einjit::jit {

// The narrow types of a product that the target leaves to oneDNN.
std::optional<Dot> tile_types(const Task& task);

// Such a product as calls of oneDNN's matmul for AMX, each on whole sums. A factor that is no
// matrix in place, such as the windows of a convolution, is packed in its narrow type.
std::optional<Schedule> schedule_onednn_tiles(const Task& task, const Resources& resources);

}  // namespace einjit::jit
