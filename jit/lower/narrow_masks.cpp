#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "jit/ir/formulas.h"
#include "jit/lower/phases.h"

namespace einjit::jit {
namespace {

struct Range {
  double low = 0;
  double high = 0;
};

Range join(Range a, Range b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Range range_of(const void* elements, DType dtype, int64_t count) {
  std::vector<double> values(count);
  convert_loop(dtype, DType::kFloat64)(static_cast<const char*>(elements), item_size(dtype),
                                       reinterpret_cast<char*>(values.data()), sizeof(double),
                                       count);
  const auto [low, high] = std::ranges::minmax(values);
  return {low, high};
}

// Nothing for an op whose meaning differs between integers and floats.
std::optional<Range> range_of(Pointwise mode, Range a, Range b, Range c) {
  switch (mode) {
    case Pointwise::kAdd:
      return Range{a.low + b.low, a.high + b.high};
    case Pointwise::kSub:
      return Range{a.low - b.high, a.high - b.low};
    case Pointwise::kMul: {
      const auto [low, high] =
          std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
      return Range{low, high};
    }
    case Pointwise::kNeg:
      return Range{-a.high, -a.low};
    case Pointwise::kAbs:
      return Range{0, std::max(-a.low, a.high)};
    case Pointwise::kMax:
    case Pointwise::kMin:
      return join(a, b);
    case Pointwise::kWhere:
      return join(b, c);
    default:
      return std::nullopt;
  }
}

// Whether the integer type holds the range without wrapping, and the float type without rounding.
bool is_exact(Range range, DType integer, DType real) {
  const bool is_signed = integer <= DType::kInt64;
  const int integer_bits = static_cast<int>(8 * item_size(integer)) - (is_signed ? 1 : 0);
  const double limit = std::ldexp(1, std::min(integer_bits, real == DType::kFloat32 ? 24 : 53));
  return range.high < limit && (is_signed ? range.low > -limit : range.low >= 0);
}

class Narrower {
 public:
  Narrower(std::vector<Buffer>& buffers, bool may_copy) : buffers_(buffers), may_copy_(may_copy) {}

  void narrow(Formula& formula) {
    const auto is_integral = [&](const ExprNode& node) {
      return is_integer(node.dtype) || integer_constant(formula, node) != nullptr;
    };
    if (is_integer(formula.expr.dtype()) || std::ranges::none_of(formula.expr.nodes, is_integral))
      return;
    DType real = DType::kFloat32;
    for (const ExprNode& node : formula.expr.nodes) {
      if (real_of(node.dtype) == DType::kFloat64) real = DType::kFloat64;
    }
    if (is_exact_in(formula, real)) formula = restated(formula, real);
  }

 private:
  const Buffer* integer_constant(const Formula& formula, const ExprNode& node) const {
    if (node.kind != ExprNode::Kind::kLoad || node.args[0] == formula.inputs.size()) return nullptr;
    const Buffer& buffer = buffers_[formula.inputs[node.args[0]].buffer];
    const bool matches = buffer.role == Buffer::Role::kConstant && is_integer(buffer.layout.dtype);
    return matches && (may_copy_ || buffer.is_index) ? &buffer : nullptr;
  }

  std::optional<Range> integer_range(const Formula& formula, const ExprNode& node,
                                     const std::vector<Range>& ranges) const {
    if (node.kind == ExprNode::Kind::kConstant) return range_of(node.bits.data(), node.dtype, 1);
    if (node.kind == ExprNode::Kind::kLoad) {
      const Buffer* buffer = integer_constant(formula, node);
      if (buffer == nullptr) return std::nullopt;
      if (buffer->is_index) return Range{0, static_cast<double>(buffer->layout.shape[0] - 1)};
      return range_of(buffer->constant.data.get(), buffer->constant.dtype, buffer->constant.size());
    }
    const auto argument = [&](int i) { return i < node.arity() ? ranges[node.args[i]] : Range{}; };
    if (node.kind == ExprNode::Kind::kApply)
      return range_of(node.mode, argument(0), argument(1), argument(2));
    const DType source = formula.expr.nodes[node.args[0]].dtype;
    if (is_inexact(source)) return std::nullopt;
    return source == DType::kBool ? Range{0, 1} : argument(0);
  }

  bool is_exact_in(const Formula& formula, DType real) const {
    std::vector<Range> ranges;
    for (const ExprNode& node : formula.expr.nodes) {
      std::optional<Range> range = Range{};
      if (is_integer(node.dtype)) {
        range = integer_range(formula, node, ranges);
        if (!range || !is_exact(*range, node.dtype, real)) return false;
      }
      ranges.push_back(*range);
    }
    return true;
  }

  int converted_buffer(int buffer, DType dtype) {
    // Kernels convert these as they load them.
    if (buffers_[buffer].is_index) return buffer;
    const auto [entry, is_new] =
        converted_.try_emplace({buffer, dtype}, static_cast<int>(buffers_.size()));
    if (is_new) {
      const Tensor tensor = Tensor::copy_of(buffers_[buffer].constant.view(), dtype);
      buffers_.push_back({.role = Buffer::Role::kConstant,
                          .layout = tensor.view().layout,
                          .constant = tensor,
                          .is_derived = true});
    }
    return entry->second;
  }

  int restated_load(FormulaBuilder& builder, const Formula& formula, const ExprNode& node) {
    if (node.args[0] == formula.inputs.size()) return builder.folded(node.dtype);
    Access access = formula.inputs[node.args[0]];
    if (integer_constant(formula, node) != nullptr)
      access.buffer = converted_buffer(access.buffer, node.dtype);
    return builder.load(access, node.dtype);
  }

  Formula restated(const Formula& formula, DType real) {
    FormulaBuilder builder(buffers_);
    std::vector<int> numbers;
    for (ExprNode node : formula.expr.nodes) {
      const DType written = std::exchange(node.dtype, is_integer(node.dtype) ? real : node.dtype);
      if (node.kind == ExprNode::Kind::kConstant && is_integer(written))
        node.bits = converted(node.bits.data(), written, real);
      int number = node.kind == ExprNode::Kind::kLoad ? restated_load(builder, formula, node)
                                                      : builder.add(node, numbers);
      const bool may_give_minus_zero =
          node.kind == ExprNode::Kind::kApply && is_integer(written) &&
          (node.mode == Pointwise::kMul || node.mode == Pointwise::kNeg);
      if (may_give_minus_zero) {
        const int zero = builder.add({.kind = ExprNode::Kind::kConstant, .dtype = real}, numbers);
        number = builder.apply(Pointwise::kAdd, real, number, zero);
      }
      numbers.push_back(number);
    }
    return builder.finish(numbers.back());
  }

  std::vector<Buffer>& buffers_;
  bool may_copy_;
  std::map<std::pair<int, DType>, int> converted_;
};

}  // namespace

void narrow_masks(Program& program, bool may_copy) {
  Narrower narrower(program.buffers, may_copy);
  for_each_statement(program, [&](Statement& statement) {
    for (Formula& factor : statement.factors) narrower.narrow(factor);
    if (statement.epilogue) narrower.narrow(*statement.epilogue);
  });
}

}  // namespace einjit::jit
