#pragma once

#include <algorithm>
#include <bit>
#include <optional>
#include <span>
#include <vector>

#include "jit/ir/program.h"
#include "jit/kernel/nest.h"

namespace einjit::jit {

// Bit i stands for axis i. Extents are at least 2 and their product fits 64 bits, so they fit.
using AxisSet = uint64_t;
constexpr AxisSet only(int axis) { return AxisSet{1} << axis; }
constexpr bool has(AxisSet axes, int axis) { return (axes >> axis & 1U) != 0; }

// Where an operand is expected to be when a kernel reaches for it.
enum class Locality : uint8_t { kScratch, kNear, kFar };

// What the scheduler knows of a buffer beyond its layout.
struct BufferTraits {
  Locality locality = Locality::kFar;
  bool aligned = false;  // To a cache line.
  int64_t period = 1;    // For how many slices of a fused step in a row it is the same bytes.
  bool bypasses_cache = false;      // A result too large to be still in cache when it is read.
  bool is_window = false;           // On a buffer that outlives the slices.
  bool fetches_next_slice = false;  // Being in cache already, it can spare the time.
  int64_t next_slice = 0;           // The bytes from here to where the next slice will be.
};

struct Source : Operand {
  int buffer = -1;  // -1 for the worker's scratch memory.
  int64_t offset = 0;
  BufferTraits traits;

  AxisSet axes() const;
};

struct Term {
  Expr expr;
  std::vector<Source> inputs;
  AxisSet axes = 0;
};

// For how many slices in a row all of these stay the same. Of any two periods, one divides the
// other.
inline int64_t period_of(std::span<const Source> inputs) {
  int64_t period = inputs.empty() ? 1 : inputs.front().traits.period;
  for (const Source& input : inputs) period = std::min(period, input.traits.period);
  return period;
}

// A statement in strides, with the axes that are contiguous in every operand merged.
struct Task {
  Dims extents;
  std::vector<Term> factors;
  Fold fold = Fold::kSum;
  std::optional<Term> epilogue;  // Only when something is folded.
  Source output;
  AxisSet folded = 0;

  int rank() const { return static_cast<int>(extents.size()); }
  AxisSet all_axes() const { return only(rank()) - 1; }
  AxisSet kept() const { return all_axes() & ~folded; }
  DType dtype() const { return factors.front().expr.dtype(); }
  double size(AxisSet axes) const;
  bool is_generated() const;  // Whether its sums run in generated code.
  bool is_sum_of_products() const { return factors.size() == 2 && folded != 0; }
  // Whether it reuses an operand as a matrix product does, rather than passing once over each.
  bool is_matrix_product() const {
    return is_sum_of_products() && factors[0].axes != factors[1].axes;
  }
};

Task make_task(const Statement& statement, const std::vector<Buffer>& buffers,
               const std::vector<BufferTraits>& traits);

// Merges the task's axes again, after a change to its extents or strides.
void simplify_axes(Task& task);

// The product of the factors, as one term.
Term product_of(const std::vector<Term>& factors);

// Drops the axes of extent 1 and merges those that are contiguous in all of `strides`. Gives each
// old axis's new number, or -1.
std::vector<int> merge_axes(Dims& extents, const std::vector<Dims*>& strides);

template <class Visitor>
void for_each_axis(AxisSet axes, Visitor visit) {
  for (; axes != 0; axes &= axes - 1) visit(std::countr_zero(axes));
}

}  // namespace einjit::jit
