#pragma once

#include <span>

#include "core/graph.h"
#include "jit/classes/size_rules.h"

namespace einjit::jit {

// A graph that computes the same for these inputs, and takes from its values' shapes the constants
// that equal open sizes. Traces of one function then come out equal for most lengths.
Graph with_relative_sizes(const Graph& graph, std::span<const ValueInfo> inputs,
                          const SizeRules& rules = {});

}  // namespace einjit::jit
