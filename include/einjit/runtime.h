#pragma once

#include <cstdint>
#include <optional>

namespace einjit {

// How one call is compiled.
struct Options {
  int gopt_level = 2;
  bool highest_precision = false;            // Accumulate single and half precision in double.
  std::optional<int64_t> memory_limit = {};  // Bytes of intermediates and scratch memory.
};

int get_num_threads();
void set_num_threads(int count);

// Frees the cached graphs, plans, code and buffers that no call is using.
void cache_clear();

}  // namespace einjit
