#include <algorithm>
#include <utility>

#include "core/error.h"
#include "jit/ir/buffer_uses.h"
#include "jit/ir/formulas.h"
#include "jit/ir/indexing.h"
#include "jit/ir/likeness.h"
#include "jit/ir/live_bytes.h"
#include "jit/ir/work.h"
#include "jit/order/order.h"
#include "jit/order/requested_path.h"
#include "jit/order/shared_products.h"
#include "jit/order/walker.h"

namespace einjit::jit {
namespace {

constexpr int kPathsOffered = 4;
// No address space is larger, and sums of such sizes stay within 64 bits.
constexpr double kMaxTemporaryBytes = 0x1p56;

// Whether there are many factors, or two of which one alone reads a folded axis.
bool needs_order(const Statement& statement) {
  if (statement.factors.size() != 2) return statement.factors.size() > 2;
  const auto reads = [&](const Formula& factor, int axis) {
    return std::ranges::any_of(factor.inputs, [&](const Access& in) { return moves(in, axis); });
  };
  for (int axis = 0; axis < std::ssize(statement.extents); ++axis) {
    if (moves(statement.output, axis)) continue;
    if (reads(statement.factors[0], axis) != reads(statement.factors[1], axis)) return true;
  }
  return false;
}

PathProblem problem_of(const Statement& statement, const Costs& costs) {
  PathProblem problem = {
      {}, axes_of(statement.output), statement.extents.estimates(), statement.dtype(), &costs};
  problem.operands.reserve(statement.factors.size());
  for (const Formula& factor : statement.factors) {
    std::vector<int>& axes = problem.operands.emplace_back();
    for (const Access& input : factor.inputs) {
      for (const Motion& motion : input.motions) axes.push_back(motion.axis);
      for (const Lookup& lookup : input.lookups) {
        for (const Motion& motion : lookup.table.motions) axes.push_back(motion.axis);
      }
    }
  }
  return problem;
}

double peak_bytes(const PathProblem& problem, const ContractionPath& path, const PathCost& cost) {
  const int operands = static_cast<int>(problem.operands.size());
  double alive = 0;
  double peak = 0;
  for (size_t step = 0; step < path.size(); ++step) {
    if (step + 1 < path.size()) peak = std::max(peak, alive += cost.steps[step].elements);
    for (const int value : path[step])
      alive -= value < operands ? 0 : cost.steps[value - operands].elements;
  }
  return peak * static_cast<double>(item_size(problem.dtype));
}

// The search goes by time alone, and is not exhaustive. The order that the graph states stays
// unless the one found is faster, in not much more arithmetic and memory.
void keep_written_if_better(const PathProblem& problem, const ContractionPath& written,
                            ContractionPath& found) {
  constexpr double kFactor = 2;
  if (written.empty()) return;
  ContractionPath stated = in_pairs(problem, written);
  const PathCost ours = cost_of(problem, found);
  const PathCost theirs = cost_of(problem, stated);

  if (ours.seconds > 1.05 * theirs.seconds || ours.flops > kFactor * theirs.flops ||
      peak_bytes(problem, found, ours) >
          memory_allowed(peak_bytes(problem, stated, theirs), kFactor))
    found = std::move(stated);
}

ContractionPath choose_path(const Program& program, const Statement& statement,
                            const PathProblem& problem, Choices& choices) {
  std::vector<ContractionPath> paths;
  if (choices.exploring()) {
    paths = find_paths(problem, kPathsOffered);
  } else {
    paths.push_back(find_path(problem));
  }
  keep_written_if_better(problem, statement.written_path, paths[0]);
  if (paths.size() == 1) return std::move(paths[0]);
  const double seconds = cost_of(problem, paths[0]).seconds;
  Likeness question(program.buffers);
  question.add_statement(statement);
  return std::move(paths[choices.pick(static_cast<int>(paths.size()), seconds, question.bytes())]);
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
std::vector<int> narrow_axes(Statement& step, const Sizes& extents, std::vector<int> axes) {
  for_each_access(step, [&](const Access& access) {
    for (const Motion& motion : access.motions) axes.push_back(motion.axis);
  });
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  keep_axes(step, extents, axes);
  return axes;
}

void check_size(const JoinCost& result, DType dtype) {
  const double bytes = result.elements * static_cast<double>(item_size(dtype));
  if (bytes <= kMaxTemporaryBytes) return;
  throw MemoryError(concat("the contraction order needs an intermediate of rank ",
                           result.labels.size(), " and ", format_bytes(bytes),
                           ", which is too large to exist"));
}

// A value along a path: one factor, or a product of two with no sum that awaits its reader.
struct Part {
  std::vector<Formula> factors;
  JoinCost join;
};

bool is_worth_inlining(const Part& product, const JoinCost& reader, bool has_partner,
                       const Costs& costs) {  // Keeps ordering linear on a long chain of products.
  constexpr size_t kMaxNodes = 256;
  // A factor this much smaller than its partner costs nothing to store, and plain loads are the
  // fastest factors.
  constexpr double kNegligibleShare = 1.0 / 16;
  size_t nodes = 1;
  double weight = 1;

  for (const Formula& factor : product.factors) {
    nodes += factor.expr.nodes.size();

    for (const ExprNode& node : factor.expr.nodes) {
      if (node.kind == ExprNode::Kind::kLoad) weight += kLoadWeight;
      if (node.kind == ExprNode::Kind::kApply) weight += weight_of(node.mode, costs);
    }
  }
  const double size = product.join.elements;
  // A contraction packs its factors, and so evaluates each at its own points alone.
  const bool is_packed = has_partner && reader.points > reader.elements &&
                         size >= kNegligibleShare * reader.largest_read;
  return nodes <= kMaxNodes &&
         (is_packed || is_cheaper_to_repeat(weight, size, reader.points, costs));
}

// Writes a program's statements anew.
class Splitter {
 public:
  Splitter(Program& program, bool inlines)
      : program_(program), shared_(program), inlines_(inlines) {}

  void append(Statement statement) {
    shared_.remember(statement, program_.buffers[statement.output.buffer]);
    program_.steps.emplace_back(std::move(statement));
  }

  void split(Statement whole, const PathProblem& problem, const ContractionPath& path) {
    PathWalker walker(problem);
    const Sizes extents = whole.extents;
    std::vector<Part> parts;
    parts.reserve(whole.factors.size() + path.size());
    for (Formula& factor : whole.factors) parts.emplace_back().factors.push_back(std::move(factor));
    for (const std::vector<int>& members : path) {
      JoinCost join = walker.take(members);
      Part next;
      for (const int member : members) {
        Part part = std::move(parts[member]);
        if (part.factors.size() == 1) {
          next.factors.push_back(std::move(part.factors[0]));
        } else if (is_worth_inlining(part, join, members.size() > 1, *problem.costs)) {
          next.factors.push_back(product_of(part.factors));
        } else {
          next.factors.push_back(intermediate(
              {.factors = std::move(part.factors), .origin = whole.origin}, part.join, extents));
        }
      }
      if (&members == &path.back()) {
        whole.factors = std::move(next.factors);
      } else if (inlines_ && join.points == join.elements &&
                 may_wait(next.factors, join,
                          std::ranges::count(*(&members + 1), std::ssize(parts)) > 0)) {
        next.join = std::move(join);
        parts.push_back(std::move(next));
      } else {
        parts.push_back({{intermediate({.factors = std::move(next.factors), .origin = whole.origin},
                                       join, extents)}});
      }
    }
    whole.written_path.clear();
    narrow_axes(whole, extents, idle_axes(problem));
    append(std::move(whole));
  }

 private:
  // Until it is read, a product keeps its factors' temporaries alive in place of its own.
  bool may_wait(const std::vector<Formula>& factors, const JoinCost& join,
                bool is_read_next) const {
    double held_bytes = 0;
    for (const Formula& factor : factors) {
      for (const Access& input : factor.inputs)
        held_bytes += temporary_bytes(program_.buffers[input.buffer]);
    }
    const double own_bytes =
        join.elements * static_cast<double>(item_size(factors[0].expr.dtype()));
    return held_bytes <= memory_allowed(own_bytes, is_read_next ? 2 : 1);
  }

  Formula product_of(const std::vector<Formula>& factors) const {
    FormulaBuilder builder(program_.buffers);
    const int left = builder.append(factors[0]);
    return builder.finish(
        builder.apply(Pointwise::kMul, factors[0].expr.dtype(), left, builder.append(factors[1])));
  }

  // Computes the step unless that is already done, and gives the factor that reads its result.
  Formula intermediate(Statement step, const JoinCost& result, const Sizes& extents) {
    const DType dtype = step.dtype();
    check_size(result, dtype);
    step.output = access_along(static_cast<int>(program_.buffers.size()), result.labels);
    const std::vector<int> axes = narrow_axes(step, extents, {});
    const std::optional<Access> earlier = shared_.find(step);
    Formula reader = load_of(earlier.value_or(step.output), dtype);
    for (Motion& motion : reader.inputs[0].motions) motion.axis = axes[motion.axis];
    if (!earlier) {
      Sizes shape;
      for (const int axis : result.labels) shape.push_back(extents[axis]);
      program_.buffers.push_back({.layout = {.dtype = dtype, .shape = std::move(shape)}});
      append(std::move(step));
    }
    return reader;
  }

  Program& program_;
  SharedProducts shared_;
  bool inlines_;
};

}  // namespace

void order_contractions(Program& program, const PlanRequest& request, const Costs& costs,
                        Choices& choices) {
  bool is_needed = false;
  for_each_statement(program, [&](const Statement& each) { is_needed |= needs_order(each); });
  if (!is_needed) return;
  Splitter splitter(program, request.gopt_level >= 2 && !request.path);
  for (Step& step : std::exchange(program.steps, {})) {
    if (!std::holds_alternative<Statement>(step)) {
      program.steps.push_back(std::move(step));
      continue;
    }
    auto& statement = std::get<Statement>(step);
    if (!needs_order(statement)) {
      splitter.append(std::move(statement));
      continue;
    }
    const PathProblem problem = problem_of(statement, costs);
    const ContractionPath path =
        request.path ? follow_requested_path(program, statement, problem, *request.path)
                     : choose_path(program, statement, problem, choices);
    splitter.split(std::move(statement), problem, path);
  }
}

}  // namespace einjit::jit
