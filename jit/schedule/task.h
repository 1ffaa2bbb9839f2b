#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "jit/ir/program.h"
#include "jit/kernel/nest.h"
#include "jit/target/target.h"

namespace einjit::jit {

// An operand, and where it lies.
struct Source : Operand {
  int buffer = -1;  // -1 for the worker's scratch memory.
  Size offset;
  BufferTraits traits;
  bool is_alias = false;
  bool is_whole_index = false;  // One axis runs through all of a buffer of indices.
  int exact_strides = -1;       // Among the task's, if any of them is open.
};

struct StridedFormula {
  Expr expr;
  std::vector<Source> inputs;
  AxisSet axes = 0;
};

// For how many slices in a row all of these stay the same. Of any two periods, one divides the
// other.
inline Size period_of(std::span<const Source> inputs) {
  Size period = inputs.empty() ? Size(1) : inputs.front().traits.period;
  for (const Source& input : inputs) {
    if (input.traits.period.most() < period.most()) period = input.traits.period;
  }
  return period;
}

// How far each axis moves the positions of a Line.
struct StridedLine {
  Line::Routine routine = Line::Routine::kScan;
  bool reverse = false;
  Dims elements;
  Dims results;
  int64_t first_result = 0;
};

// A statement in strides, with the axes that are contiguous in every operand merged. Its
// numbers are estimates where the sizes are open, and an extent is then the largest.
struct Task {
  const Target* target = nullptr;
  Dims extents;
  std::vector<StridedFormula> factors;
  Fold fold = Fold::kSum;
  std::optional<StridedFormula> epilogue;  // Only with a folded axis or a line.
  Source output;
  std::vector<Source> tables;  // That the look-ups of its sources name.
  bool accumulates = false;    // As a Statement does.
  std::optional<StridedLine> line;
  std::optional<Dot> dot;  // The factors' values are words. See `in_words`.
  AxisSet folded = 0;
  // Empty unless an extent or a stride is open. A source's strides are followed by its look-ups'.
  Sizes exact_extents;
  std::vector<Sizes> exact_strides;
  bool is_one_of_many = false;  // It has one call's sizes, and its kernels should serve others.

  bool is_open() const { return !exact_extents.empty() || !exact_strides.empty(); }
  Size extent(int axis) const {
    return exact_extents.empty() ? Size(extents[axis]) : exact_extents[axis];
  }
  Size stride(const Source& source, int axis) const {
    return source.exact_strides < 0 || !is_open() ? Size(source.strides[axis])
                                                  : exact_strides[source.exact_strides][axis];
  }
  Size lookup_stride(const Source& source, size_t lookup) const {
    return source.exact_strides < 0 || !is_open()
               ? Size(source.lookups[lookup].stride)
               : exact_strides[source.exact_strides][rank() + lookup];
  }

  int rank() const { return static_cast<int>(extents.size()); }
  AxisSet all_axes() const { return only(rank()) - 1; }
  AxisSet kept() const { return all_axes() & ~folded; }
  DType dtype() const { return dot ? dot->sum() : factors.front().expr.dtype(); }
  const Costs& costs() const { return target->costs; }
  double size(AxisSet axes) const;
  bool is_generated() const;  // Whether its sums run in generated code.
  bool scatters() const { return accumulates || output.repeating_axes() != 0; }
  bool is_sum_of_products() const { return factors.size() == 2 && folded != 0; }
  // Whether it reuses an operand as a matrix product does, rather than passing once over each.
  bool is_matrix_product() const {
    return is_sum_of_products() && factors[0].axes != factors[1].axes;
  }
};

Task make_task(const Statement& statement, const std::vector<Buffer>& buffers,
               const Target& target);

AxisSet open_axes(const Sizes& sizes, int rank);
// Sets the operand's estimates and marks, from its strides followed by those of its look-ups.
void set_strides(Operand& operand, const Sizes& strides);

// Sets `looked_up` from the strides of the tables.
template <class Table>
void mark_looked_up(Operand& operand, const std::vector<Table>& tables) {
  operand.looked_up = 0;
  for (const Operand::Lookup& lookup : operand.lookups)
    operand.looked_up |= tables[lookup.table].axes();
}

// Merges the task's axes again, after a change to its extents or strides.
void simplify_axes(Task& task);

// An epilogue on the formula's value, as one formula.
StridedFormula followed_by(StridedFormula formula, const StridedFormula& epilogue);

// The product of the factors, as one formula.
StridedFormula product_of(const std::vector<StridedFormula>& factors);

}  // namespace einjit::jit
