#pragma once

#include <vector>

#include "jit/kernel/nest.h"
#include "jit/x64/arguments.h"
#include "jit/x64/vector_code.h"

namespace einjit::jit::x64 {

// Within a register tile, an operand with look-ups or open strides lies in a few rows whose
// addresses are known only at run time. A row's number is kept in the bits of an offset above those
// of any address, so to all but the assembler the operand is a strided one with very long strides.
// An open distance of prefetches leads to further rows.
class TileRows {
 public:
  struct Index {
    Location location;
    int bytes = 0;
    Operand::Lookup lookup;
  };

  // `blocks` bound a register tile's extents. `origins` follows the offsets of the tile being
  // emitted from the operands' pointers.
  TileRows(const Nest& nest, const Tiling& tiling, const Dims& blocks, const Dims& origins);

  // The operands are the inputs and then the output.
  bool has_lookups() const { return has_lookups_; }
  bool has_lookups(int operand) const {
    return has_lookups_ && !nest_.operand(operand).lookups.empty();
  }
  bool has_open_rows(int operand) const {
    return has_open_rows_ && (nest_.operand(operand).open_strides != 0 || fetches_open(operand));
  }

  // These have the step in the row's number.
  int64_t stride(int operand, int axis) const {
    const Operand& own = nest_.operand(operand);
    if (has(own.open_strides, axis)) return row_steps_[axis] * kRowBytes;
    return own.strides[axis] + (has(own.looked_up, axis) ? row_steps_[axis] * kRowBytes : 0);
  }
  int64_t prefetch_distance(int operand) const {
    return fetches_open(operand) ? rows_ * kRowBytes : tiling_.prefetch[operand];
  }

  static int64_t row_of(int64_t offset) { return (offset + (kRowBytes / 2)) / kRowBytes; }
  static int64_t within_row(int64_t offset) { return offset - (row_of(offset) * kRowBytes); }
  bool is_only_prefetched(int64_t row) const { return row >= rows_; }

  // What leads from the operand's pointer to one of its rows: indices, and multiples of open sizes.
  std::vector<Index> indices_of(int operand, int64_t row) const;
  std::vector<Multiple> open_offset_of(int operand, int64_t row) const;
  // The largest of 1, 2, 4 and 8 such that the open offset is that many times row / scale's.
  int scale_of(int64_t row) const;

 private:
  static constexpr int64_t kRowBytes = int64_t{1} << 48;
  static constexpr int64_t kMostRows = 8192;

  bool fetches_open(int operand) const {
    return operand < 64 && has(tiling_.open_prefetch, operand);
  }
  // Calls `visit(axis, steps)` for each axis along which the row lies past the tile's first.
  template <class Visit>
  void for_each_step(int64_t row, const Visit& visit) const;

  const Nest& nest_;
  const Tiling& tiling_;
  const Dims& origins_;
  bool has_lookups_ = false;
  bool has_open_rows_ = false;
  int64_t rows_ = 1;
  Dims row_steps_;  // Per axis. The rows are numbered in mixed radix, the last axis fastest.
};

}  // namespace einjit::jit::x64
