#include "python/bindings/path_report.h"

#include <algorithm>
#include <cstdio>
#include <numeric>

#include "core/error.h"
#include "jit/target/target.h"
#include "ops/einsum/labels.h"

namespace einjit::python {
namespace {

constexpr int kLetters = 52;
// Listing what remains after each step takes time and space in the square of the operands.
constexpr size_t kMostOperandsListed = 32;

WrittenLabel letter(int64_t index) { return index < 26 ? 'A' + index : 'a' + index - 26; }

// The user's own characters. An ellipsis's axes and large integers get ones that are not in use.
std::vector<std::string> label_names(const Equation& equation) {
  std::vector<WrittenLabel> codes = equation.written;
  for (WrittenLabel& code : codes) {
    if (equation.sublist && code >= 0) code = code < kLetters ? letter(code) : -1;
  }
  std::vector<WrittenLabel> used;
  if (std::ranges::any_of(codes, [](WrittenLabel code) { return code < 0; })) {
    used = codes;
    std::ranges::sort(used);
  }
  int64_t candidates = 0;
  std::vector<std::string> names;
  names.reserve(codes.size());
  for (WrittenLabel code : codes) {
    while (code < 0) {
      const int64_t index = candidates++;
      code = index < kLetters ? letter(kLetters - 1 - index) : 0x20000 + index;
      if (std::ranges::binary_search(used, code)) code = -1;
    }
    names.push_back(encode_utf8(code));
  }
  return names;
}

std::string number(const char* format, double value) {
  char text[400];
  std::snprintf(text, sizeof(text), format, value);
  return text;
}

void append_right(std::string& line, std::string_view text, size_t width) {
  line.append(width > text.size() ? width - text.size() : 1, ' ') += text;
}

// The spelling of the operands, and then of each step's result.
class Spellings {
 public:
  explicit Spellings(const Equation& equation) : names_(label_names(equation)) {
    for (const std::vector<int>& labels : equation.operands) add(labels);
  }

  std::string spell(const std::vector<int>& labels) const {
    std::string text;
    for (const int label : labels) text += names_[label];
    return text;
  }
  const std::string& add(const std::vector<int>& labels) {
    return terms_.emplace_back(spell(labels));
  }
  std::string equation(const std::vector<int>& values, const std::string& result) const {
    std::string text;
    for (const int value : values) (text += terms_[value]) += ',';
    text.back() = '-';
    return (text += '>') += result;
  }

 private:
  std::vector<std::string> names_;
  std::vector<std::string> terms_;
};

// How many loops each step takes.
std::vector<int> step_scalings(const jit::PathProblem& problem, const ContractionPath& path,
                               const jit::PathCost& cost) {
  const auto count = std::ssize(problem.operands);
  std::vector<int> scalings(path.size());
  std::vector<int> last_step(problem.extents.size(), -1);
  for (int step = 0; step < std::ssize(path); ++step) {
    for (const int value : path[step]) {
      for (const int label :
           value < count ? problem.operands[value] : cost.steps[value - count].labels) {
        scalings[step] += std::exchange(last_step[label], step) != step;
      }
    }
  }
  return scalings;
}

std::vector<int> first_numbers(size_t count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace

jit::PathProblem path_problem(const Equation& equation, const std::vector<Dims>& shapes,
                              DType dtype) {
  jit::PathProblem problem{equation.operands, equation.output, label_extents(equation, shapes),
                           dtype, &jit::fitted_costs(jit::host_target(1).maker)};
  for (size_t index = 0; index < shapes.size(); ++index) {
    std::vector<int>& labels = problem.operands[index];
    for (auto axis = std::ssize(labels); axis-- > 0;) {
      if (shapes[index][axis] != problem.extents[labels[axis]]) labels.erase(labels.begin() + axis);
    }
  }
  return problem;
}

ContractionPath limit_intermediates(const jit::PathProblem& problem, ContractionPath path,
                                    double elements) {
  const jit::PathCost cost = jit::cost_of(problem, path);
  size_t kept = 0;
  while (kept + 1 < path.size() && cost.steps[kept].elements <= elements) ++kept;
  std::vector<int> rest;
  for (size_t step = kept; step < path.size(); ++step) {
    for (const int value : path[step]) {
      if (value < std::ssize(problem.operands) + static_cast<int>(kept)) rest.push_back(value);
    }
  }
  path.resize(kept);
  path.push_back(std::move(rest));
  return path;
}

std::vector<std::vector<int>> path_positions(const ContractionPath& path, size_t operand_count) {
  std::vector<int> remaining = first_numbers(operand_count);
  std::vector<std::vector<int>> positions = path;
  int next = static_cast<int>(operand_count);
  for (std::vector<int>& step : positions) {
    std::ranges::sort(step);
    for (auto value = step.rbegin(); value != step.rend(); ++value) {
      const auto place = std::ranges::lower_bound(remaining, *value);
      *value = static_cast<int>(place - remaining.begin());
      remaining.erase(place);
    }
    remaining.push_back(next++);
  }
  return positions;
}

std::string path_report(const Equation& equation, const jit::PathProblem& problem,
                        const ContractionPath& path) {
  const size_t count = problem.operands.size();
  std::vector<int> remaining = first_numbers(count);
  const jit::PathCost cost = jit::cost_of(problem, path);
  const double naive_flops = jit::cost_of(problem, {remaining}).flops;
  const std::vector<int> scalings = step_scalings(problem, path, cost);
  Spellings terms(equation);
  const std::string output = terms.spell(equation.output);
  const std::string rule(74, '-');
  std::string report = concat(
      "  Complete contraction:  ", terms.equation(remaining, output),
      "\n         Naive scaling:  ", equation.label_count(),
      "\n     Optimized scaling:  ", std::ranges::max(scalings),
      "\n      Naive FLOP count:  ", number("%.3e", naive_flops),
      "\n  Optimized FLOP count:  ", number("%.3e", cost.flops),
      "\n   Theoretical speedup:  ", number("%.4g", cost.flops > 0 ? naive_flops / cost.flops : 1),
      "\n  Largest intermediate:  ", number("%.3e", cost.largest_elements), " elements\n", rule,
      "\nscaling");
  const bool lists_remaining = count <= kMostOperandsListed;
  append_right(report, "current", 25);
  if (lists_remaining) append_right(report, "remaining", 41);
  report += '\n' + rule;
  for (size_t step = 0; step < path.size(); ++step) {
    const std::string& result =
        terms.add(step + 1 == path.size() ? equation.output : cost.steps[step].labels);
    append_right(report += '\n', std::to_string(scalings[step]), 4);
    append_right(report, terms.equation(path[step], result), 28);
    if (!lists_remaining) continue;
    for (const int value : path[step]) std::erase(remaining, value);
    remaining.push_back(static_cast<int>(count + step));
    append_right(report, terms.equation(remaining, output), 41);
  }
  return report;
}

}  // namespace einjit::python
