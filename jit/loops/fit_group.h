#pragma once

#include <optional>
#include <vector>

#include "jit/loops/group.h"

namespace einjit::jit {

// Where a statement's partial results are gathered.
struct Accumulator {
  DType dtype = DType::kFloat64;
  bool is_output = false;  // The statement's own output serves.
};

struct Fit {
  std::vector<Cut> cuts;                                 // Empty where the group fits as it is.
  std::vector<std::optional<Accumulator>> accumulators;  // Per statement.
  double seconds = 0;
};

// The fastest cuts found under which the group's own temporaries take at most `bytes`.
std::optional<Fit> fit_group(const Group& group, double bytes, const Costs& costs);

// Makes the statement fold into an accumulator, which is added to `buffers` if it is a new one. A
// statement that fills it goes to `before`, and one for what is left after all slices to `after`.
void accumulate(Statement& statement, Accumulator accumulator, std::vector<Buffer>& buffers,
                std::vector<Step>& before, std::vector<Step>& after);

}  // namespace einjit::jit
