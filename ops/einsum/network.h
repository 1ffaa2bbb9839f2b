#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "ops/einsum/build.h"

namespace einjit {

using Labels = std::vector<int>;

inline bool contains(const Labels& labels, int label) {
  return std::ranges::find(labels, label) != labels.end();
}

// The label's first axis, or -1.
inline int axis_of(const Labels& labels, int label) {
  const auto found = std::ranges::find(labels, label);
  return found == labels.end() ? -1 : static_cast<int>(found - labels.begin());
}

// Each label once, in order of appearance.
Labels distinct(const Labels& labels);

// Follows an einsum as its terms are joined. Operands are terms 0 to n-1, and each join makes the
// next. A term keeps the labels that the output or another term has, each once.
class Network {
 public:
  explicit Network(const Equation& equation);

  const Labels& labels(int term) const { return terms_[term]; }
  int size() const { return static_cast<int>(terms_.size()); }

  Labels joined_labels(int a, int b) const;
  int join(int a, int b);

 private:
  std::vector<Labels> terms_;
  std::vector<int> holders_;  // Per label, how many live terms have it, the output included.
};

using TermPair = std::pair<int, int>;

// The joins of a path, numbered as Network does, or left to right without one. Throws ValueError
// for a path that does not use each term once.
std::vector<TermPair> pairwise_steps(int operands, const ContractionPath* path);

}  // namespace einjit
