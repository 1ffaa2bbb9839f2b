#pragma once

#include <array>
#include <vector>

#include "jit/schedule/stage.h"

namespace einjit::jit {

// A kernel's cycles when its operands are in the first-level cache.
struct KernelCost {
  double folding = 0;  // In the folded loops.
  double storing = 0;  // The rest, which is paid again for each tile of the folded axes.

  double total() const { return folding + storing; }
};

// A register tile: a few axes and how far each is unrolled, the vector axis in vectors.
struct Unrolling {
  static constexpr int kMaxAxes = 10;

  int size = 0;
  std::array<int, kMaxAxes> axes{};
  std::array<int, kMaxAxes> counts{};
  int partial_sums = 1;

  void add(int axis, int count) {
    if (count <= 1) return;
    axes[size] = axis;
    counts[size++] = count;
  }
  int count_of(int axis) const {
    for (int i = 0; i < size; ++i) {
      if (axes[i] == axis) return counts[i];
    }
    return 1;
  }
  int product(AxisSet among) const {
    int points = 1;
    for (int i = 0; i < size; ++i) points *= has(among, axes[i]) ? counts[i] : 1;
    return points;
  }
};

// Counts the instructions that a nest takes with one vector axis and any register tile.
class KernelModel {
 public:
  KernelModel(const StageNest& stage, int vector_axis);

  const Costs& costs() const { return costs_; }
  const Nest& nest() const { return nest_; }
  const VectorUnit& unit() const { return unit_; }
  int vector_axis() const { return vector_axis_; }
  int vector_bytes() const { return vector_bytes_; }
  AxisSet folded() const { return folded_; }
  AxisSet variants() const { return variants_; }
  bool has_dot_instruction() const { return has_dot_instruction_; }
  bool accumulates() const { return folded_ != 0 || nest_.may_accumulate; }
  int sums_per_point() const { return sums_per_point_; }
  double operations_per_point() const { return operations_; }
  // A long chain of operations runs at full speed only beside others, and each takes registers.
  int interleave() const;
  // The axis's extent, in vectors if it is the vector axis.
  int64_t steps(int axis) const {
    return axis == vector_axis_ ? ceil_div(nest_.extents[axis], lanes_) : nest_.extents[axis];
  }
  int lanes() const { return lanes_; }
  // The operands that an axis does not move, as a bit each: unrolling it reuses them.
  uint64_t reuses(int axis) const;
  // The axes to unroll so that operands strided along the vector axis move in whole chunks.
  AxisSet transposing_axes() const;

  bool fits_registers(const Unrolling& unrolling) const;
  KernelCost cost(const Unrolling& unrolling) const;

 private:
  static constexpr double kLongChain = 8;

  // A kept axis and a folded one that move an operand alike, but for the stride.
  struct Window {
    int position = 0;
    int tap = 0;
    int64_t stride = 1;
  };
  struct Stream {
    AxisSet axes = 0;
    AxisSet coarse_axes = 0;  // Each step along these reaches other cache lines.
    bool far = false;
    bool folds_across_lines = false;  // Each term of a sum is on another cache line.
    bool is_narrow_panel = false;     // It is widened, and its rows follow each other in the sum.
    bool is_scratch = false;
    bool strided = false;
    std::vector<Window> windows;
    int unit_axis = -1;  // Along which it is contiguous.
    int item_bytes = 4;
    double accesses = 1;  // Per vector.
    double conversions = 0;
    AxisSet looked_up = 0;
    double lookup_operations = 0;  // To find one row.
  };
  struct Work {
    AxisSet axes = 0;
    double operations = 0;
  };
  struct Counts;

  Stream stream_of(const Operand& operand, BufferTraits traits, bool is_output) const;
  std::vector<Window> windows_of(const Operand& operand) const;
  double distinct_share(const Stream& stream, const Unrolling& unrolling) const;
  void count_work();
  bool splits_words() const { return nest_.dot && !has_dot_instruction_; }
  void add_accesses(Counts& counts, const Stream& stream, double vectors,
                    const Unrolling& unrolling, bool is_store) const;
  double cycles(const Counts& counts) const;

  const Costs& costs_;
  const Nest& nest_;
  VectorUnit unit_;
  int vector_axis_;
  int vector_bytes_ = 16;
  int lanes_ = 1;
  int sums_per_point_ = 1;
  bool product_ = false;
  bool may_select_ = false;
  bool unpacks_ = false;  // It makes floats of integers, with masks and shifts that want registers.
  bool has_dot_instruction_ = false;
  AxisSet folded_ = 0;
  AxisSet variants_ = 0;
  double operations_ = 0;
  std::vector<Stream> inputs_;
  Stream output_;
  std::vector<Work> work_;
  std::vector<Work> choices_;  // Among variants. They are free if the tile has all of those.
};

// The short axes that number the fields of packed integers: they move only a table or an index
// that tells how to take each from the same element.
AxisSet variant_axes(const Nest& nest);

// The vector instructions that an expression takes per vector.
double operations_of(const Expr& expr);

}  // namespace einjit::jit
