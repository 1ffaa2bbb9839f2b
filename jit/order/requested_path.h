#pragma once

#include "jit/ir/program.h"
#include "jit/order/path.h"

namespace einjit::jit {

// Restates a path over the program's inputs as steps of one or two of the statement's factors,
// which are `problem`'s operands. A factor that stands for no input is joined last.
ContractionPath follow_requested_path(const Program& program, const Statement& statement,
                                      const PathProblem& problem, const ContractionPath& requested);

// The same for a path over the problem's own operands.
ContractionPath in_pairs(const PathProblem& problem, const ContractionPath& requested);

}  // namespace einjit::jit
