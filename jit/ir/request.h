#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/layout.h"
#include "ops/einsum/build.h"

namespace einjit::jit {

struct OutputRequest {
  // The caller's own array, of any dtype. It must overlap neither an input nor itself.
  std::optional<OpenLayout> fixed;
  // Otherwise a dense result with its axes in this order, outermost first; empty means C order.
  std::vector<int> order;
  bool may_reorder = false;  // Another order is allowed where it is much faster.
  // Or else the input whose memory takes the result, and whose pointer is passed for both. It must
  // overlap no other input, nor itself. An IndexError leaves it as it was.
  std::optional<int> updates;

  bool operator==(const OutputRequest&) const = default;
};

// All that shapes a plan, beside the graph. Its sizes are open only on the way to a class's plan.
struct PlanRequest {
  std::vector<OpenLayout> inputs;
  // By input: the elements of those integers of rank 0 or 1 that decide shapes.
  std::map<int, Sizes> elements;
  // Per input, if the caller knows it: a bit for each axis whose extent may change between calls.
  std::optional<std::vector<uint64_t>> varying_axes;
  std::vector<OutputRequest> outputs;  // Empty means C order for all.
  // The inputs probably start on cache lines, as PyTorch's tensors do. Only speed depends on it.
  bool inputs_on_lines = false;
  int gopt_level = 2;
  int threads = 1;
  bool highest_precision = false;
  // Convolutions may take Winograd's form, in which a NaN or an infinity reaches a few more
  // results.
  bool allows_winograd = false;
  std::optional<int64_t> memory_limit;
  std::optional<ContractionPath> path;  // For an einsum's graph: followed, never reordered.

  std::vector<Layout> input_layouts() const { return {inputs.begin(), inputs.end()}; }
  bool updates_inputs() const {
    return std::ranges::any_of(
        outputs, [](const OutputRequest& output) { return output.updates.has_value(); });
  }
  bool operator==(const PlanRequest&) const = default;
};

// Appends bytes that are equal just for equal requests, in any process.
void append_request(std::string& key, const PlanRequest& request);
// The same, but with ranks in place of extents, strides and elements.
void append_request_but_sizes(std::string& key, const PlanRequest& request);

}  // namespace einjit::jit
