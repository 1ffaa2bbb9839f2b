#include <algorithm>
#include <bit>
#include <limits>

#include "core/interrupt.h"
#include "jit/order/search.h"

namespace einjit::jit::path {
namespace {

using Set = uint32_t;  // Of a piece's leaves.

// Finds the best tree over the leaves of a connected piece of a tree, outer products included, by
// dynamic programming over the sets of leaves.
class PieceSolver {
 public:
  PieceSolver(const Network& network, Tree& tree, double& work)
      : network_(network), tree_(tree), work_(work), holders_(network.extents.size()) {}

  // Solves the piece made of the costliest steps under `top`, and returns the seconds gained.
  double improve(int top, int leaves) {
    const double before = choose_piece(top, leaves);
    if (leaves_.size() < 3) return 0;
    double gain = 0;
    if (measure_sets(top)) {
      solve(top == tree_.root());
      gain = before - sets_.back().seconds;
      if (gain <= 1e-9 * before) gain = 0;
      if (gain > 0) rebuild(top);
    }
    for (const int label : labels_) holders_[label] = 0;
    return gain;
  }

  // The nodes of the last piece's steps.
  const std::vector<int>& steps() const { return steps_; }

 private:
  struct Entry {
    double seconds = 0;
    double elements = 1;
    double summed = 1;    // The product of the extents that only this set has, and nothing needs.
    double confined = 1;  // The same with those that are needed above the piece.
    Set half = 0;         // One side of the best split.
  };

  Set all() const { return (Set{1} << leaves_.size()) - 1; }
  Set needed_above() const { return all() + 1; }

  double choose_piece(int top, int leaves) {
    leaves_.assign(1, top);
    steps_.clear();
    double seconds = 0;
    while (static_cast<int>(leaves_.size()) < leaves) {
      int& id = *std::ranges::max_element(leaves_, {},
                                          [&](int leaf) { return tree_.nodes[leaf].seconds; });
      const Tree::Node& node = tree_.nodes[id];
      if (node.is_leaf()) break;
      seconds += node.seconds;
      steps_.push_back(id);
      id = node.left;
      leaves_.push_back(node.right);
    }
    return seconds;
  }

  // False when the sizes overflow.
  bool measure_sets(int top) {
    labels_.clear();
    for (size_t leaf = 0; leaf < leaves_.size(); ++leaf) {
      for (const int label : tree_.labels(leaves_[leaf])) {
        if (holders_[label] == 0) labels_.push_back(label);
        holders_[label] |= Set{1} << leaf;
      }
    }
    for (const int label : tree_.labels(top)) holders_[label] |= needed_above();
    work_ += 100 + 10 * static_cast<double>(labels_.size());

    sets_.assign(all() + 1, {});
    for (const int label : labels_) {
      Entry& entry = sets_[holders_[label] & all()];
      entry.confined *= network_.extents[label];
      if (holders_[label] <= all()) entry.summed *= network_.extents[label];
    }
    for (Set bit = 1; bit <= all(); bit *= 2) {
      for (Set set = bit; set <= all(); set = (set + 1) | bit) {
        sets_[set].confined *= sets_[set ^ bit].confined;
        sets_[set].summed *= sets_[set ^ bit].summed;
      }
    }
    const double volume = sets_.back().confined;
    for (Set set = 1; set <= all(); ++set) {
      sets_[set].elements = volume / (sets_[all() ^ set].confined * sets_[set].summed);
    }
    return volume < kSaturated;
  }

  double summed_by_step(Set set, Set half) const {
    return sets_[set].summed / (sets_[half].summed * sets_[set ^ half].summed);
  }

  double step_seconds(Set set, Set half, bool is_last) const {
    return network_.model.seconds(sets_[half].elements + sets_[set ^ half].elements,
                                  sets_[set].elements, summed_by_step(set, half), is_last);
  }

