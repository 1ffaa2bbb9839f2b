#include "jit/order/path.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "jit/order/search.h"

namespace einjit::jit {
namespace path {
namespace {

constexpr int kAlwaysExactOperands = 9;
// Sizes this large are about to saturate, and one order looks like another.
constexpr double kAbsurdSeconds = 1e260;

// The work that a contraction of this many seconds is worth, beyond the first search.
double budget_for(double seconds) {
  constexpr double kShare = 0.02;
  // Searching pays less and less, so past the knee the budget grows as the square root.
  constexpr double kKneeSeconds = 0.03;
  // No search brings a contraction this long within reach.
  constexpr double kHopelessSeconds = 1e5;
  if (seconds > kHopelessSeconds) return 0;
  return 1e9 * kShare * std::min(seconds, std::sqrt(seconds * kKneeSeconds));
}

class Search {
 public:
  Search(const Network& network, Random& random) : network_(network), random_(random) {}

  Tree run() && {
    const int count = network_.operand_count();
    best_ = greedy_tree(network_, {}, random_, work_);
    if (count == 2 || best_.seconds() > kAbsurdSeconds) return std::move(best_);
    if (count > kAlwaysExactOperands) search_briefly();
    if (count <= kAlwaysExactOperands ||
        (count <= kMaxExactLeaves && exact_work(count) <= budget_for(best_.seconds()))) {
      solve_exactly(network_, best_, work_);
    } else {
      search_within_budget();
    }
    return std::move(best_);
  }

 private:
  void keep_if_better(Tree tree) {
    if (tree.seconds() < best_.seconds()) best_ = std::move(tree);
  }

  // Every network gets this much, since a plan may run any number of times.
  void search_briefly() {
    constexpr double kWorkPerOperand = 1000;
    constexpr int kPieceLeaves = 5;
    for (const auto score : {GreedyRule::Score::kRatio, GreedyRule::Score::kSize}) {
      keep_if_better(greedy_tree(network_, {score}, random_, work_));
    }
    const double limit = work_ + kWorkPerOperand * network_.operand_count();
    resolve_subtrees(network_, best_, kPieceLeaves, limit, work_);
  }

  // Rounds of growing length, so that the budget shrinks as soon as the path improves.
  void search_within_budget() {
    constexpr double kFirstRoundPerOperand = 5000;
    constexpr double kGrowth = 1.5;
    const double start = work_;
    const double first_round = kFirstRoundPerOperand * network_.operand_count();
    for (double round = first_round;; round *= kGrowth) {
      const double left = start + budget_for(best_.seconds()) - work_;
      if (left < first_round / 4) return;
      keep_if_better(search_afresh(left < 2 * round ? left : round));
    }
  }

  Tree search_afresh(double budget) {
    constexpr double kGreedyShare = 0.15;
    constexpr double kResolvingShare = 0.2;
    constexpr int kPieceLeaves = 7;
    const double limit = work_ + budget;
    Tree tree = best_noisy_greedy(work_ + kGreedyShare * budget);
    if (network_.label_count() <= kMaxAnnealedLabels) {
      anneal(network_, tree, limit - kResolvingShare * budget, random_, work_);
    }
    resolve_subtrees(network_, tree, kPieceLeaves, limit, work_);
    return tree;
  }

  Tree best_noisy_greedy(double limit) {
    constexpr double kLoudestNoise = 10;
    constexpr int kScoreCount = 3;
    Tree best;
    while (best.nodes.empty() || work_ < limit) {
      const auto score = static_cast<GreedyRule::Score>(random_.below(kScoreCount));
      Tree tree = greedy_tree(network_, {score, kLoudestNoise * random_.next()}, random_, work_);
      if (best.nodes.empty() || tree.seconds() < best.seconds()) best = std::move(tree);
    }
    return best;
  }

  const Network& network_;
  Random& random_;
  Tree best_;
  double work_ = 0;
};

// Misjudging the sizes and the machine a little gives the paths that are best if the model is off.
Network perturbed(Network network, Random& random) {
  for (double& extent : network.extents) extent *= 1 + 0.3 * random.next();
  for (int operand = 0; operand < network.operand_count(); ++operand) {
    Tree::Node& leaf = network.leaves.nodes[operand];
    leaf.elements = 1;
    for (const int label : network.leaves.labels(operand)) leaf.elements *= network.extents[label];
  }
  network.model.element_seconds *= std::exp2(6 * random.next() - 3);
  network.model.fused_traffic = 2 * random.next();
  return network;
}

}  // namespace
}  // namespace path

ContractionPath find_path(const PathProblem& problem) {
  if (problem.operands.size() < 2) return {{0}};
  const path::Network network(problem);
  path::Random random;
  return path::to_path(path::Search(network, random).run());
}

std::vector<ContractionPath> find_paths(const PathProblem& problem, int count) {
  constexpr int kTriesPerPath = 4;
  constexpr double kPlausibleRatio = 3;
  std::vector<ContractionPath> paths = {find_path(problem)};
  if (problem.operands.size() < 3) return paths;
  const double plausible = kPlausibleRatio * cost_of(problem, paths[0]).seconds;
  const path::Network network(problem);
  path::Random random;
  for (int i = 0; i < kTriesPerPath * count && std::ssize(paths) < count; ++i) {
    const path::Network other = path::perturbed(network, random);
    ContractionPath found = path::to_path(path::Search(other, random).run());
    if (std::ranges::find(paths, found) == paths.end() &&
        cost_of(problem, found).seconds <= plausible) {
      paths.push_back(std::move(found));
    }
  }
  return paths;
}

}  // namespace einjit::jit
