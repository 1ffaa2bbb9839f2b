#include "jit/loops/masks.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "jit/ir/formulas.h"
#include "jit/ir/indexing.h"
#include "jit/kernel/nest.h"

namespace einjit::jit {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();
// Sums of products of operands this large are still far from overflowing float32.
constexpr double kLargestOperand = 0x1p40;
constexpr double kLargestValue = 0x1p120;
constexpr int kMostProofSteps = 4096;

// A node of the members' formulas, joined through the temporaries that have the axis.
struct Point : ExprNode {
  double terms = 1;       // A cast with more is a fold, along other axes, of its argument.
  bool varies = false;    // Along the axis.
  bool is_outer = false;  // It can be computed before the group, and at little cost.
  AxisSet axes = 0;       // Of its member.
  int member = 0;
  const Formula* formula = nullptr;
  int index = 0;  // In `formula`.

  bool applies(Pointwise wanted) const { return kind == Kind::kApply && mode == wanted; }
  bool converts() const { return kind == Kind::kCast && terms == 1; }
  bool is_real() const { return is_inexact(dtype) && !is_complex(dtype); }
  // NaN unless it is a real constant.
  double constant() const {
    if (kind != Kind::kConstant || !is_real()) return std::numeric_limits<double>::quiet_NaN();
    return std::bit_cast<double>(converted(bits.data(), dtype, DType::kFloat64)[0]);
  }
};

// What is assumed of an outer point, at the positions that are ruled out.
enum class Premise : uint8_t { kFalse, kTrue, kMinusInfinity, kModerate };

// What is claimed of a point there. Each implies that it is the same at all of them.
enum class Claim : uint8_t { kZeroOrNan, kMinusInfinityOrNan };

class Prover {
 public:
  Prover(const Group& group, int axis) : group_(group), axis_(axis) {}

  std::vector<Need> run() {
    for (int member = 0; member < group_.size(); ++member) {
      const int own_axis = group_.own_axis(member, axis_);
      if (own_axis < 0) continue;
      const Statement& statement = group_.statement(member);
      const int product = add_product(member);
      if (moves(statement.output, own_axis)) {
        results_[statement.output.buffer] = add_result(member, product);
      } else if (!may_skip_in(statement.fold, product)) {
        return {};
      }
    }
    std::vector<Need> needs;
    std::ranges::sort(premises_);
    premises_.erase(std::unique(premises_.begin(), premises_.end()), premises_.end());
    if (!meets_minus_infinity_) return needs;
    for (const auto& [point, premise] : premises_)
      needs.push_back(need_of(points_[point], premise));
    return needs;
  }

 private:
  int add(Point point) {
    for (int i = 0; i < point.arity(); ++i) {
      const Point& argument = points_[point.args[i]];
      point.varies |= argument.varies;
      point.is_outer &= argument.is_outer;
      point.axes |= argument.axes;
    }
    points_.push_back(point);
    return static_cast<int>(points_.size()) - 1;
  }

  int add_cast(int value, DType dtype, double terms = 1) {
    return add({{.kind = ExprNode::Kind::kCast, .dtype = dtype, .args = {value}}, terms});
  }

  int add_load(Point point, const Access& access) {
    AxisSet axes = 0;
    for (const int axis : axes_of(access)) axes |= only(axis);
    if (results_.contains(access.buffer)) {
      const int cast = add_cast(results_.at(access.buffer), point.dtype);
      points_[cast].axes = axes;
      return cast;
    }
    point.axes = axes;
    point.varies = has(axes, group_.own_axis(point.member, axis_));
    const auto is_written = [&](const Access& any) {
      return group_.written().contains(any.buffer);
    };
    point.is_outer =
        !is_written(access) && std::ranges::none_of(access.lookups, is_written, &Lookup::table);
    return add(point);
  }

  int add_formula(int member, const Formula& formula, int folded = -1) {
    std::vector<int> numbers;
    for (const ExprNode& node : formula.expr.nodes) {
      Point point = {node};
      point.is_outer = !point.applies(Pointwise::kRandomBits);
      point.member = member;
      point.formula = &formula;
      point.index = static_cast<int>(numbers.size());
      for (int i = 0; i < node.arity(); ++i) point.args[i] = numbers[node.args[i]];
      if (node.kind != ExprNode::Kind::kLoad) {
        numbers.push_back(add(point));
      } else if (node.args[0] == std::ssize(formula.inputs)) {
        numbers.push_back(add_cast(folded, node.dtype));
      } else {
        numbers.push_back(add_load(point, formula.inputs[node.args[0]]));
      }
    }
    return numbers.back();
  }

