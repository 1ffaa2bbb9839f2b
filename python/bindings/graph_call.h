#pragma once

#include "core/graph.h"
#include "jit/engine.h"
#include "python/bindings/calls.h"

namespace einjit::python {

// The graph of a `_core.Graph`.
const GraphPtr& graph_of(PyObject* object);

using Planner = jit::PlanPtr (*)(const GraphPtr&, const jit::PlanRequest&);

// Compiles for `operands`, which fill in the request's inputs and threads.
jit::PlanPtr plan_graph(const GraphPtr& graph, std::span<const BorrowedArray> operands,
                        jit::PlanRequest request, Planner planner = jit::plan_for);

// The same, with the graph's `shape_inputs` at hand.
jit::PlanPtr plan_graph(const GraphPtr& graph, std::span<const BorrowedArray> operands,
                        std::span<const int> deciding, jit::PlanRequest request, Planner planner);

// Adds the elements of the operands at `places`.
void add_values(CallKey& key, std::span<const BorrowedArray> operands, std::span<const int> places);

using NewOutput = Ref (*)(const Layout& layout, char*& data);
Ref new_output_array(const Layout& layout, char*& data);

// Runs the plan, and gives a tuple of its outputs. The first go to the `written` inputs, and stand
// there as None.
Ref run_into_new(const Launcher& launcher, char* const* inputs, std::span<const int> written,
                 NewOutput new_output);

}  // namespace einjit::python
