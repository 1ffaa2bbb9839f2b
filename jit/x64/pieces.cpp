#include "jit/x64/pieces.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace einjit::jit::x64 {
namespace {

int64_t length_of(const Expr& expr) {
  int64_t instructions = 0;
  for (const ExprNode& node : expr.nodes)
    instructions += node.kind == ExprNode::Kind::kApply ? instructions_of(node.mode) : 1;
  return instructions;
}

}  // namespace

// The price makes tiles few and even: 4 and 4 rows keep more sums going than 6 and 2.
Pieces::Pieces(std::vector<Piece> list, int lanes)
    : list_(std::move(list)), lanes_(lanes), best_(2 * list_.front().extent) {
  const auto block = static_cast<float>(list_.front().extent);
  std::vector<float> totals(best_.size(), std::numeric_limits<float>::infinity());
  totals[0] = 0;
  for (int64_t left = 1; left < std::ssize(best_); ++left) {
    for (int i = 0; i < std::ssize(list_); ++i) {
      const auto [extent, is_masked] = list_[i];
      if (is_masked ? left > extent || left <= extent - lanes : left < extent) continue;
      const float price = (is_masked ? 1.5F : 1) + (block / static_cast<float>(extent));
      const float total = price + totals[is_masked ? 0 : left - extent];
      if (total >= totals[left]) continue;
      totals[left] = total;
      best_[left] = static_cast<uint8_t>(i);
    }
  }
}

int64_t Pieces::count(int64_t extent, int64_t* counts) const {
  const int64_t block = list_.front().extent;
  counts[0] = std::max<int64_t>((extent / block) - 1, 0);
  for (int64_t left = extent - (counts[0] * block); left > 0;) {
    const int piece = best_[left];
    ++counts[piece];
    if (list_[piece].is_masked) return extent - left;
    left -= list_[piece].extent;
  }
  return extent;
}

PieceChoice::PieceChoice(const Nest& nest, const Expr* epilogue, int vector_axis, int lanes,
                         bool has_narrow_masks, const Dims& blocks)
    : nest_(nest),
      vector_axis_(vector_axis),
      lanes_(lanes),
      is_maskable_(can_mask(has_narrow_masks)),
      folds_(nest.output.axes() != only(nest.rank()) - 1) {
  fit_budget(blocks, length_of(nest.body) + (epilogue ? length_of(*epilogue) : 0));
}

// A real body reads the parts of a complex128 as two strided operands.
bool PieceChoice::can_mask(bool has_narrow_masks) const {
  if (lanes_ == 1) return false;
  const auto allows_masks = [&](const Operand& operand) {
    if (operand.is_index || !has(operand.axes(), vector_axis_)) return true;
    const int64_t item_bytes = item_size(operand.dtype);
    return !has(operand.open_strides | operand.looked_up, vector_axis_) &&
           operand.strides[vector_axis_] == item_bytes && (item_bytes >= 4 || has_narrow_masks) &&
           (item_bytes < 16 || is_complex(nest_.body.dtype()));
  };
  if (is_complex(nest_.output.dtype) && !is_complex(nest_.body.dtype())) return false;
  return std::ranges::all_of(nest_.inputs, allows_masks) && allows_masks(nest_.output);
}

int PieceChoice::transposed_rows(int axis) const {
  if (vector_axis_ < 0 || axis == vector_axis_) return 1;
  int64_t rows = 1;
  for (int number = 0; number <= std::ssize(nest_.inputs); ++number) {
    const Operand& operand = nest_.operand(number);
    const int64_t item_bytes = item_size(operand.dtype);
    if (item_bytes >= 4 && !operand.is_index && has(operand.axes(), vector_axis_) &&
        !has(operand.open_strides, axis) && std::abs(operand.strides[axis]) == item_bytes)
      rows = std::max(rows, 16 / item_bytes);
  }
  return static_cast<int>(rows);
}

// Two neighbouring extents add up to most others, so that few sizes need a lone row.
Dims PieceChoice::row_extents(int axis, int64_t block) const {
  const bool is_brief = has(brief_, axis);
  if (const int rows = transposed_rows(axis); rows > 1)
    return is_brief ? Dims{rows} : Dims{rows, rows - 1, 2};
  if (nest_.folds(axis)) return {};
  if (!folds_) return block > 4 && !is_brief ? Dims{3} : Dims{};
  const int64_t third = ceil_div(block, 3);
  if (is_brief) return {third};
  return {ceil_div(2 * block, 3), third + 1, third, third > 4 ? 3 : 1};
}

std::vector<Piece> PieceChoice::list_of(int axis, int64_t block) const {
  std::vector<Piece> list = {{block}};
  const auto add = [&](int64_t extent) {
    if (extent < list.back().extent) list.push_back({extent});
  };
  if (axis != vector_axis_ || lanes_ == 1) {
    for (const int64_t extent : row_extents(axis, block)) add(extent);
    add(1);
  } else if (!is_maskable_) {
    add(lanes_);
    for (int lanes = has(brief_, axis) ? 4 : lanes_ - 4; lanes > 0; lanes -= 4) add(lanes);
    if (lanes_ == 4) add(2);
    add(1);
  } else if (folds_ && !has(brief_, axis)) {
    // Single vectors would keep too few sums going, so one tile takes all that is left.
    for (int64_t extent = block; extent > 0; extent -= lanes_) list.push_back({extent, true});
  } else {
    add(lanes_);
    list.push_back({lanes_, true});
  }
  return list;
}

Pieces PieceChoice::pieces_of(int axis, int64_t block) const {
  return {list_of(axis, block), axis == vector_axis_ ? lanes_ : 1};
}

void PieceChoice::fit_budget(const Dims& blocks, int64_t operations) {
  constexpr double kMostOperations = 4000;
  while (true) {
    auto total = static_cast<double>(operations);
    int widest = -1;
    double most_growth = 0;
    for (int axis = 0; axis < nest_.rank(); ++axis) {
      const int64_t step = axis == vector_axis_ ? lanes_ : 1;
      const bool is_open = has(nest_.open_extents, axis);
      int64_t points = 0;
      if (is_open) {
        for (const Piece& piece : list_of(axis, blocks[axis]))
          points += ceil_div(piece.extent, step);
      } else {
        points = ceil_div(std::min(nest_.extents[axis], blocks[axis]), step);
      }
      // Most tiles do not unroll their folds.
      total *= static_cast<double>(nest_.folds(axis) ? std::min<int64_t>(points, 2) : points);
      const double growth = static_cast<double>(points * step) / static_cast<double>(blocks[axis]);
      if (is_open && !has(brief_, axis) && growth > most_growth) {
        widest = axis;
        most_growth = growth;
      }
    }
    if (total <= kMostOperations || widest < 0) return;
    brief_ |= only(widest);
  }
}

}  // namespace einjit::jit::x64