  int add_product(int member) {
    const Statement& statement = group_.statement(member);
    const int first = add_formula(member, statement.factors[0]);
    if (statement.factors.size() == 1) return first;
    const int second = add_formula(member, statement.factors[1]);
    return add({{ExprNode::Kind::kApply, statement.dtype(), Pointwise::kMul, {first, second}}});
  }

  int add_result(int member, int value) {
    const Statement& statement = group_.statement(member);
    if (folds(statement)) {
      const std::vector<int> kept = axes_of(statement.output);
      const double terms = volume(statement.extents) / volume(statement.extents, kept);
      value =
          add_cast(value, statement.dtype(), statement.fold == Fold::kProduct ? kUnbounded : terms);
      points_[value].axes = 0;
      for (const int axis : kept) points_[value].axes |= only(axis);
    }
    if (statement.epilogue) value = add_formula(member, *statement.epilogue, value);
    points_[value].varies = true;
    return add_cast(value, group_.program().buffers[statement.output.buffer].layout.dtype);
  }

  bool may_skip_in(Fold fold, int value) {
    return fold == Fold::kMax || fold == Fold::kMin
               ? is_uniform(value)
               : fold == Fold::kSum && holds(Claim::kZeroOrNan, value);
  }

  // A proof that fails leaves no premises behind.
  template <class Proof>
  bool attempt(Proof proof) {
    const size_t before = premises_.size();
    if (++steps_ < kMostProofSteps && proof()) return true;
    premises_.resize(before);
    return false;
  }

  bool assume(int point, Premise premise) {
    if (points_[point].is_outer) premises_.emplace_back(point, premise);
    return points_[point].is_outer;
  }

  bool is_uniform(int value) {
    return !points_[value].varies || holds(Claim::kMinusInfinityOrNan, value) ||
           holds(Claim::kZeroOrNan, value);
  }

  // Whether adding it to -inf, or multiplying 0 by it, gives the same at all the positions.
  bool is_harmless(int value) {
    return is_uniform(value) || attempt([&] { return bound_of(value) < kLargestValue; });
  }

  bool holds(Claim claim, int value) {
    const Point& point = points_[value];
    if (!point.is_real()) return false;
    if (point.converts()) return holds(claim, point.args[0]);
    if (point.applies(Pointwise::kWhere)) return holds_of_choice(claim, point);
    return attempt([&] { return claim == Claim::kZeroOrNan ? vanishes(point) : sinks(point); });
  }

  bool chooses_alike(const Point& condition) {
    return !condition.varies || (condition.applies(Pointwise::kLt) &&
                                 is_uniform(condition.args[0]) && is_uniform(condition.args[1]));
  }

  bool holds_of_choice(Claim claim, const Point& choice) {
    const int condition = choice.args[0];
    const auto [_, if_true, if_false, unused] = choice.args;
    const auto holds_of_both = [&, a = if_true, b = if_false] {
      return chooses_alike(points_[condition]) && holds(claim, a) && holds(claim, b);
    };
    if (!points_[condition].varies || !points_[condition].is_outer) return attempt(holds_of_both);
    const auto holds_if = [&](Premise premise, int value) {
      return attempt([&] { return assume(condition, premise) && holds(claim, value); });
    };
    // A mask chooses a constant, whose claim needs no premises of its own.
    return points_[if_true].varies
               ? holds_if(Premise::kFalse, if_false)
               : holds_if(Premise::kTrue, if_true) || holds_if(Premise::kFalse, if_false);
  }

  template <class Proof>
  bool in_either_order(const Point& point, Proof proof) {
    return attempt([&] { return proof(point.args[0], point.args[1]); }) ||
           attempt([&] { return proof(point.args[1], point.args[0]); });
  }

  bool vanishes(const Point& point) {
    const auto is_zero = [&](int value) { return holds(Claim::kZeroOrNan, value); };
    if (point.applies(Pointwise::kExp)) return holds(Claim::kMinusInfinityOrNan, point.args[0]);
    if (point.applies(Pointwise::kDiv))
      return !points_[point.args[1]].varies && is_zero(point.args[0]);
    if (point.applies(Pointwise::kMul)) {
      return in_either_order(point, [&](int a, int b) {
        return !points_[a].is_outer && is_zero(a) && is_harmless(b);
      });
    }
    return point.constant() == 0;
  }

