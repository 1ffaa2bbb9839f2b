#pragma once

#include <span>
#include <vector>

#include "jit/kernel/nest.h"

namespace einjit::jit::x64 {

// A register tile's extent along an open axis. It runs in a loop, any number of times. A masked one
// runs at most once, ends the axis, and has any number of lanes in its last vector.
struct Piece {
  int64_t extent = 1;
  bool is_masked = false;
};

// The tiles that can cover any extent of an open axis, in the order in which they run.
class Pieces {
 public:
  // The first is the largest. `lanes` is 1 but for the vector axis.
  Pieces(std::vector<Piece> list, int lanes);

  std::span<const Piece> list() const { return list_; }
  int lanes() const { return lanes_; }
  // Adds to `counts` how often each runs. Gives the elements in those that are not masked.
  int64_t count(int64_t extent, int64_t* counts) const;

 private:
  std::vector<Piece> list_;
  int lanes_;
  std::vector<uint8_t> best_;  // The piece to take when so many are left, below two of the first.
};

// Chooses the pieces of a nest's open axes. Each combination of them has its own code, so there
// are fewer when many axes are open or the body is long.
class PieceChoice {
 public:
  // `blocks` are the whole tile's extents.
  PieceChoice(const Nest& nest, const Expr* epilogue, int vector_axis, int lanes,
              bool has_narrow_masks, const Dims& blocks);

  Pieces pieces_of(int axis, int64_t block) const;
  // Whether registers are transposed between this axis and the vector axis.
  bool transposes(int axis) const { return transposed_rows(axis) > 1; }

 private:
  bool can_mask(bool has_narrow_masks) const;
  int transposed_rows(int axis) const;
  std::vector<Piece> list_of(int axis, int64_t block) const;
  Dims row_extents(int axis, int64_t block) const;
  void fit_budget(const Dims& blocks, int64_t operations);

  const Nest& nest_;
  int vector_axis_;
  int lanes_;
  bool is_maskable_;
  bool folds_ = false;
  AxisSet brief_ = 0;
};

}  // namespace einjit::jit::x64
