#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace einjit::jit {

// The decisions of one compilation, in the order they arise. Option 0 is the cost model's; the
// tuner compiles again with others. Any list of picks gives a correct plan.
class Choices {
 public:
  struct Decision {
    int options = 1;
    double seconds_at_stake = 0;
  };

  Choices() = default;
  explicit Choices(std::vector<int> picks) : picks_(std::move(picks)), exploring_(true) {}

  // Whether any option but the first can be picked, so that finding others is worth the time.
  bool exploring() const { return exploring_; }

  int pick(int options, double seconds_at_stake) {
    const size_t index = decisions_.size();
    decisions_.push_back({options, seconds_at_stake});
    return index < picks_.size() ? std::clamp(picks_[index], 0, options - 1) : 0;
  }

  const std::vector<Decision>& decisions() const { return decisions_; }

 private:
  std::vector<int> picks_;
  std::vector<Decision> decisions_;
  bool exploring_ = false;
};

}  // namespace einjit::jit
