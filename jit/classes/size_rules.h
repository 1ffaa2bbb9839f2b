#pragma once

#include "core/size_class.h"
#include "jit/ir/program.h"

namespace einjit::jit {

// Which sizes are worth sharing a plan, and how widely.
struct SizeRules {
  // Shorter extents shape the kernels, and are few.
  int64_t least_open = 17;
  // Widths, heads and the like are round numbers, and there are only a few to each octave.
  bool keeps_round = true;
  int most_variables = 16;  // The largest extents are preferred.
  int64_t least_in_half_octaves = 512;
  // Long work can lose much to a plan for the wrong sizes, and hardly feels the planning.
  bool narrows_long_work = true;

  bool opens(int64_t size) const;
  // The class that an open size starts in.
  SizeRange range_of(int64_t size) const;
  // Into how many classes the program's work asks for each octave to be cut. Usually 1.
  int classes_per_octave(const Program& program) const;
  static SizeRange narrow_range_of(int64_t size, int classes_per_octave);
};

}  // namespace einjit::jit
