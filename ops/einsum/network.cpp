#include "ops/einsum/network.h"

#include <numeric>
#include <utility>

#include "core/error.h"

namespace einjit {

Labels distinct(const Labels& labels) {
  Labels result;
  for (const int label : labels) {
    if (!contains(result, label)) result.push_back(label);
  }
  return result;
}

Network::Network(const Equation& equation) : holders_(equation.label_count()) {
  for (const int label : equation.output) ++holders_[label];
  for (const Labels& operand : equation.operands) {
    for (const int label : terms_.emplace_back(distinct(operand))) ++holders_[label];
  }
  for (Labels& term : terms_) {
    std::erase_if(term, [this](int label) { return holders_[label] == 1; });
  }
}

Labels Network::joined_labels(int a, int b) const {
  Labels joined;
  for (const int label : terms_[a]) {
    if (holders_[label] > 2 || !contains(terms_[b], label)) joined.push_back(label);
  }
  for (const int label : terms_[b]) {
    if (!contains(terms_[a], label)) joined.push_back(label);
  }
  return joined;
}

int Network::join(int a, int b) {
  terms_.push_back(joined_labels(a, b));
  for (const int label : terms_[a]) --holders_[label];
  for (const int label : terms_[b]) --holders_[label];
  for (const int label : terms_.back()) ++holders_[label];
  return size() - 1;
}

std::vector<TermPair> pairwise_steps(int operands, const ContractionPath* path) {
  static constexpr int kUsed = -1;
  std::vector<int> terms(operands);  // By the path's numbering.
  std::iota(terms.begin(), terms.end(), 0);
  std::vector<TermPair> steps;
  const auto take = [&terms](int index) {
    if (index < 0 || index >= std::ssize(terms) || terms[index] == kUsed) {
      throw ValueError(concat("the path uses term ", index, " twice, or before it is made"));
    }
    return std::exchange(terms[index], kUsed);
  };
  for (const std::vector<int>& step : path != nullptr ? *path : ContractionPath{terms}) {
    if (step.empty()) throw ValueError("a step of the path is empty");
    int joined = take(step[0]);
    for (const int index : std::span(step).subspan(1)) {
      steps.emplace_back(joined, take(index));
      joined = operands + static_cast<int>(steps.size()) - 1;
    }
    terms.push_back(joined);
  }
  if (std::ssize(steps) != operands - 1) throw ValueError("the path does not join every operand");
  return steps;
}

}  // namespace einjit
