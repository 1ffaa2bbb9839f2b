#pragma once

#include <vector>

#include "core/layout.h"
#include "jit/target/costs.h"
#include "ops/einsum/build.h"

// The search for the order in which to contract a product of many operands.
namespace einjit::jit {

struct PathProblem {
  // Labels index `extents`, and may repeat in an operand. Leave out a label along which an operand
  // is only broadcast.
  std::vector<std::vector<int>> operands;
  std::vector<int> output;
  Dims extents;
  DType dtype = DType::kFloat32;
  const Costs* costs = &kBaseCosts;
};

struct JoinCost {
  std::vector<int> labels;  // Of the step's result, ascending.
  double flops = 0;         // As NumPy's and opt_einsum's reports count them.
  double elements = 0;      // Of the step's result.
  double seconds = 0;
  double points = 0;  // Of all its labels.
  double largest_read = 0;
};

struct PathCost {
  std::vector<JoinCost> steps;
  double flops = 0;
  double seconds = 0;
  double largest_elements = 0;
};

// The order with the least estimated time that a budget in proportion to that time can find. The
// same problem always gives the same path. Its steps are in depth-first order, and each joins two
// values, or sums one operand over the labels that no other has. One operand gives {{0}}.
ContractionPath find_path(const PathProblem& problem);

// Up to `count` distinct good paths. The first is `find_path`'s.
std::vector<ContractionPath> find_paths(const PathProblem& problem, int count);

// Throws ValueError unless the path uses each operand and each result but the last exactly once.
PathCost cost_of(const PathProblem& problem, const ContractionPath& path);

}  // namespace einjit::jit
