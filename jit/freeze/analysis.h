#pragma once

#include <vector>

#include "jit/freeze/freeze.h"

namespace einjit::jit {

// What the passes work on. Each recipe has added an input, which does not count as frozen.
struct Freezing {
  Graph graph;
  std::vector<ValueInfo> inputs;
  std::vector<bool> is_frozen;  // Per input.
  std::vector<double> copies;   // Per original input: how much of it the recipes' results hold.
  std::vector<Recipe> recipes;
};

// As much as a scale or a bias takes, of which copies do not count.
inline constexpr double kSmallBytes = 64 << 10;

// Whether the op only says where to find its first input's elements, so that it costs nothing.
bool is_view(const Op& op);

// What a pass needs to know of each value.
class FrozenValues {
 public:
  explicit FrozenValues(const Freezing& state);

  ValueId size() const { return static_cast<ValueId>(infos_.size()); }
  const Node& node(ValueId id) const { return state_.graph.nodes[id]; }
  const ValueInfo& info(ValueId id) const { return infos_[id]; }

  // Whether it follows from frozen inputs and constants.
  bool is_fixed(ValueId id) const { return facts_[id].is_fixed; }
  // Whether it has no more digits than its dtype. A half type may be carried with more.
  bool is_exact(ValueId id) const { return facts_[id].is_exact; }
  // Whether it is fixed, has a frozen input, and can be held exactly in no more memory than what it
  // is made from.
  bool may_be_stored(ValueId id) const;
  // Whether it may be stored, and nothing else reads the weights in it.
  bool is_private(ValueId id) const;
  // The one node that reads its elements, or kNoValue.
  ValueId sole_reader(ValueId id) const {
    return facts_[id].readers == 1 ? facts_[id].last_reader : kNoValue;
  }

  Recipe recipe_of(ValueId id) const;

 private:
  struct Facts {
    bool is_fixed = false;
    bool is_exact = true;
    int input = -1;
    int readers = 0;
    ValueId last_reader = kNoValue;
  };

  // The fixed value and all that it follows from, each after its inputs.
  std::vector<ValueId> ancestry_of(ValueId id) const;

  const Freezing& state_;
  std::vector<ValueInfo> infos_;
  std::vector<Facts> facts_;
};

double bytes_of(const ValueInfo& info);

}  // namespace einjit::jit
