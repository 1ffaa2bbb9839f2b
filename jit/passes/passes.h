#pragma once

#include "core/graph.h"
#include "jit/ir/program.h"
#include "jit/plan/choices.h"
#include "jit/plan/request.h"

// The passes from a graph to a program, in the order that `compile` runs them.
namespace einjit::jit {

// Folds the shape arithmetic for the request's sizes and raises the ops into index notation.
// At level 0 each op is a statement; at level 1 layout ops are views; from level 2 pointwise work
// is fused, and a chain of products and sums is one statement of many factors.
// Buffers 0 to n-1 are the inputs, and the outputs follow, in order.
Program raise_graph(const Graph& graph, const PlanRequest& request);

// Splits each statement of many factors into statements of at most two, in the order that is
// fastest for the sizes or that the request gives.
void order_contractions(Program& program, const PlanRequest& request, Choices& choices);

// Moves a pointwise statement into the one that reads it, where that saves a pass over memory.
void inline_producers(Program& program);

// Splits in two each fold that takes in a temporary of more than `bytes` per result, so that the
// first half keeps an axis along which it can be sliced together with that temporary's writer.
void split_long_folds(Program& program, int64_t bytes);

// Adds slicings until the temporaries alive at one time take at most `bytes`. Throws MemoryError
// when no slicing can.
void slice_to_fit(Program& program, int64_t bytes);

}  // namespace einjit::jit
