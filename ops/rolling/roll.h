#pragma once

#include <optional>
#include <span>

#include "core/graph.h"

namespace einjit {

// The graph with a Repeat for each stretch of nodes that a loop has left, if that saves at least
// `least_nodes`. Nothing if there is none. It must not be simplified, which blurs the turns.
std::optional<Graph> roll_loops(const Graph& graph, std::span<const ValueInfo> inputs,
                                int least_nodes);

}  // namespace einjit
