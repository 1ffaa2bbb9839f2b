#pragma once

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "jit/order/path.h"
#include "tests/cpp/passes/graph_builder.h"

namespace einjit::jit::testing {

inline int draw(std::mt19937& random, int low, int high) {
  return std::uniform_int_distribution(low, high)(random);
}

// With hyperedges, scalars, diagonals, disconnected parts and labels that one operand sums.
inline PathProblem random_problem(std::mt19937& random, int operands, int labels, int max_extent) {
  PathProblem problem = {.operands = std::vector<std::vector<int>>(operands)};
  for (int label = 0; label < labels; ++label) {
    problem.extents.push_back(draw(random, 1, max_extent));
    for (int uses = draw(random, 1, 3); uses > 0; --uses) {
      problem.operands[draw(random, 0, operands - 1)].push_back(label);
    }
    if (draw(random, 0, 3) == 0) problem.output.push_back(label);
  }
  std::shuffle(problem.output.begin(), problem.output.end(), random);
  return problem;
}

// The extents are those of the labels a, b, c and so on.
inline PathProblem problem_of(const std::string& equation, Dims extents) {
  PathProblem problem = {.operands = {{}}, .extents = std::move(extents)};
  bool in_output = false;
  for (const char c : equation) {
    if (c == ',') problem.operands.emplace_back();
    in_output |= c == '>';
    if (c >= 'a') (in_output ? problem.output : problem.operands.back()).push_back(c - 'a');
  }
  return problem;
}

inline std::string letters(const std::vector<int>& labels) {
  std::string text;
  for (const int label : labels) text += static_cast<char>('a' + label);
  return text;
}

// A graph that is the problem's einsum of random arrays.
inline GraphBuilder einsum_of(const PathProblem& problem) {
  GraphBuilder builder;
  std::string equation;
  std::vector<ValueId> inputs;
  for (const std::vector<int>& operand : problem.operands) {
    Dims shape;
    for (const int label : operand) shape.push_back(problem.extents[label]);
    equation += (inputs.empty() ? "" : ",") + letters(operand);
    inputs.push_back(builder.input(shape, problem.dtype));
  }
  builder.output(builder.op(ops::Einsum{equation + "->" + letters(problem.output)}, inputs));
  return builder;
}

inline Program ordered(const GraphBuilder& builder, const PlanRequest& request = {},
                       Choices choices = {}) {
  Program program = builder.lower(request);
  order_contractions(program, request, kBaseCosts, choices);
  for_each_statement(program, [](const Statement& each) { EXPECT_LE(each.factors.size(), 2); });
  return program;
}

}  // namespace einjit::jit::testing
