#pragma once

#include <cstdint>

#include "jit/order/tree.h"

// The searches. Each adds what it did to `work`, in units of about a nanosecond: budgets count
// work and not the clock, so that a problem always gets the same path.
namespace einjit::jit::path {

// The standard distributions differ between libraries, and the standard engines are slow to seed.
class Random {
 public:
  // Uniform in [0, 1).
  double next() {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<double>(static_cast<int64_t>(state_ >> 11U)) * 0x1p-53;
  }
  unsigned below(unsigned count) { return static_cast<unsigned>(next() * count); }

 private:
  uint64_t state_ = 1;
};

// Which pair a greedy search joins next.
struct GreedyRule {
  enum class Score : uint8_t {
    kDifference,  // The result's size less the operands'.
    kRatio,       // The result's size over the operands'.
    kSize,        // The result's size.
  };

  Score score = Score::kDifference;
  double noise = 0;  // Each result's size is misjudged by a factor of up to 1 + noise.
};

Tree greedy_tree(const Network& network, GreedyRule rule, Random& random, double& work);

inline constexpr int kMaxExactLeaves = 16;

// What solving `leaves` operands exactly costs.
double exact_work(int leaves);

// Replaces the whole tree by the best that exists.
void solve_exactly(const Network& network, Tree& tree, double& work);

// Solves the pieces of `leaves` leaves around the costly steps exactly, until that gains nothing or
// `work` reaches `limit`.
void resolve_subtrees(const Network& network, Tree& tree, int leaves, double limit, double& work);

// Annealing holds each node's labels as bits, which suits no larger network.
inline constexpr int kMaxAnnealedLabels = 2048;

// Rotates subtrees at a falling temperature until `work` reaches `limit`. The tree may get worse.
void anneal(const Network& network, Tree& tree, double limit, Random& random, double& work);

}  // namespace einjit::jit::path
