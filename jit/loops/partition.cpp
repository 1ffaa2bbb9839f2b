#include "jit/loops/partition.h"

#include <algorithm>
#include <utility>

#include "jit/ir/buffer_uses.h"

namespace einjit::jit {
namespace {

using Edges = std::vector<std::vector<int>>;

// Per step, those that may not run in a later group.
Edges prerequisites(const Program& program, double bytes) {
  struct History {
    int writer = -1;
    std::vector<int> readers;  // Since that write.
  };
  std::vector<History> histories(program.buffers.size());
  Edges edges(program.steps.size());
  for (int index = 0; index < std::ssize(program.steps); ++index) {
    const auto depend = [&](int earlier, int buffer) {
      if (earlier < 0) return;
      edges[index].push_back(earlier);
      if (temporary_bytes(program.buffers[buffer]) > bytes) edges[earlier].push_back(index);
    };
    for_each_use(program.steps[index], [&](const Access& access, bool writes) {
      History& history = histories[access.buffer];
      depend(history.writer, access.buffer);
      if (!writes) return history.readers.push_back(index);
      for (const int reader : history.readers) depend(reader, access.buffer);
      history = {index};
    });
  }
  return edges;
}

// The strongly connected components, each after those that it leads to, by the path-based
// depth-first search.
class Components {
 public:
  explicit Components(Edges edges) : edges_(std::move(edges)), places_(edges_.size(), kUnseen) {}

  std::vector<Members> find() && {
    for (int root = 0; root < std::ssize(edges_); ++root) {
      if (places_[root] == kUnseen) enter(root);
      while (!calls_.empty()) advance();
    }
    return std::move(found_);
  }

 private:
  static constexpr int kUnseen = -1;
  static constexpr int kDone = -2;

  void enter(int node) {
    places_[node] = static_cast<int>(open_.size());
    boundaries_.push_back(places_[node]);
    open_.push_back(node);
    calls_.emplace_back(node, 0);
  }

  void advance() {
    const int node = calls_.back().first;
    const size_t edge = calls_.back().second++;
    if (edge == edges_[node].size()) {
      leave(node);
    } else if (const int next = edges_[node][edge]; places_[next] == kUnseen) {
      enter(next);
    } else if (places_[next] != kDone) {
      while (boundaries_.back() > places_[next]) boundaries_.pop_back();
    }
  }

  void leave(int node) {
    calls_.pop_back();
    if (boundaries_.back() != places_[node]) return;
    boundaries_.pop_back();
    Members& group = found_.emplace_back(open_.begin() + places_[node], open_.end());
    open_.resize(places_[node]);
    for (const int member : group) places_[member] = kDone;
    std::ranges::sort(group);
  }

  Edges edges_;
  std::vector<int> places_;      // In `open_`.
  std::vector<int> open_;        // Seen, and in no component yet.
  std::vector<int> boundaries_;  // Where in `open_` a component may begin.
  std::vector<std::pair<int, size_t>> calls_;
  std::vector<Members> found_;
};

}  // namespace

std::vector<Members> partition_steps(const Program& program, double bytes) {
  return Components(prerequisites(program, bytes)).find();
}

}  // namespace einjit::jit
