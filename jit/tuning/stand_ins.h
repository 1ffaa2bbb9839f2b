#pragma once

#include <deque>
#include <span>
#include <vector>

#include "core/layout.h"
#include "jit/runtime/buffer_pool.h"

namespace einjit::jit {

// Arrays with the layouts of a call's own, strides and misalignment included.
class StandIns {
 public:
  // With `on_lines`, they start on cache lines as our own results do. Throws MemoryError or
  // Interrupted.
  explicit StandIns(std::span<const Layout> layouts, bool on_lines = false);

  // The memory that they would take.
  static double bytes_for(std::span<const Layout> layouts);

  char* const* pointers() const { return pointers_.data(); }

 private:
  std::deque<Block> blocks_;
  std::vector<char*> pointers_;
};

}  // namespace einjit::jit
