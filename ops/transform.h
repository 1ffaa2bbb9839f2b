#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph.h"
#include "ops/einsum/build.h"

namespace einjit {

// Copies `callee` into `graph` and returns its outputs. Those with no gradient stop it.
std::vector<ValueId> inline_graph(Graph& graph, const Graph& callee,
                                  std::span<const ValueId> arguments);

// The nodes on which an output depends.
std::vector<bool> live_nodes(const Graph& graph);

// Whether the two come from the same inputs by the same ops.
bool are_computed_alike(const Graph& graph, ValueId first, ValueId second);

// Removes common and dead nodes. Inputs always stay.
Graph simplify(const Graph& graph);

// Replaces the nodes that have a decomposition, if any has. `infos` is what `infer_graph` gives.
std::optional<Graph> decompose(const Graph& graph, std::span<const ValueInfo> infos);

// Replaces each Einsum node by primitive ops. `inputs` gives ranks and dtypes.
Graph expand_einsums(const Graph& graph, std::span<const ValueInfo> inputs);

// The inputs whose elements, not only their shapes, decide the shape of some value.
std::vector<int> shape_inputs(const Graph& graph);

// The graph with constants in place of some inputs, which it still takes.
Graph bind_inputs(const Graph& graph, std::span<const int> inputs, std::span<const Tensor> values);

// Gives `forward` a gradient of its own. `backward` takes forward's inputs, then a cotangent per
// output, and returns a gradient per input; `output_has_grad` is false where there is none.
Graph with_custom_grad(const Graph& forward, GraphPtr backward);

// Orders an einsum, given each label's extent.
using PathFinder = std::function<ContractionPath(const Equation&, const Dims&)>;

// Whether the graph has an einsum of three or more operands. Given sizes, the derivatives split it
// into pairs, in the order of `find_path` or else a greedy one, and share the pairs' results.
bool splits_einsums(const Graph& graph);

// Derivatives need the inputs' ranks and dtypes; the result serves all sizes, but those that
// `inputs` states. Complex gradients follow PyTorch's convention.
//
// The reverse graph takes the inputs, then a cotangent for each of `outputs`, and returns the
// gradient of each of `wanted`, in that input's shape and dtype.
Graph vjp_graph(const Graph& graph, std::span<const ValueInfo> inputs, std::span<const int> wanted,
                std::span<const int> outputs, const PathFinder& find_path = {});

// The forward graph takes the inputs, then a tangent for each of `moved`, and returns the tangent
// of every output.
Graph jvp_graph(const Graph& graph, std::span<const ValueInfo> inputs, std::span<const int> moved,
                const PathFinder& find_path = {});

// The `mapped` inputs and all outputs gain a first axis of `size`. `inputs` describes one item.
Graph batched_graph(const Graph& graph, std::span<const ValueInfo> inputs,
                    const std::vector<bool>& mapped, int64_t size);

// A versioned byte format. `deserialize` throws ValueError for anything malformed.
std::string serialize(const Graph& graph);
Graph deserialize(std::string_view bytes);

// Roughly what keeping the graph costs.
int64_t bytes_of(const Graph& graph);

}  // namespace einjit
