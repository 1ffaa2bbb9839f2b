#pragma once

#include <vector>

#include "jit/ir/request.h"
#include "jit/lower/terms.h"
#include "jit/target/costs.h"

// The phases of `lower_graph`, in order.
namespace einjit::jit {

// `values` is what inference knows of the graph's nodes.
TermGraph lower_to_terms(const Graph& graph, const std::vector<ValueInfo>& values,
                         const PlanRequest& request);

// What it takes to compute an element of a term from values in memory.
struct TermCost {
  double per_element = 0;
  // It is pointwise work on a fold that serves nothing else, and so belongs in that fold's
  // epilogue.
  bool follows_fold = false;
  // It is a mask or the like, made of indices and constants by a few simple ops.
  bool generated = false;
};
std::vector<TermCost> estimate_costs(const TermGraph& graph, const Costs& costs);

// Decides which terms are stored, and writes a statement for each with all else folded into it.
Program fuse_terms(TermGraph graph, bool fuse, const Costs& costs);

// Splits the dimensions of temporaries along which a statement runs several loops.
void refine_temporaries(Program& program);

// Restates integer arithmetic on small constants in the float type of the formula around it.
void narrow_masks(Program& program);

}  // namespace einjit::jit
