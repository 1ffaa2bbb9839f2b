#include <algorithm>
#include <functional>
#include <queue>
#include <tuple>
#include <utility>

#include "core/interrupt.h"
#include "jit/order/search.h"

namespace einjit::jit::path {
namespace {

// Looking at only so many of a label's holders keeps a label that all operands share linear.
constexpr int kHoldersConsidered = 12;

struct Pairing {
  double score = 0;
  int node = 0;
  int partner = -1;

  bool operator>(const Pairing& other) const {
    return std::tie(score, node) > std::tie(other.score, other.node);
  }
};
using Queue = std::priority_queue<Pairing, std::vector<Pairing>, std::greater<>>;

class Greedy {
 public:
  Greedy(const Network& network, GreedyRule rule, Random& random, double& work)
      : network_(network), rule_(rule), random_(random), work_(work), tree_(network.leaves) {
    const size_t node_count = 2 * tree_.nodes.size() - 1;
    tree_.nodes.reserve(node_count);
    tree_.label_pool.reserve(4 * tree_.label_pool.size());
    states_.resize(node_count);
    labels_.resize(network.extents.size());
    int first_holder = 0;
    for (int label = 0; label < network.label_count(); ++label) {
      labels_[label] = {.first_holder = first_holder, .users = network.users[label]};
      first_holder += network.users[label];
    }
    holders_.resize(first_holder);
    slots_.resize(tree_.label_pool.size());
  }

  Tree run() && {
    for (int operand = 0; operand < network_.operand_count(); ++operand) enter(operand);
    join_neighbours();
    join_the_rest();
    return std::move(tree_);
  }

 private:
  struct LabelState {
    int first_holder = 0;
    int holder_count = 0;
    int users = 0;
    int mark = 0;
  };
  struct Holder {
    int node = 0;
    size_t place = 0;  // Of the label, in the pool.
  };
  struct NodeState {
    bool joined = false;
    int mark = 0;
  };

  void mark_labels(int node) {
    ++mark_;
    for (const int label : tree_.labels(node)) labels_[label].mark = mark_;
  }

  // Proposes a partner for a new node, and lists it under its labels.
  void enter(int node) {
    propose(node);
    slots_.resize(tree_.label_pool.size());
    size_t place = tree_.nodes[node].first_label;
    for (const int label : tree_.labels(node)) {
      slots_[place] = labels_[label].first_holder + labels_[label].holder_count++;
      holders_[slots_[place]] = {node, place};
      ++place;
    }
  }

  void retire(int node) {
    states_[node].joined = true;
    size_t place = tree_.nodes[node].first_label;
    for (const int label : tree_.labels(node)) {
      const Holder last = holders_[labels_[label].first_holder + --labels_[label].holder_count];
      slots_[last.place] = slots_[place++];
      holders_[slots_[last.place]] = last;
    }
  }

  // The labels of `node` are marked.
  double score(int node, int partner) {
    double gained = 1;
    double lost = 1;
    for (const int label : tree_.labels(partner)) {
      const bool shared = labels_[label].mark == mark_;
      gained *= shared ? 1 : network_.extents[label];
      lost *= shared && labels_[label].users == 2 ? network_.extents[label] : 1;
    }
    work_ += 8 + 2 * tree_.nodes[partner].label_count;
    double result = tree_.nodes[node].elements / std::min(lost, kSaturated) * gained;
    if (rule_.noise > 0) result *= 1 + rule_.noise * random_.next();
    if (result >= kSaturated) return kSaturated;
    const double operands = tree_.nodes[node].elements + tree_.nodes[partner].elements;
    if (rule_.score == GreedyRule::Score::kDifference) return result - operands;
    return rule_.score == GreedyRule::Score::kRatio ? result / operands : result;
  }

  void propose(int node) {
    mark_labels(node);
    states_[node].mark = mark_;
    Pairing best = {kSaturated, node};
    for (const int label : tree_.labels(node)) {
      const int end = labels_[label].first_holder + labels_[label].holder_count;
      const int begin = std::max(labels_[label].first_holder, end - kHoldersConsidered);
      for (int slot = begin; slot < end; ++slot) {
        const int partner = holders_[slot].node;
        if (std::exchange(states_[partner].mark, mark_) == mark_) continue;
        const double value = score(node, partner);
        if (value < best.score) best = {value, node, partner};
      }
    }
    work_ += 60 + 4 * tree_.nodes[node].label_count;
    if (best.partner >= 0) queue_.push(best);
  }

  int join(int left, int right) {
    Tree::Node node = {.left = left, .right = right};
    const size_t first = tree_.label_pool.size();
    mark_labels(left);
    for (const int label : tree_.labels(right)) {
      if (labels_[label].mark != mark_) continue;
      labels_[label].mark = 0;
      if (--labels_[label].users == 1) node.summed *= network_.extents[label];
    }
    ++mark_;
    for (const int child : {left, right}) {
      for (int i = 0; i < tree_.nodes[child].label_count; ++i) {
        const int label = tree_.labels(child)[i];
        if (labels_[label].users > 1 && std::exchange(labels_[label].mark, mark_) != mark_) {
          tree_.label_pool.push_back(label);
        }
      }
    }
    tree_.nodes.push_back(node);
    const int id = tree_.root();
    tree_.adopt_labels(id, first, network_.extents);
    tree_.nodes[id].seconds = network_.model.seconds(
        tree_.nodes[left].elements + tree_.nodes[right].elements, tree_.nodes[id].elements,
        node.summed, tree_.nodes.size() == states_.size());
    work_ += 40 + 10 * tree_.nodes[id].label_count;
    return id;
  }

  void join_neighbours() {
    while (!queue_.empty()) {
      check_interrupt();
      const Pairing next = queue_.top();
      queue_.pop();
      if (states_[next.node].joined) continue;
      if (states_[next.partner].joined) {
        propose(next.node);
        continue;
      }
      retire(next.node);
      retire(next.partner);
      enter(join(next.partner, next.node));
    }
  }

  // What is left shares no label, or is too large to tell apart. Smallest first, and among equals
  // oldest first, which keeps the tree shallow.
  void join_the_rest() {
    const auto push = [&](int node) { queue_.push({tree_.nodes[node].elements, node}); };
    const auto pop = [&] {
      const int node = queue_.top().node;
      queue_.pop();
      return node;
    };
    for (int node = 0; node <= tree_.root(); ++node) {
      if (!states_[node].joined) push(node);
    }
    while (queue_.size() > 1) {
      check_interrupt();
      const int smallest = pop();
      push(join(smallest, pop()));
    }
  }

  const Network& network_;
  GreedyRule rule_;
  Random& random_;
  double& work_;
  Tree tree_;
  std::vector<NodeState> states_;
  std::vector<LabelState> labels_;
  std::vector<Holder> holders_;  // Per label, the nodes that have it and are not yet joined.
  std::vector<int> slots_;       // Per place in the pool, where in `holders_` it is listed.
  Queue queue_;                  // Each node with its best partner.
  int mark_ = 0;
};

}  // namespace

Tree greedy_tree(const Network& network, GreedyRule rule, Random& random, double& work) {
  return Greedy(network, rule, random, work).run();
}

}  // namespace einjit::jit::path
