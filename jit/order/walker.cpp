#include "jit/order/walker.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/interrupt.h"

namespace einjit::jit {
namespace {

std::vector<int> distinct(std::vector<int> labels) {
  std::ranges::sort(labels);
  labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
  return labels;
}

}  // namespace

PathWalker::PathWalker(const PathProblem& problem)
    : problem_(problem),
      model_(problem.dtype, *problem.costs),
      used_(problem.operands.size()),
      users_(problem.extents.size()),
      unused_count_(problem.operands.size()) {
  labels_.reserve(2 * problem.operands.size());
  for (const std::vector<int>& operand : problem.operands) {
    labels_.push_back(distinct(operand));
    for (const int label : labels_.back()) ++users_[label];
  }
  for (const int label : problem.output) ++users_[label];
}

double PathWalker::elements(const std::vector<int>& labels) const {
  double count = 1;
  for (const int label : labels) {
    count = std::min(count * static_cast<double>(problem_.extents[label]), path::kSaturated);
  }
  return count;
}

JoinCost PathWalker::take(std::span<const int> step) {
  check_interrupt();
  if (step.empty()) throw ValueError("a step of the contraction path joins no operand");
  std::vector<int> touched;
  double read = 0;
  double largest_read = 0;
  for (const int value : step) {
    if (!is_unused(value)) {
      throw ValueError(concat("step ", used_.size() - problem_.operands.size(),
                              " of the contraction path names an operand that is not there"));
    }
    used_[value] = true;
    const std::vector<int> labels = std::move(labels_[value]);
    const double size = elements(labels);
    read += size;
    largest_read = std::max(largest_read, size);
    for (const int label : labels) --users_[label];
    touched.insert(touched.end(), labels.begin(), labels.end());
  }
  unused_count_ -= step.size() - 1;

  touched = distinct(std::move(touched));
  const double volume = elements(touched);
  const bool sums = std::erase_if(touched, [&](int label) { return users_[label] == 0; }) > 0;
  for (const int label : touched) ++users_[label];
  JoinCost cost = {.labels = touched,
                   .elements = elements(touched),
                   .points = volume,
                   .largest_read = largest_read};
  cost.flops = volume * static_cast<double>(std::max<size_t>(step.size() - 1, 1) + (sums ? 1 : 0));
  cost.seconds = model_.seconds(read, cost.elements, volume / std::max(cost.elements, 1.0),
                                unused_count_ == 1);
  labels_.push_back(std::move(touched));
  used_.push_back(false);
  return cost;
}

void PathWalker::finish() const {
  if (unused_count_ != 1) {
    throw ValueError(concat("the contraction path is incomplete: it leaves ", unused_count_,
                            " operands, where it must leave one"));
  }
}

PathCost cost_of(const PathProblem& problem, const ContractionPath& path) {
  PathWalker walker(problem);
  PathCost total;
  total.steps.reserve(path.size());
  for (const std::vector<int>& step : path) {
    const JoinCost& cost = total.steps.emplace_back(walker.take(step));
    total.flops += cost.flops;
    total.seconds += cost.seconds;
    total.largest_elements = std::max(total.largest_elements, cost.elements);
  }
  walker.finish();
  return total;
}

}  // namespace einjit::jit
