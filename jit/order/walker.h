#pragma once

#include <span>
#include <vector>

#include "jit/order/cost_model.h"
#include "jit/order/path.h"

namespace einjit::jit {

// Follows a path step by step, and works out which labels each result keeps.
class PathWalker {
 public:
  explicit PathWalker(const PathProblem& problem);

  // Throws ValueError for an empty step, or a value that does not exist or was used before.
  JoinCost take(std::span<const int> step);
  // Throws ValueError unless the steps taken have left one result and nothing else.
  void finish() const;

  bool is_unused(int value) const {
    return value >= 0 && value < std::ssize(used_) && !used_[value];
  }
  // Of an unused value, ascending.
  const std::vector<int>& labels(int value) const { return labels_[value]; }

 private:
  double elements(const std::vector<int>& labels) const;

  const PathProblem& problem_;
  path::CostModel model_;
  std::vector<std::vector<int>> labels_;
  std::vector<bool> used_;
  std::vector<int> users_;  // Per label, the unused values that have it, and the output.
  size_t unused_count_;
};

}  // namespace einjit::jit
