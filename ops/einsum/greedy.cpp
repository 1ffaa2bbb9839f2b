#include "ops/einsum/greedy.h"

#include <functional>
#include <queue>
#include <set>
#include <tuple>

#include "core/interrupt.h"
#include "ops/einsum/network.h"

namespace einjit {
namespace {

constexpr double kNominalExtent = 16;
// A label that every operand has would otherwise make the candidates quadratic.
constexpr int kMaxNeighboursPerLabel = 8;

template <class Item>
using MinHeap = std::priority_queue<Item, std::vector<Item>, std::greater<>>;

class GreedySearch {
 public:
  GreedySearch(const Equation& equation, const Dims& extents)
      : extents_(extents), network_(equation), holders_(extents.size()) {
    for (int term = 0; term < network_.size(); ++term) admit(term);
  }

  ContractionPath run() {
    while (!candidates_.empty()) {
      const auto [growth, a, b] = candidates_.top();
      candidates_.pop();
      if (live_[a] && live_[b]) join(a, b);
    }
    join_unconnected();
    return std::move(path_);
  }

 private:
  double size_of(const Labels& labels) const {
    double size = 1;
    for (const int label : labels) {
      const int64_t extent = extents_[label];
      size = std::min(size * (extent < 0 ? kNominalExtent : static_cast<double>(extent)), 1e280);
    }
    return size;
  }

  double size_of(int term) const { return size_of(network_.labels(term)); }

  void admit(int term) {
    check_interrupt();
    std::set<int> neighbours;
    for (const int label : network_.labels(term)) {
      std::set<int>& holders = holders_[label];
      std::copy_n(holders.rbegin(), std::min<size_t>(holders.size(), kMaxNeighboursPerLabel),
                  std::inserter(neighbours, neighbours.end()));
      holders.insert(term);
    }
    for (const int other : neighbours) {
      candidates_.emplace(
          size_of(network_.joined_labels(other, term)) - size_of(other) - size_of(term), other,
          term);
    }
    live_.push_back(true);
  }

  int join(int a, int b) {
    for (const int term : {a, b}) {
      live_[term] = false;
      for (const int label : network_.labels(term)) holders_[label].erase(term);
    }
    path_.push_back({a, b});
    const int joined = network_.join(a, b);
    admit(joined);
    return joined;
  }

  // Outer products, the smallest first.
  void join_unconnected() {
    MinHeap<std::pair<double, int>> rest;
    for (int term = 0; term < network_.size(); ++term) {
      if (live_[term]) rest.emplace(size_of(term), term);
    }
    while (rest.size() > 1) {
      const int a = rest.top().second;
      rest.pop();
      const int joined = join(a, rest.top().second);
      rest.pop();
      rest.emplace(size_of(joined), joined);
    }
  }

  const Dims& extents_;
  Network network_;
  std::vector<std::set<int>> holders_;
  std::vector<bool> live_;
  MinHeap<std::tuple<double, int, int>> candidates_;
  ContractionPath path_;
};

}  // namespace

ContractionPath greedy_path(const Equation& equation, const Dims& extents) {
  return GreedySearch(equation, extents).run();
}

}  // namespace einjit
