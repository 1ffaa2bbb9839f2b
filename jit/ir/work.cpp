#include "jit/ir/work.h"

#include <numeric>

#include "jit/ir/indexing.h"

namespace einjit::jit {
namespace {

double flops_per_point(const Expr& expr) {
  double flops = 0;
  for (const ExprNode& node : expr.nodes)
    flops += node.kind == ExprNode::Kind::kApply ? flops_per_operation(node.dtype) : 0;
  return flops;
}

// Calls `visit(flops, extents, axes)` for work that is done at each point of some axes.
template <class Visitor>
void for_each_work(const Statement& statement, double repeats, Visitor visit) {
  std::vector<int> axes(statement.extents.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (statement.line && statement.line->sorts())
    std::erase_if(axes, [&](int axis) { return moves(statement.line->results, axis); });
  const auto per_point = static_cast<double>(statement.factors.size() -
                                             (folds(statement) || statement.accumulates ? 0 : 1));
  visit(repeats * per_point * flops_per_operation(statement.dtype()), statement.extents, axes);
  for (const Formula& factor : statement.factors) {
    const double own = flops_per_point(factor.expr);
    if (own > 0) visit(repeats * own, statement.extents, axes_of(factor));
  }
  if (statement.epilogue) {
    visit(repeats * flops_per_point(statement.epilogue->expr), statement.extents,
          axes_of(statement.output));
  }
}

template <class Visitor>
void for_each_work(const Step& step, Visitor visit) {
  if (const auto* statement = std::get_if<Statement>(&step)) for_each_work(*statement, 1, visit);
  const auto* loop = std::get_if<Loop>(&step);
  for (size_t i = 0; loop != nullptr && i < loop->bodies.front().steps.size(); ++i) {
    double repeats = 1;
    for (const Loop::Axis& axis : loop->axes)
      repeats *= axis.statement_axis[i] < 0 ? static_cast<double>(axis.slices()) : 1;
    for_each_work(unsliced(*loop, i), repeats, visit);
  }
}

auto adding_to(double& total) {
  return [&total](double flops, const Sizes& extents, const std::vector<int>& axes) {
    total += flops * volume(extents, axes);
  };
}

}  // namespace

double flops_of(const Statement& statement) {
  double flops = 0;
  for_each_work(statement, 1, adding_to(flops));
  return flops;
}

double flops_of(const Step& step) {
  double flops = 0;
  for_each_work(step, adding_to(flops));
  return flops;
}

double flops_of(const Program& program) {
  double flops = 0;
  for (const Step& step : program.steps) flops += flops_of(step);
  return flops;
}

OpenFlops::OpenFlops(const Program& program) {
  for (const Step& step : program.steps) {
    for_each_work(step, [&](double flops, const Sizes& extents, const std::vector<int>& axes) {
      Sizes open;
      for (const int axis : axes) {
        if (extents[axis].is_open()) open.push_back(extents[axis]);
        if (!extents[axis].is_open()) flops *= static_cast<double>(extents[axis]);
      }
      weights_[open] += flops;
    });
  }
}

double OpenFlops::estimate() const {
  double flops = 0;
  for (const auto& [extents, weight] : weights_) flops += weight * volume(extents);
  return flops;
}

double OpenFlops::operator()(const SizeValues& values) const {
  double flops = 0;
  for (const auto& [extents, weight] : weights_) {
    double own = weight;
    for (const Size extent : extents) own *= static_cast<double>(values(extent));
    flops += own;
  }
  return flops;
}

// The divider works beside the other units, so a division weighs less than its time.
double weight_of(Pointwise mode, const Costs& costs) {
  using enum Pointwise;
  constexpr int kLongFormula = 10;
  if (mode == kDiv || mode == kSqrt || mode == kRsqrt || mode == kFloorDiv || mode == kMod)
    return costs.division_weight;
  return instructions_of(mode) >= kLongFormula ? costs.transcendental_weight : 1;
}

}  // namespace einjit::jit
