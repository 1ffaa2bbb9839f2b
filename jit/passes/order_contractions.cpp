#include <algorithm>
#include <utility>

#include "core/error.h"
#include "jit/passes/order/requested_path.h"
#include "jit/passes/order/shared_steps.h"
#include "jit/passes/passes.h"
#include "jit/passes/raise/indexing.h"
#include "jit/path/walker.h"

namespace einjit::jit {
namespace {

constexpr int kPathsOffered = 4;
// No address space is larger, and sums of such sizes stay within 64 bits.
constexpr double kMaxTemporaryBytes = 0x1p56;

// Whether there are many factors, or two of which one alone reads a folded axis.
bool needs_order(const Statement& statement) {
  if (statement.factors.size() != 2) return statement.factors.size() > 2;
  const auto moves = [](const Access& access, int axis) {
    return std::ranges::count(access.terms, axis, &IndexTerm::axis) > 0;
  };
  const auto reads = [&](const Formula& factor, int axis) {
    return std::ranges::any_of(factor.inputs, [&](const Access& in) { return moves(in, axis); });
  };
  for (int axis = 0; axis < std::ssize(statement.extents); ++axis) {
    if (moves(statement.output, axis)) continue;
    if (reads(statement.factors[0], axis) != reads(statement.factors[1], axis)) return true;
  }
  return false;
}

PathProblem problem_of(const Statement& statement) {
  PathProblem problem = {{}, axes_of(statement.output), statement.extents, statement.dtype()};
  problem.operands.reserve(statement.factors.size());
  for (const Formula& factor : statement.factors) {
    std::vector<int>& axes = problem.operands.emplace_back();
    for (const Access& input : factor.inputs) {
      for (const IndexTerm& term : input.terms) axes.push_back(term.axis);
    }
  }
  return problem;
}

ContractionPath choose_path(const PathProblem& problem, Choices& choices) {
  if (!choices.exploring()) return find_path(problem);
  std::vector<ContractionPath> paths = find_paths(problem, kPathsOffered);
  if (paths.size() == 1) return std::move(paths[0]);
  const double seconds = cost_of(problem, paths[0]).seconds;
  return std::move(paths[choices.pick(static_cast<int>(paths.size()), seconds)]);
}

// The axes that no factor reads: the result is broadcast along them, or added to itself.
std::vector<int> idle_axes(const PathProblem& problem) {
  std::vector<bool> is_read(problem.extents.size());
  for (const std::vector<int>& operand : problem.operands) {
    for (const int axis : operand) is_read[axis] = true;
  }
  std::vector<int> idle;
  for (int axis = 0; axis < std::ssize(is_read); ++axis) {
    if (!is_read[axis]) idle.push_back(axis);
  }
  return idle;
}

// Restates a step that is written in the whole contraction's axes in only those that it uses and
// `axes`. Gives what each new axis was.
std::vector<int> narrow_axes(Statement& step, const Dims& extents, std::vector<int> axes) {
  for_each_access(step, [&](const Access& access) {
    for (const IndexTerm& term : access.terms) axes.push_back(term.axis);
  });
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  for_each_access(step, [&](Access& access) {
    for (IndexTerm& term : access.terms) {
      term.axis = static_cast<int>(std::ranges::lower_bound(axes, term.axis) - axes.begin());
    }
  });
  step.extents.reserve(axes.size());
  for (const int axis : axes) step.extents.push_back(extents[axis]);
  return axes;
}

void check_size(const StepCost& result, DType dtype) {
  const double bytes = result.elements * static_cast<double>(item_size(dtype));
  if (bytes <= kMaxTemporaryBytes) return;
  throw MemoryError(concat("the contraction order needs an intermediate of rank ",
                           result.labels.size(), " and ", format_bytes(bytes),
                           ", which is too large to exist"));
}

// Writes a program's statements anew.
class Splitter {
 public:
  explicit Splitter(Program& program) : program_(program), shared_(program) {}

  void append(Statement statement) {
    shared_.remember(statement, program_.buffers[statement.output.buffer]);
    program_.statements.push_back(std::move(statement));
  }

  void split(Statement whole, const PathProblem& problem, const ContractionPath& path) {
    PathWalker walker(problem);
    std::vector<Formula> values = std::move(whole.factors);
    for (const std::vector<int>& members : path) {
      Statement step;
      for (const int value : members) step.factors.push_back(std::move(values[value]));
      if (&members != &path.back()) {
        values.push_back(intermediate(std::move(step), walker.take(members), problem.extents));
        continue;
      }
      step.epilogue = std::exchange(whole.epilogue, std::nullopt);
      step.output = whole.output;
      narrow_axes(step, problem.extents, idle_axes(problem));
      append(std::move(step));
    }
  }

 private:
  // Computes the step unless that is already done, and gives the factor that reads its result.
  Formula intermediate(Statement step, const StepCost& result, const Dims& extents) {
    const DType dtype = step.dtype();
    check_size(result, dtype);
    Buffer temporary = {.layout = {.dtype = dtype}};
    step.output.buffer = static_cast<int>(program_.buffers.size());
    for (const int axis : result.labels) {
      step.output.terms.push_back({axis, static_cast<int>(temporary.layout.shape.size())});
      temporary.layout.shape.push_back(extents[axis]);
    }
    const std::vector<int> axes = narrow_axes(step, extents, {});
    const std::optional<Access> earlier = shared_.find(step);
    Formula reader = {.inputs = {earlier.value_or(step.output)}};
    reader.expr.load(0, dtype);
    for (IndexTerm& term : reader.inputs[0].terms) term.axis = axes[term.axis];
    if (!earlier) {
      program_.buffers.push_back(std::move(temporary));
      append(std::move(step));
    }
    return reader;
  }

  Program& program_;
  SharedSteps shared_;
};

}  // namespace

void order_contractions(Program& program, const PlanRequest& request, Choices& choices) {
  if (std::ranges::none_of(program.statements, needs_order)) return;
  ensure(program.slicings.empty(), "a sliced program cannot be reordered");
  Splitter splitter(program);
  for (Statement& statement : std::exchange(program.statements, {})) {
    if (!needs_order(statement)) {
      splitter.append(std::move(statement));
      continue;
    }
    const PathProblem problem = problem_of(statement);
    const ContractionPath path =
        request.path ? follow_requested_path(program, statement, problem, *request.path)
                     : choose_path(problem, choices);
    splitter.split(std::move(statement), problem, path);
  }
}

}  // namespace einjit::jit
