#pragma once

#include <span>
#include <utility>
#include <vector>

#include "core/graph.h"
#include "ops/einsum/equation.h"

namespace einjit {

enum class Strategy : uint8_t { kMatmul, kMultiply };

// A contraction order. Operands are numbered from 0, and each step's result takes the next number.
// A step joins one or more earlier ones, each used once.
using ContractionPath = std::vector<std::vector<int>>;

// Adds the primitive ops of an einsum, in `path`'s order or else left to right.
ValueId expand_einsum(Graph& graph, const Equation& equation, std::span<const ValueId> operands,
                      Strategy strategy, const ContractionPath* path = nullptr);

// The graph of an einsum, whose inputs are cast to `dtype`. It is made of primitive ops, unless
// the equation is so large that it stays one Einsum node.
Graph build_einsum_graph(const Equation& equation, DType dtype, Strategy strategy);

// The same as one Einsum node, for sizes at which the written order's intermediates overflow.
Graph build_einsum_node(const Equation& equation, DType dtype);

}  // namespace einjit
