#pragma once

#include "core/graph.h"
#include "jit/ir/request.h"
#include "python/bindings/calls.h"

namespace einjit::python {

// The graph of a `_core.Graph`.
const GraphPtr& graph_of(PyObject* object);

// Compiles for `operands`, which fill in the request's inputs and threads.
jit::PlanPtr plan_graph(const GraphPtr& graph, std::span<const BorrowedArray> operands,
                        jit::PlanRequest request);

}  // namespace einjit::python
