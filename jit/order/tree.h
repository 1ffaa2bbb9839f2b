#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "jit/order/cost_model.h"
#include "jit/order/path.h"

namespace einjit::jit::path {

// A binary contraction tree. Its first nodes are the operands, and its last is the root.
struct Tree {
  struct Node {
    int left = -1;
    int right = -1;
    int label_count = 0;
    size_t first_label = 0;
    double elements = 1;
    double summed = 1;  // The product of the extents that its step sums over.
    double seconds = 0;

    bool is_leaf() const { return left < 0; }
  };

  std::vector<Node> nodes;
  std::vector<int> label_pool;

  int root() const { return static_cast<int>(nodes.size()) - 1; }
  int leaf_count() const { return static_cast<int>(nodes.size() + 1) / 2; }
  std::span<const int> labels(int node) const {
    return std::span(label_pool).subspan(nodes[node].first_label, nodes[node].label_count);
  }
  double seconds() const;
  // Gives `node` the labels that were added to the pool from `first` on.
  void adopt_labels(int node, size_t first, const std::vector<double>& extents);
  // Each node before its children.
  std::vector<int> top_down() const;
};

// A problem as the searches see it: with no label that repeats in an operand, has extent 1, or is
// summed in one operand alone.
struct Network {
  explicit Network(const PathProblem& problem);

  int operand_count() const { return static_cast<int>(leaves.nodes.size()); }
  int label_count() const { return static_cast<int>(extents.size()); }

  CostModel model;
  std::vector<double> extents;
  std::vector<int> users;  // Per label, the operands that have it, plus one if the output has.
  Tree leaves;             // Only the operands; their `summed` is over the labels they alone have.
};

// The tree's steps in depth-first order, ordered so that little is alive at one time.
ContractionPath to_path(const Tree& tree);

}  // namespace einjit::jit::path
