#pragma once

#include "core/graph.h"
#include "jit/ir/program.h"
#include "jit/ir/request.h"
#include "jit/target/costs.h"

namespace einjit::jit {

// Folds the shape arithmetic for the request's sizes and writes the ops in index notation.
// At level 0 each op is a statement; at level 1 layout ops are views; from level 2 pointwise work
// is fused, and a chain of products and sums is one statement of many factors.
// Buffers 0 to n-1 are the inputs, and the outputs follow, in order.
Program lower_graph(const Graph& graph, const PlanRequest& request, const Costs& costs);

}  // namespace einjit::jit
