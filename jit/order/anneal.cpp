#include <algorithm>
#include <bit>
#include <utility>

#include "core/interrupt.h"
#include "jit/order/search.h"

namespace einjit::jit::path {
namespace {

constexpr int kWordBits = 64;

// Moves between trees by rotations: (a b) c becomes (a c) b, which changes two steps and the labels
// of one node.
class Annealer {
 public:
  Annealer(const Network& network, Tree& tree)
      : network_(network),
        tree_(tree),
        words_(ceil_div(network.label_count(), kWordBits)),
        bits_(tree.nodes.size() * words_) {
    for (int node = 0; node <= tree.root(); ++node) {
      for (const int label : tree.labels(node)) {
        bits(node)[label / kWordBits] |= uint64_t{1} << (label % kWordBits);
      }
    }
  }

  double sweep_work() const { return tree_.leaf_count() * (40 + 4 * static_cast<double>(words_)); }

  // A rotation is judged by the ratio of its steps' new and old times, so that cheap parts of the
  // tree cool at the same pace as costly ones.
  void sweep(double temperature, Random& random) {
    for (int top = tree_.leaf_count(); top <= tree_.root(); ++top) {
      Tree::Node& node = tree_.nodes[top];
      const unsigned choice = random.below(4);
      if ((choice & 1U) != 0) std::swap(node.left, node.right);
      if (tree_.nodes[node.left].is_leaf()) std::swap(node.left, node.right);
      Tree::Node& inner = tree_.nodes[node.left];
      if (inner.is_leaf()) continue;
      if ((choice & 2U) != 0) std::swap(inner.left, inner.right);
      const double draw = random.next();
      const double tolerance = 1 + temperature * draw / (1 - draw);
      rotate_if_below(top, (node.seconds + inner.seconds) * tolerance);
    }
  }

  void write_labels() {
    tree_.label_pool.resize(network_.leaves.label_pool.size());
    for (int node = tree_.leaf_count(); node <= tree_.root(); ++node) {
      const size_t first = tree_.label_pool.size();
      for (int word = 0; word < words_; ++word) {
        for (uint64_t rest = bits(node)[word]; rest != 0; rest &= rest - 1) {
          tree_.label_pool.push_back(word * kWordBits + std::countr_zero(rest));
        }
      }
      tree_.adopt_labels(node, first, network_.extents);
    }
  }

 private:
  uint64_t* bits(int node) { return bits_.data() + node * words_; }

  void rotate_if_below(int top, double threshold) {
    Tree::Node& outer = tree_.nodes[top];
    Tree::Node& inner = tree_.nodes[outer.left];
    const uint64_t* a = bits(inner.left);
    const uint64_t* b = bits(inner.right);
    const uint64_t* c = bits(outer.right);
    const uint64_t* result = bits(top);
    double shared = 1;
    double summed = 1;
    for (int word = 0; word < words_; ++word) {
      const uint64_t needed = b[word] | result[word];
      for (uint64_t rest = a[word] & c[word]; rest != 0; rest &= rest - 1) {
        const int bit = std::countr_zero(rest);
        const double extent = network_.extents[word * kWordBits + bit];
        shared *= extent;
        summed *= ((needed >> bit) & 1U) != 0 ? 1 : extent;
      }
    }
    const double a_size = tree_.nodes[inner.left].elements;
    const double b_size = tree_.nodes[inner.right].elements;
    const double c_size = tree_.nodes[outer.right].elements;
    const double elements = a_size * c_size / (shared * summed);
    const double outer_summed = outer.summed * inner.summed / summed;
    const double inner_seconds = network_.model.seconds(a_size + c_size, elements, summed, false);
    const double outer_seconds = network_.model.seconds(elements + b_size, outer.elements,
                                                        outer_summed, top == tree_.root());
    if (!(inner_seconds + outer_seconds < threshold)) return;

    uint64_t* joined = bits(outer.left);
    for (int word = 0; word < words_; ++word) {
      joined[word] = (a[word] | c[word]) & (b[word] | result[word]);
    }
    std::swap(inner.right, outer.right);
    inner.elements = elements;
    inner.summed = summed;
    inner.seconds = inner_seconds;
    outer.summed = outer_summed;
    outer.seconds = outer_seconds;
  }

  const Network& network_;
  Tree& tree_;
  int64_t words_;
  std::vector<uint64_t> bits_;
};

}  // namespace

void anneal(const Network& network, Tree& tree, double limit, Random& random, double& work) {
  constexpr double kHottest = 0.4;
  Annealer annealer(network, tree);
  const double start = work;
  for (; work < limit; work += annealer.sweep_work()) {
    check_interrupt();
    const double left = (limit - work) / (limit - start);
    annealer.sweep(kHottest * left * left, random);
  }
  annealer.write_labels();
}

}  // namespace einjit::jit::path
