#include "jit/lower/narrow_products.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <limits>
#include <optional>
#include <utility>

#include "jit/ir/formulas.h"
#include "jit/ir/indexing.h"

namespace einjit::jit {
namespace {

using enum Pointwise;

// Below this, further statements cost more than dot products gain.
constexpr double kFewestPoints = 1 << 14;

// A factor as bytes plus an offset that no folded axis moves.
struct ByteFactor {
  Access bytes;
  DType dtype = DType::kInt8;  // Of their buffer.
  std::optional<Formula> offset;
  bool is_flipped = false;

  Formula in_int32() const {
    return is_flipped ? Formula{flipped_byte(dtype), {bytes}} : load_of(bytes, DType::kInt32);
  }
};

class ByteProduct {
 public:
  ByteProduct(Program& program, Statement& statement)
      : program_(program), statement_(statement), dtype_(statement.dtype()) {
    for (int axis = 0; axis < std::ssize(statement.extents); ++axis) {
      if (!moves(statement.output, axis)) folded_.push_back(axis);
    }
  }

  // Adds the statements that must run before it to the program.
  void restate(const Target& target) {
    const std::optional<ByteFactor> left = as_bytes(statement_.factors[0]);
    const std::optional<ByteFactor> right = as_bytes(statement_.factors[1]);
    if (!left || !right || !has_exact_sums()) return;
    std::array factors = {*left, *right};
    const auto is_reused = [&](const ByteFactor& factor) {
      return volume(statement_.extents) >= target.costs.narrow_factor_uses * points_of(factor);
    };
    if ((left->offset && !is_reused(*right)) || (right->offset && !is_reused(*left))) return;
    const int larger = points_of(*left) > points_of(*right) ? 0 : 1;
    const bool suits_tiles = left->dtype == DType::kInt8 && target.leaves_to_onednn(left->dtype) &&
                             is_reused(factors[larger]) &&
                             volume(statement_.extents, folded_) <= kMostTileTerms;
    if (left->dtype == right->dtype && target.generates_dots_of(left->dtype) && !suits_tiles &&
        is_reused(factors[1 - larger]))
      flip(factors[larger]);
    if (dtype_ == DType::kInt32 && !factors[0].offset && !factors[1].offset) return;
    statement_.epilogue = epilogue_for(factors);
    statement_.factors = {factors[0].in_int32(), factors[1].in_int32()};
  }

 private:
  double points_of(const ByteFactor& factor) const {
    return volume(statement_.extents, axes_of(factor.bytes));
  }

  // A type that is no wider than int32 has its low bits, whether it wraps or not.
  bool has_exact_sums() const {
    constexpr double kLargestProduct = 255 * 255;
    const auto is_open = [&](int axis) { return statement_.extents[axis].is_open(); };
    return !folded_.empty() && std::ranges::none_of(folded_, is_open) &&
           (item_size(dtype_) <= 4 || volume(statement_.extents, folded_) * kLargestProduct <=
                                          std::numeric_limits<int32_t>::max());
  }

  std::optional<ByteFactor> loaded_bytes(const Formula& formula) const {
    if (!formula.expr.is_load()) return std::nullopt;
    const Access& access = formula.inputs[0];
    const DType dtype = program_.buffers[access.buffer].layout.dtype;
    const auto is_summed = [&](int axis) { return strides_along(access, axis); };
    if (!is_byte(dtype) || !access.lookups.empty() || !std::ranges::all_of(folded_, is_summed))
      return std::nullopt;
    return ByteFactor{access, dtype};
  }

  std::optional<ByteFactor> as_bytes(const Formula& factor) const {
    const ExprNode& root = factor.expr.nodes.back();
    if (root.kind != ExprNode::Kind::kApply) return loaded_bytes(factor);
    if (root.mode != kAdd && root.mode != kSub) return std::nullopt;
    FormulaBuilder builder(program_.buffers);
    const ExprNode sum = builder.node(builder.append(factor));
    std::optional<ByteFactor> result = loaded_bytes(builder.finish(sum.args[0]));
    const Formula offset = builder.finish(
        root.mode == kAdd ? sum.args[1] : builder.apply(kNeg, dtype_, sum.args[1], -1));
    const auto is_folded = [&](int axis) { return std::ranges::binary_search(folded_, axis); };
    if (!result || std::ranges::any_of(axes_of(offset), is_folded)) return std::nullopt;
    result->offset = offset;
    return result;
  }

