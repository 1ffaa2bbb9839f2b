#pragma once

#include <span>
#include <vector>

#include "core/graph.h"

namespace einjit::rolling {

// How many turns back a loop's body may read.
inline constexpr int kMaxLag = 8;

// A graph's live nodes in order, without inputs and constants. Each has a place.
struct Timeline {
  Timeline(const Graph& graph, std::span<const ValueInfo> inputs);

  int size() const { return static_cast<int>(values.size()); }
  const Node& node_at(int place) const { return graph.nodes[values[place]]; }
  double bytes_at(int place) const;

  const Graph& graph;
  std::vector<ValueInfo> infos;
  std::vector<int> places;  // By value, or -1.
  // By place:
  std::vector<ValueId> values;
  std::vector<int> kinds;      // Equal for equal ops on operands of equal shapes and dtypes.
  std::vector<int> last_uses;  // An output's is `size()`.
};

// Places at which nodes of the same kinds come again and again.
struct Run {
  int start = 0;
  int period = 0;
  int turns = 0;

  int end() const { return place(turns, 0); }
  int place(int turn, int position) const { return start + (turn * period) + position; }
};

// Whether the op only rearranges its first input.
bool is_view(const Op& op);

}  // namespace einjit::rolling
