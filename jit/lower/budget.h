#pragma once

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "jit/ir/live_bytes.h"
#include "jit/lower/terms.h"

// Computing a term inside its user, rather than storing it, may repeat its work and keeps its
// operands alive for longer. Both are bounded by what the graph takes op by op. Storing a term
// never raises either, so a refusal can always be obeyed.
namespace einjit::jit {

// The arithmetic of one statement, and the number of its operands.
class WorkBudget {
 public:
  // `unfused` is what the same values take op by op.
  bool allows(double operations, double unfused) const {
    constexpr double kFactor = 4;
    constexpr double kNegligibleOperations = 256;
    return spent_ + operations <= (kFactor * (unfused_ + unfused + fold_)) + kNegligibleOperations;
  }
  void spend(double operations, double unfused) {
    spent_ += operations;
    unfused_ += unfused;
  }
  // The statement's fold, beside which some repeated work is not felt.
  void expect_fold(double operations) { fold_ = std::max(fold_, operations / 2); }

  // Whether the term's operands may take its place, where `index` leads to it.
  bool has_room_for(const TermGraph& graph, const Access& index) const;
  void add_operand(const Access& index) { operands_.emplace(index.buffer, index.start); }
  void remove_operand(const Access& index) { operands_.erase({index.buffer, index.start}); }

 private:
  std::set<std::pair<int, Sizes>> operands_;
  double spent_ = 0;
  double unfused_ = 0;
  double fold_ = 0;
};

// The memory of a whole program, while its terms are placed from the last to the first. A term
// that is not placed yet counts as stored.
class MemoryBudget {
 public:
  explicit MemoryBudget(const TermGraph& graph);

  // A statement that runs where term `at` stands needs the term.
  void need(int term, int at);
  // Computes the term inside its users, unless that would take too much memory.
  bool try_to_dissolve(int term);

 private:
  const TermGraph& graph_;
  LiveBytes lives_;  // Of no terms, where all of them together are negligible.
  double allowed_ = 0;
};

}  // namespace einjit::jit
