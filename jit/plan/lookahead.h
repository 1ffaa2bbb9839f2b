#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "jit/kernel/nest.h"

// While a kernel works on one cache tile, it fetches the next from memory: in memory order, and at
// an even pace. It reads the addresses from a table that is filled before each call.
namespace einjit::jit {

// The memory that an operand covers in one tile, as runs of adjacent bytes.
class FetchList {
 public:
  FetchList(const Operand& operand, const Dims& extents);

  int64_t run_lines() const;
  int64_t lines() const;

  // Lists the runs in pieces of `lines` cache lines each.
  void cut(int lines);
  void keep_at_most(int64_t count) { pieces_.resize(std::min(count, pieces())); }
  int64_t pieces() const { return static_cast<int64_t>(pieces_.size()); }
  // Writes the pieces' addresses for a tile that starts at `origin`, and returns the table's end.
  uintptr_t* write(uintptr_t origin, uintptr_t* table) const;

 private:
  int64_t lowest_ = 0;
  int64_t run_bytes_ = 0;
  Dims counts_;
  Dims strides_;
  Dims pieces_;
};

}  // namespace einjit::jit