  bool sinks(const Point& point) {
    const auto is_sunk = [&](int value) { return holds(Claim::kMinusInfinityOrNan, value); };
    const auto stays_sunk = [&](int a, int b) { return is_sunk(a) && is_harmless(b); };
    const auto is_scaled = [&](int a, int b) { return points_[b].constant() > 0 && is_sunk(a); };
    if (point.applies(Pointwise::kSub)) return stays_sunk(point.args[0], point.args[1]);
    if (point.applies(Pointwise::kDiv)) return is_scaled(point.args[0], point.args[1]);
    if (point.applies(Pointwise::kMul)) return in_either_order(point, is_scaled);
    if (point.applies(Pointwise::kAdd)) {
      return in_either_order(point, stays_sunk) || in_either_order(point, [&](int a, int b) {
               return may_be_added_mask(points_[a], point) && assume(a, Premise::kMinusInfinity) &&
                      is_harmless(b) && (meets_minus_infinity_ = true);
             });
    }
    meets_minus_infinity_ |= point.constant() == -kUnbounded;
    return point.constant() == -kUnbounded;
  }

  // What differs for every head is far more likely a bias, and too large to search in vain.
  static bool may_be_added_mask(const Point& addend, const Point& sum) {
    return addend.varies && !sum.is_outer &&
           (addend.axes != sum.axes || std::popcount(sum.axes) <= 2);
  }

  // Of the magnitude, everywhere.
  double bound_of(int value) {
    const Point& point = points_[value];
    if (point.dtype == DType::kBool) return 1;
    if (!point.is_real() || point.dtype == DType::kFloat16 || ++steps_ >= kMostProofSteps)
      return kUnbounded;
    double bound = kUnbounded;
    const auto of = [&](int argument) { return bound_of(point.args[argument]); };
    if (point.kind == ExprNode::Kind::kConstant) {
      bound = std::abs(point.constant());
    } else if (assume(value, Premise::kModerate)) {
      bound = kLargestOperand;
    } else if (point.kind == ExprNode::Kind::kCast) {
      bound = point.terms * of(0);
    } else if (point.applies(Pointwise::kAdd) || point.applies(Pointwise::kSub)) {
      bound = of(0) + of(1);
    } else if (point.applies(Pointwise::kMul)) {
      bound = of(0) * of(1);
    } else if (point.applies(Pointwise::kDiv)) {
      bound = of(0) / std::abs(points_[point.args[1]].constant());
    } else if (point.applies(Pointwise::kTanh)) {
      bound = of(0) < kLargestValue ? 1 : kUnbounded;
    }
    return bound < kLargestValue ? bound : kUnbounded;
  }

  // True where the premise is not.
  Need need_of(const Point& point, Premise premise) const {
    FormulaBuilder builder(group_.program().buffers);
    std::vector<int> numbers;
    for (int index = 0; index <= point.index; ++index) {
      const ExprNode& node = point.formula->expr.nodes[index];
      const std::vector<Access>& inputs = point.formula->inputs;
      if (node.kind != ExprNode::Kind::kLoad) {
        numbers.push_back(builder.add(node, numbers));
      } else {
        numbers.push_back(node.args[0] < std::ssize(inputs)
                              ? builder.load(inputs[node.args[0]], node.dtype)
                              : builder.folded(node.dtype));
      }
    }
    int value = numbers.back();
    const DType dtype = carrier_of(point.dtype);
    const auto compared = [&](Pointwise mode, int left, double right) {
      const ExprNode constant = {.kind = ExprNode::Kind::kConstant,
                                 .dtype = dtype,
                                 .bits = converted(&right, DType::kFloat64, dtype)};
      return builder.apply(mode, DType::kBool, left, builder.add(constant, {}));
    };
    value = builder.cast(value, dtype);
    if (premise == Premise::kMinusInfinity) value = compared(Pointwise::kNe, value, -kUnbounded);
    if (premise == Premise::kModerate)
      value = compared(Pointwise::kLe, builder.apply(Pointwise::kAbs, dtype, value, -1),
                       kLargestOperand);
    if (premise == Premise::kTrue || premise == Premise::kModerate)
      value = builder.apply(Pointwise::kNot, DType::kBool, value, -1);
    return {point.member, builder.finish(value), premise != Premise::kModerate};
  }

  const Group& group_;
  int axis_;
  std::vector<Point> points_;
  std::map<int, int> results_;  // Per temporary that has the axis, the point that it holds.
  std::vector<std::pair<int, Premise>> premises_;
  bool meets_minus_infinity_ = false;
  int steps_ = 0;
};

}  // namespace

std::vector<Need> needs_along(const Group& group, int axis) { return Prover(group, axis).run(); }

}  // namespace einjit::jit
