#include "jit/order/tree.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

namespace einjit::jit::path {
namespace {

// Whether an operand's own labels are better summed in a step before the one that reads it.
bool sums_first(const Tree::Node& leaf, const Tree::Node& other, const Tree::Node& step) {
  constexpr double kMultiplyAddsPerLaunch = 512;
  if (!leaf.is_leaf() || leaf.summed < 1.5) return false;
  const double volume = step.elements * step.summed * (other.is_leaf() ? other.summed : 1);
  return volume * leaf.summed > volume + leaf.elements * leaf.summed + kMultiplyAddsPerLaunch;
}

struct Subtree {
  int first_leaf = 0;
  double held = 0;        // Elements of its result, unless that is an operand.
  double peak = 0;        // Elements alive at one time in the chosen order,
  double least_peak = 0;  // and in the best one.
  std::array<int, 2> order = {};
};

// The lighter side goes first where that costs little memory, so that a chain of heavy steps is
// not interrupted by the small products that it reads.
Subtree join(const Tree::Node& node, const std::vector<Subtree>& subtrees) {
  constexpr double kSlack = 1.25;
  const auto weight = [&](int id) {
    return std::pair(subtrees[id].peak - subtrees[id].held, subtrees[id].first_leaf);
  };
  const auto [light_id, heavy_id] = std::ranges::minmax(node.left, node.right, {}, weight);
  const Subtree& light = subtrees[light_id];
  const Subtree& heavy = subtrees[heavy_id];
  const double at_step = light.held + heavy.held + node.elements;
  const double least = std::max({heavy.least_peak, heavy.held + light.least_peak, at_step});
  const double light_first = std::max({light.peak, light.held + heavy.peak, at_step});
  const double heavy_first = std::max({heavy.peak, heavy.held + light.peak, at_step});
  const int first_leaf = std::min(light.first_leaf, heavy.first_leaf);
  if (light_first <= kSlack * least && light.held < heavy.held) {
    return {first_leaf, node.elements, light_first, least, {light_id, heavy_id}};
  }
  return {first_leaf, node.elements, heavy_first, least, {heavy_id, light_id}};
}

}  // namespace

double Tree::seconds() const {
  double total = 0;
  for (const Node& node : nodes) total += node.seconds;
  return total;
}

void Tree::adopt_labels(int node, size_t first, const std::vector<double>& extents) {
  nodes[node].first_label = first;
  nodes[node].label_count = static_cast<int>(label_pool.size() - first);
  double elements = 1;
  for (const int label : labels(node)) elements *= extents[label];
  nodes[node].elements = std::min(elements, kSaturated);
}

std::vector<int> Tree::top_down() const {
  std::vector<int> order;
  order.reserve(nodes.size());
  order.push_back(root());
  for (size_t next = 0; next < order.size(); ++next) {
    const Node& node = nodes[order[next]];
    if (!node.is_leaf()) order.insert(order.end(), {node.left, node.right});
  }
  return order;
}

Network::Network(const PathProblem& problem)
    : model(problem.dtype, *problem.costs),
      extents(problem.extents.begin(), problem.extents.end()),
      users(problem.extents.size()) {
  const int count = static_cast<int>(problem.operands.size());
  std::vector<int> seen_in(extents.size(), -1);
  const auto is_new = [&](int label, int visit) {
    return extents[label] > 1 && std::exchange(seen_in[label], visit) != visit;
  };
  for (int operand = 0; operand <= count; ++operand) {
    for (const int label : operand < count ? problem.operands[operand] : problem.output) {
      if (is_new(label, operand)) ++users[label];
    }
  }
  leaves.nodes.resize(count);
  leaves.label_pool.reserve(4 * problem.operands.size());
  for (int operand = 0; operand < count; ++operand) {
    const size_t first = leaves.label_pool.size();
    for (const int label : problem.operands[operand]) {
      if (!is_new(label, count + 1 + operand)) continue;
      if (users[label] > 1) {
        leaves.label_pool.push_back(label);
      } else {
        leaves.nodes[operand].summed *= extents[label];
      }
    }
    leaves.adopt_labels(operand, first, extents);
  }
}

ContractionPath to_path(const Tree& tree) {
  std::vector<Subtree> subtrees(tree.nodes.size());
  std::vector<int> order = tree.top_down();
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    const Tree::Node& node = tree.nodes[*id];
    subtrees[*id] = node.is_leaf() ? Subtree{.first_leaf = *id} : join(node, subtrees);
  }

  // Reversed, a pre-order that visits the later child first is the post-order wanted.
  order.clear();
  for (std::vector<int> pending = {tree.root()}; !pending.empty();) {
    const int id = pending.back();
    pending.pop_back();
    if (tree.nodes[id].is_leaf()) continue;
    order.push_back(id);
    pending.insert(pending.end(), subtrees[id].order.begin(), subtrees[id].order.end());
  }

  ContractionPath path;
  path.reserve(order.size());
  std::vector<int> value_of(tree.nodes.size());
  const auto add_step = [&](std::vector<int> step) {
    path.push_back(std::move(step));
    return tree.leaf_count() + static_cast<int>(path.size()) - 1;
  };
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    const Tree::Node& node = tree.nodes[*id];
    const auto value = [&](int child, int other) {
      if (sums_first(tree.nodes[child], tree.nodes[other], node)) return add_step({child});
      return tree.nodes[child].is_leaf() ? child : value_of[child];
    };
    const auto [first, second] = std::ranges::minmax(
        node.left, node.right, {}, [&](int child) { return subtrees[child].first_leaf; });
    value_of[*id] = add_step({value(first, second), value(second, first)});
  }
  return path;
}

}  // namespace einjit::jit::path
