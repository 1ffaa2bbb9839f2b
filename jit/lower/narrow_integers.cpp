#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <optional>
#include <utility>

#include "jit/ir/formulas.h"
#include "jit/lower/phases.h"

namespace einjit::jit {
namespace {

// Bounds on an integer. Large ones are rounded, and say no more than that it is large.
struct Range {
  double low = 0;
  double high = 0;

  bool holds(Range part) const { return low <= part.low && part.high <= high; }
};

Range hull(std::initializer_list<double> values) { return {std::min(values), std::max(values)}; }

Range limits_of(DType dtype) {
  if (dtype == DType::kBool) return {0, 1};
  const double count = std::ldexp(1, static_cast<int>(8 * item_size(dtype)));
  return dtype <= DType::kInt64 ? Range{-count / 2, (count / 2) - 1} : Range{0, count - 1};
}

Range range_of(const void* elements, DType dtype, int64_t count) {
  std::vector<double> values(count);
  convert_loop(dtype, DType::kFloat64)(static_cast<const char*>(elements), item_size(dtype),
                                       reinterpret_cast<char*>(values.data()), sizeof(double),
                                       count);
  const auto [low, high] = std::ranges::minmax(values);
  return {low, high};
}

Range range_of(const Sizes& elements) {
  return {static_cast<double>(std::ranges::min(elements, {}, &Size::least).least()),
          static_cast<double>(std::ranges::max(elements, {}, &Size::most).most())};
}

// Of the result, if it did not wrap.
std::optional<Range> range_of(Pointwise mode, Range a, Range b, Range c) {
  const double size = std::max(-a.low, a.high);
  const auto over = [&](double divisor) {
    return hull({0, std::floor(a.low / divisor), std::floor(a.high / divisor)});
  };
  switch (mode) {
    case Pointwise::kAdd:
      return Range{a.low + b.low, a.high + b.high};
    case Pointwise::kSub:
      return Range{a.low - b.high, a.high - b.low};
    case Pointwise::kMul:
      return hull({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
    case Pointwise::kFloorDiv:
      return b.low > 0 ? over(b.low) : Range{-size, size};
    case Pointwise::kMod:
      return hull({0, std::min(b.low + 1, 0.0), std::max(b.high - 1, 0.0)});
    case Pointwise::kNeg:
      return Range{-a.high, -a.low};
    case Pointwise::kAbs:
      return Range{0, size};
    case Pointwise::kMax:
    case Pointwise::kMin:
      return hull({a.low, a.high, b.low, b.high});
    case Pointwise::kWhere:
      return hull({b.low, b.high, c.low, c.high});
    case Pointwise::kAnd:
      if (a.low < 0 && b.low < 0) return std::nullopt;
      return Range{0, std::min(a.low < 0 ? b.high : a.high, b.low < 0 ? a.high : b.high)};
    case Pointwise::kOr:
    case Pointwise::kXor:
      if (a.low < 0 || b.low < 0) return std::nullopt;
      return Range{0, a.high + b.high};
    case Pointwise::kShiftLeft: {
      const double factor = std::exp2(std::clamp(b.high, 0.0, 64.0));
      return hull({0, a.low * factor, a.high * factor});
    }
    case Pointwise::kShiftRight:
      return over(std::exp2(std::clamp(b.low, 0.0, 64.0)));
    default:
      return std::nullopt;
  }
}

class Narrower {
 public:
  Narrower(const Formula& formula, const std::vector<Buffer>& buffers)
      : formula_(formula), nodes_(formula.expr.nodes), buffers_(buffers), builder_(buffers) {}

  std::optional<Formula> run() {
    for (const ExprNode& node : nodes_) {
      constexpr Range kExact = {-0x1p52, 0x1p52};
      const std::optional<Range> range = is_integer(node.dtype) ? find_range(node) : std::nullopt;
      const bool is_known = range && kExact.holds(*range) && limits_of(node.dtype).holds(*range);
      ranges_.push_back(is_known ? *range : limits_of(node.dtype));
      narrowed_.push_back(takes_words(node, is_known) ? in_words(node) : -1);
      numbers_.push_back(restated(node));
    }
    if (std::ranges::max(narrowed_) < 0) return std::nullopt;
    return builder_.finish(numbers_.back());
  }

 private:
  bool is_folded_value(const ExprNode& load) const {
    return load.args[0] == std::ssize(formula_.inputs);
  }

  std::optional<Range> find_range(const ExprNode& node) const {
    if (node.kind == ExprNode::Kind::kConstant) return range_of(node.bits.data(), node.dtype, 1);
    if (node.kind == ExprNode::Kind::kLoad) {
      if (is_folded_value(node)) return std::nullopt;
      const Buffer& buffer = buffers_[formula_.inputs[node.args[0]].buffer];
      if (is_inexact(buffer.layout.dtype)) return std::nullopt;
      if (buffer.is_index) return Range{0, static_cast<double>(buffer.layout.shape[0] - 1)};
      if (buffer.role != Buffer::Role::kConstant) return limits_of(buffer.layout.dtype);
      if (!buffer.elements.empty()) return range_of(buffer.elements);
      return range_of(buffer.constant.data.get(), buffer.constant.dtype, buffer.constant.size());
    }
    const auto range = [&](int i) { return i < node.arity() ? ranges_[node.args[i]] : Range{}; };
    if (node.kind == ExprNode::Kind::kApply)
      return range_of(node.mode, range(0), range(1), range(2));
    if (is_inexact(nodes_[node.args[0]].dtype)) return std::nullopt;
    return range(0);
  }

  bool is_small(int value) const {
    return is_integer(nodes_[value].dtype) && limits_of(DType::kInt32).holds(ranges_[value]);
  }

  // Whether the node at hand gives the same from int32 arguments, and is better off with them.
  bool takes_words(const ExprNode& node, bool has_known_range) const {
    if (node.arity() == 0) return false;
    for (int i = 0; i < node.arity(); ++i) {
      const bool is_a_condition = node.kind == ExprNode::Kind::kApply && is_condition(node.mode, i);
      if (!is_a_condition && !is_small(node.args[i])) return false;
    }
    const DType argument = nodes_[node.args[node.arity() - 1]].dtype;
    // Where all is narrow, the portable kernels keep it so.
    if (argument == DType::kInt32 ||
        std::max(item_size(argument), item_size(nodes_.back().dtype)) < 4)
      return false;
    if (!is_integer(node.dtype)) return true;
    return has_known_range && limits_of(DType::kInt32).holds(ranges_.back());
  }

  int word_for(int value) {
    if (narrowed_[value] >= 0) return narrowed_[value];
    ExprNode node = nodes_[value];
    if (node.kind != ExprNode::Kind::kConstant)
      return builder_.cast(numbers_[value], DType::kInt32);
    node.bits = converted(node.bits.data(), node.dtype, DType::kInt32);
    node.dtype = DType::kInt32;
    return builder_.add(node, numbers_);
  }

  int in_words(ExprNode node) {
    if (node.kind == ExprNode::Kind::kCast) return word_for(node.args[0]);
    std::vector<int> arguments;
    for (int i = 0; i < node.arity(); ++i) {
      const int value = std::exchange(node.args[i], i);
      arguments.push_back(is_condition(node.mode, i) ? numbers_[value] : word_for(value));
    }
    if (is_integer(node.dtype)) node.dtype = DType::kInt32;
    return builder_.add(node, arguments);
  }

  int restated(const ExprNode& node) {
    if (narrowed_.back() >= 0) return builder_.cast(narrowed_.back(), node.dtype);
    if (node.kind != ExprNode::Kind::kLoad) return builder_.add(node, numbers_);
    return is_folded_value(node) ? builder_.folded(node.dtype)
                                 : builder_.load(formula_.inputs[node.args[0]], node.dtype);
  }

  const Formula& formula_;
  const std::vector<ExprNode>& nodes_;
  const std::vector<Buffer>& buffers_;
  FormulaBuilder builder_;
  // For each node so far.
  std::vector<Range> ranges_;  // Only an integer's or a bool's means anything.
  std::vector<int> narrowed_;  // Its number as computed from int32 arguments, or -1.
  std::vector<int> numbers_;   // Its number in its own type.
};

void narrow(Formula& formula, const std::vector<Buffer>& buffers) {
  const auto is_integral = [](const ExprNode& node) { return is_integer(node.dtype); };
  if (formula.expr.is_load() || std::ranges::none_of(formula.expr.nodes, is_integral)) return;
  if (std::optional<Formula> narrower = Narrower(formula, buffers).run())
    formula = std::move(*narrower);
}

}  // namespace

void narrow_integers(Program& program) {
  for_each_statement(program, [&](Statement& statement) {
    for (Formula& factor : statement.factors) narrow(factor, program.buffers);
    if (statement.epilogue) narrow(*statement.epilogue, program.buffers);
  });
}

}  // namespace einjit::jit
