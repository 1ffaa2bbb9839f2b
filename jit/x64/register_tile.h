#pragma once

#include <utility>
#include <vector>

#include "jit/kernel/nest.h"
#include "jit/x64/element_access.h"
#include "jit/x64/tile_rows.h"
#include "jit/x64/vector_code.h"

namespace einjit::jit::x64 {

// The straight-line blocks for the part of a nest that one iteration of its loops covers.
// When the nest folds, the accumulators are the first registers.
class RegisterTile {
 public:
  // `extents` are the tile's, in elements; `origins` are its offsets from the operands' pointers.
  // The last vector is masked where it ends an open axis.
  RegisterTile(const Nest& nest, const Tiling& tiling, const TileRows& rows, VectorFormat format,
               const Dims& extents, const Dims& origins, bool is_masked);

  int accumulators() const { return kept_.size() * sums_per_point(); }

  VectorCode compute_and_store() const;

  VectorCode clear_accumulators() const;
  VectorCode fold_into_accumulators() const;
  VectorCode store_accumulators(bool add_to_output) const;
  // Stores an epilogue of each sum, as `compile_with_epilogue` describes it.
  VectorCode store_through(const Expr& epilogue) const;

 private:
  // The count of a masked vector, which is less than any other.
  static constexpr int kMasked = 0;

  // Vectors' worth of the tile: each has a count of elements, and an offset for each operand.
  struct Point {
    const int64_t* offsets = nullptr;
    int count = 1;
  };
  struct Points {
    int operands = 0;
    Dims offsets;
    std::vector<int> counts;

    int size() const { return static_cast<int>(counts.size()); }
    Point operator[](int index) const {
      return {&offsets[static_cast<size_t>(index) * operands], counts[index]};
    }
  };
  class Loader;

  int output() const { return static_cast<int>(nest_.inputs.size()); }
  DType dtype() const { return nest_.body.dtype(); }
  DType element_of(int operand) const;
  Strip strip_of(int operand, const Point& point) const;
  std::pair<Strip, Strip> halves_of(int operand, Strip strip) const;
  int64_t stride(int operand, int axis) const;
  bool folds_lanes() const { return tiling_.vector_axis >= 0 && nest_.folds(tiling_.vector_axis); }
  int sums_per_point() const { return tiling_.partial_sums * (product_ && complex_ ? 2 : 1); }
  Points points_of(bool folded, const Dims& extents, const Dims& origins) const;
  Points all_points() const;
  ElementAccess access_to(VectorCode& code, int operand, const Points& points) const;

  Value mask_of(VectorCode& code, const Point& point) const;
  void fold_point(VectorCode& code, Loader& loader, const Point& point, std::span<Value> sums,
                  int first) const;
  Value total_of(VectorCode& code, int point) const;
  Value fold_lanes(VectorCode& code, int first_point, int points) const;

  const Nest& nest_;
  const Tiling& tiling_;
  const TileRows& rows_;
  VectorFormat format_;
  bool complex_;
  bool product_;  // A sum of products, which takes fused multiply-adds.
  bool is_masked_;
  int lanes_;
  AxisSet whole_axes_;  // No loop runs along these.
  Points kept_;
  Points folded_;
};

// Elements per vector.
int lanes_of(const Nest& nest, const Tiling& tiling, VectorFormat format);

}  // namespace einjit::jit::x64