  void solve(bool is_whole_tree) {
    for (Set set = 1; set <= all(); ++set) {
      const Set rest = set & (set - 1);
      if (rest == 0) continue;
      if (set % 256 == 255) check_interrupt();
      const bool is_last = is_whole_tree && set == all();
      const double least_step = network_.model.seconds(0, sets_[set].elements, 1, false);
      double best = std::numeric_limits<double>::infinity();
      for (Set half = rest; half != 0; half = (half - 1) & rest) {
        const double below = sets_[half].seconds + sets_[set ^ half].seconds;
        if (below + least_step >= best) continue;
        const double seconds = below + step_seconds(set, half, is_last);
        if (seconds >= best) continue;
        best = seconds;
        sets_[set].half = half;
      }
      sets_[set].seconds = best;
    }
    work_ += exact_work(static_cast<int>(leaves_.size()));
  }

  // The new steps take over the old ones' nodes.
  void rebuild(int top) {
    step_sets_.assign(1, all());
    const auto node_of = [&](Set set) {
      if (std::has_single_bit(set)) return leaves_[std::countr_zero(set)];
      step_sets_.push_back(set);
      return steps_[step_sets_.size() - 1];
    };
    for (size_t step = 0; step < steps_.size(); ++step) {
      const Set set = step_sets_[step];
      const Set half = sets_[set].half;
      Tree::Node& node = tree_.nodes[steps_[step]];
      node.left = node_of(set ^ half);
      node.right = node_of(half);
      node.summed = summed_by_step(set, half);
      node.seconds = step_seconds(set, half, steps_[step] == tree_.root());
      if (steps_[step] == top) continue;
      const size_t first = tree_.label_pool.size();
      for (const int label : labels_) {
        if ((holders_[label] & set) != 0 && (holders_[label] & ~set) != 0) {
          tree_.label_pool.push_back(label);
        }
      }
      tree_.adopt_labels(steps_[step], first, network_.extents);
      work_ += 20 + 4 * static_cast<double>(labels_.size());
    }
  }

  const Network& network_;
  Tree& tree_;
  double& work_;
  std::vector<Set> holders_;  // Per label; all 0 between pieces.
  std::vector<int> labels_;
  std::vector<int> leaves_;
  std::vector<int> steps_;
  std::vector<Set> step_sets_;
  std::vector<Entry> sets_;
};

}  // namespace

double exact_work(int leaves) {
  double splits = 1;
  double sets = 30;
  for (int i = 0; i < leaves; ++i) {
    splits *= 3;
    sets *= 2;
  }
  return splits + sets;
}

void solve_exactly(const Network& network, Tree& tree, double& work) {
  PieceSolver(network, tree, work).improve(tree.root(), network.operand_count());
}

void resolve_subtrees(const Network& network, Tree& tree, int leaves, double limit, double& work) {
  PieceSolver solver(network, tree, work);
  // Each step's cost when its piece was last solved in vain.
  std::vector<double> settled(tree.nodes.size());
  std::vector<std::pair<double, int>> tops;
  for (bool gained = true; gained && work < limit;) {
    const double negligible = 0.05 * tree.seconds() / static_cast<double>(tree.nodes.size());
    tops.clear();
    for (int id = tree.leaf_count(); id <= tree.root(); ++id) {
      const Tree::Node& node = tree.nodes[id];
      const double nearby =
          node.seconds + tree.nodes[node.left].seconds + tree.nodes[node.right].seconds;
      if (nearby > negligible && nearby != settled[id]) tops.emplace_back(-nearby, id);
    }
    std::ranges::sort(tops);
    work += 4 * static_cast<double>(tree.nodes.size()) + 30 * static_cast<double>(tops.size());
    gained = false;
    for (const auto& [minus_nearby, top] : tops) {
      if (work >= limit) return;
      check_interrupt();
      if (solver.improve(top, leaves) > 0) {
        gained = true;
      } else {
        settled[top] = -minus_nearby;
      }
    }
  }
}

}  // namespace einjit::jit::path
