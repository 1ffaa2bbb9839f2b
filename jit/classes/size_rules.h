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
  // Long work on three or more open axes loses much to a plan for the wrong sizes.
  bool narrows_long_work = true;

  bool opens(int64_t size) const;
  // The class that an open size starts in.
  SizeRange range_of(int64_t size) const;
  bool needs_narrow_classes(const Program& program) const;
  static SizeRange narrow_range_of(int64_t size);
};

}  // namespace einjit::jit