  void flip(ByteFactor& factor) const {
    FormulaBuilder builder(program_.buffers);
    int offset = builder.integer(factor.dtype == DType::kInt8 ? -128 : 128, dtype_);
    if (factor.offset) offset = builder.apply(kAdd, dtype_, builder.append(*factor.offset), offset);
    factor.offset = builder.finish(offset);
    factor.is_flipped = true;
  }

  // Adds a statement that sums the factor along the folded axes, and gives the way to its result.
  Access sums_of(const ByteFactor& factor) {
    const std::vector<int> axes = axes_of(factor.bytes);
    std::vector<int> kept;
    std::ranges::set_difference(axes, folded_, std::back_inserter(kept));
    Sizes shape;
    for (const int axis : kept) shape.push_back(statement_.extents[axis]);
    Access sums = access_along(static_cast<int>(program_.buffers.size()), kept);
    program_.buffers.push_back({.layout = {.dtype = DType::kInt32, .shape = std::move(shape)}});
    Statement summing = {
        .factors = {factor.in_int32()}, .output = sums, .origin = statement_.origin};
    keep_axes(summing, statement_.extents, axes);
    program_.steps.emplace_back(std::move(summing));
    return sums;
  }

  // The sum of (a + x) * (b + y) is that of a * b, plus x * sum(b) + y * sum(a) + count * x * y.
  Formula epilogue_for(const std::array<ByteFactor, 2>& factors) {
    FormulaBuilder builder(program_.buffers);
    int sum = builder.cast(builder.folded(DType::kInt32), dtype_);
    for (const int side : {0, 1}) {
      const std::optional<Formula>& offset = factors.at(side).offset;
      const ByteFactor& other = factors.at(1 - side);
      if (!offset) continue;
      int total = builder.load(sums_of(other), dtype_);
      if (side == 1 && other.offset) {
        const int count =
            builder.integer(std::llround(volume(statement_.extents, folded_)), dtype_);
        total = builder.apply(kAdd, dtype_, total,
                              builder.apply(kMul, dtype_, count, builder.append(*other.offset)));
      }
      sum = builder.apply(kAdd, dtype_, sum,
                          builder.apply(kMul, dtype_, builder.append(*offset), total));
    }
    return builder.finish(statement_.epilogue ? builder.append(*statement_.epilogue, sum) : sum);
  }

  Program& program_;
  Statement& statement_;
  DType dtype_;
  std::vector<int> folded_;
};

const Statement* as_product(const Step& step) {
  const auto* statement = std::get_if<Statement>(&step);
  const bool is_product = statement != nullptr && statement->factors.size() == 2 &&
                          !statement->line && !scatters(*statement) &&
                          volume(statement->extents) >= kFewestPoints;
  return is_product ? statement : nullptr;
}

bool is_integer_product(const Step& step) {
  const Statement* statement = as_product(step);
  return statement != nullptr && is_integer(statement->dtype());
}

}  // namespace

void fix_narrow_depths(const Program& program, const Target& target) {
  for (const Step& step : program.steps) {
    const Statement* statement = as_product(step);
    if (statement == nullptr || !statement->extents.is_open() || !target.generates_code()) continue;
    const Sizes& extents = statement->extents;
    std::vector<int> depths;
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      if (extents[axis].is_open() && !moves(statement->output, axis)) depths.push_back(axis);
    }
    const auto is_reused = [&](const Formula& factor) {
      return volume(extents) >= target.costs.narrow_factor_uses * volume(extents, axes_of(factor));
    };
    const auto makes_words = [&](const Formula& factor) {
      return std::ranges::any_of(factor.inputs, [&](const Access& input) {
        const Buffer& buffer = program.buffers[input.buffer];
        const DType dtype = buffer.layout.dtype;
        const auto is_contiguous = [&](int axis) {
          return stride_along(input, buffer, axis) == Size(item_size(dtype));
        };
        return volume(extents, axes_of(input)) == volume(extents, axes_of(factor)) &&
               (is_byte(dtype) ? is_integer(statement->dtype())
                               : factor.expr.is_load() && target.multiplies_words_of(dtype)) &&
               (is_reused(factor) || std::ranges::any_of(depths, is_contiguous));
      });
    };
    if (std::ranges::any_of(statement->factors, is_reused) &&
        std::ranges::all_of(statement->factors, makes_words)) {
      for (const int axis : depths) extents[axis].fix();
    }
  }
}

void multiply_bytes(Program& program, const Target& target) {
  if (!target.generates_code() || std::ranges::none_of(program.steps, is_integer_product)) return;
  for (Step& step : std::exchange(program.steps, {})) {
    if (is_integer_product(step)) ByteProduct(program, std::get<Statement>(step)).restate(target);
    program.steps.push_back(std::move(step));
  }
}

}  // namespace einjit::jit
