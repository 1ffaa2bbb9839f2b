#pragma once

#include <vector>

#include "jit/schedule/search.h"

namespace einjit::jit {

// Which factor's own axes may be the kernel's inner loops, the likeliest first. -1 stands for
// plain memory order.
std::vector<int> streaming_options(const Task& task);

// Sets the order of the kernel's loops and of the tile loops.
void set_orders(const Task& task, int streamed, Schedule& schedule);

}  // namespace einjit::jit
