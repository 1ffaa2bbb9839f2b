#include "jit/order/requested_path.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "jit/order/walker.h"

namespace einjit::jit {
namespace {

constexpr int kAbsent = -1;

// Values to be joined by one step of the requested path.
struct Members {
  std::vector<int> values;
  std::vector<std::vector<int>> labels;

  void add(int value, const std::vector<int>& its_labels) {
    if (value == kAbsent) return;
    values.push_back(value);
    labels.push_back(its_labels);
  }
};

// With only the labels that the operands have, so that it is as small as the step.
PathProblem step_problem(const PathProblem& whole, std::vector<std::vector<int>> operands,
                         const std::vector<int>& kept) {
  std::vector<int> labels;
  for (const auto& operand : operands) labels.insert(labels.end(), operand.begin(), operand.end());
  std::ranges::sort(labels);
  labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
  const auto place = [&](int label) {
    return static_cast<int>(std::ranges::lower_bound(labels, label) - labels.begin());
  };
  PathProblem part = {.operands = std::move(operands), .dtype = whole.dtype, .costs = whole.costs};
  for (auto& operand : part.operands) std::ranges::transform(operand, operand.begin(), place);
  for (const int label : labels) part.extents.push_back(whole.extents[label]);
  for (const int label : kept) {
    if (std::ranges::binary_search(labels, label)) part.output.push_back(place(label));
  }
  return part;
}

// Appends the steps that join the members, and gives the value that results.
int join(const PathProblem& problem, Members members, const std::vector<int>& kept,
         ContractionPath& path) {
  if (members.values.empty()) return kAbsent;
  const PathProblem part = step_problem(problem, std::move(members.labels), kept);
  if (members.values.size() == 1 && part.output.size() == part.extents.size()) {
    return members.values[0];
  }
  for (std::vector<int>& step : find_path(part)) {
    for (int& value : step) value = members.values[value];
    members.values.push_back(static_cast<int>(problem.operands.size() + path.size()));
    path.push_back(std::move(step));
  }
  return members.values.back();
}

// `requested` is a path for `over_inputs`, whose operands are the problem's by `value_of`.
ContractionPath follow(const PathProblem& problem, const PathProblem& over_inputs,
                       const ContractionPath& requested, std::vector<int> value_of, Members last) {
  ContractionPath path;
  PathWalker walker(over_inputs);
  for (const std::vector<int>& step : requested) {
    Members members;
    for (const int value : step) {
      if (walker.is_unused(value)) members.add(value_of[value], walker.labels(value));
    }
    value_of.push_back(join(problem, std::move(members), walker.take(step).labels, path));
  }
  walker.finish();
  last.add(value_of.back(), walker.labels(static_cast<int>(value_of.size()) - 1));
  join(problem, std::move(last), problem.output, path);
  return path;
}

int input_read_by(const Program& program, const Formula& factor) {
  if (factor.inputs.size() != 1) return kAbsent;
  const Buffer& buffer = program.buffers[factor.inputs[0].buffer];
  return buffer.role == Buffer::Role::kInput ? buffer.index : kAbsent;
}

}  // namespace

ContractionPath follow_requested_path(const Program& program, const Statement& statement,
                                      const PathProblem& problem,
                                      const ContractionPath& requested) {
  const auto inputs = std::ranges::count(program.buffers, Buffer::Role::kInput, &Buffer::role);
  PathProblem over_inputs = {std::vector<std::vector<int>>(inputs), problem.output,
                             problem.extents};
  std::vector<int> value_of(inputs, kAbsent);
  Members last;
  for (int factor = 0; factor < std::ssize(statement.factors); ++factor) {
    const std::vector<int>& labels = problem.operands[factor];
    const int input = input_read_by(program, statement.factors[factor]);
    if (input != kAbsent && value_of[input] == kAbsent) {
      value_of[input] = factor;
      over_inputs.operands[input] = labels;
    } else {
      last.add(factor, labels);
      over_inputs.output.insert(over_inputs.output.end(), labels.begin(), labels.end());
    }
  }

  return follow(problem, over_inputs, requested, std::move(value_of), std::move(last));
}

ContractionPath in_pairs(const PathProblem& problem, const ContractionPath& requested) {
  std::vector<int> values(problem.operands.size());
  std::iota(values.begin(), values.end(), 0);
  return follow(problem, problem, requested, std::move(values), {});
}

}  // namespace einjit::jit
