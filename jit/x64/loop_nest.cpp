#include "jit/x64/loop_nest.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "jit/kernel/loops.h"
#include "jit/x64/pieces.h"
#include "jit/x64/register_allocator.h"
#include "jit/x64/register_tile.h"

namespace einjit::jit::x64 {
namespace {

// Emits the loops around the register tiles. An axis that its tile does not divide is followed by
// a copy of the inner loops for the remainder, so the tiles themselves never test a bound. An
// open axis has such a copy for each of its pieces.
class LoopEmitter {
 public:
  LoopEmitter(const Nest& nest, const Expr* epilogue, const Tiling& tiling, VectorFormat format,
              Arguments& arguments)
      : nest_(nest),
        epilogue_(epilogue),
        tiling_(tiling),
        format_(format),
        arguments_(arguments),
        operands_(static_cast<int>(nest.inputs.size()) + 1),
        tile_(nest.rank(), 1),
        origins_(operands_, 0),
        moves_(arguments.any() ? operands_ : 0),
        loop_of_(nest.rank(), 0),
        rows_(nest, tiling, blocks(), origins_) {
    for (int axis = 0; axis < nest.rank(); ++axis) order_.push_back(axis);
    const auto folded = std::stable_partition(order_.begin(), order_.end(),
                                              [&](int axis) { return !nest.folds(axis); });
    first_folded_ = static_cast<int>(folded - order_.begin());
    int loops = 0;
    for (int level = nest.rank() - 1; level >= 0; --level) {
      if (is_looped(order_[level])) loop_of_[level] = loops++;
    }
    if (nest.open_extents != 0)
      choice_.emplace(nest, epilogue, tiling.vector_axis, lanes_of(nest, tiling, format),
                      format.avx512, blocks());
    as_ = std::make_unique<Assembler>(format, operands_, loops, tiling.lookahead_entries > 0, rows_,
                                      arguments);
  }

  Assembler::Image emit() {
    emit_loops(0, first_folded_, &LoopEmitter::emit_tile);
    if (tiling_.stream_output) as_->sfence();
    return as_->finish();
  }

 private:
  using Body = void (LoopEmitter::*)();

  int64_t step_of(int axis) const {
    return axis == tiling_.vector_axis ? lanes_of(nest_, tiling_, format_) : 1;
  }
  int64_t block_of(int axis) const {
    if (has(sequential_axes(nest_, tiling_.vector_axis), axis)) return 1;
    const int64_t unroll = axis < std::ssize(tiling_.unroll) ? tiling_.unroll[axis] : 1;
    return unroll * step_of(axis);
  }
  Dims blocks() const {
    Dims extents(nest_.rank());
    for (int axis = 0; axis < nest_.rank(); ++axis) extents[axis] = block_of(axis);
    return extents;
  }
  bool is_open(int axis) const { return has(nest_.open_extents, axis); }
  bool is_looped(int axis) const {
    return is_open(axis) || nest_.extents[axis] >= 2 * block_of(axis);
  }
  bool counts_iterations() const { return arguments_.any() && tiling_.lookahead_entries > 0; }

  // The small tiles at the ends of open axes are many and do little of the work, so they unroll
  // their folds only as far as partial sums and transpositions need.
  int64_t current_block_of(int axis) const {
    constexpr double kLargeShare = 0.7;
    const int64_t block = block_of(axis);
    if (!choice_ || !nest_.folds(axis) || !is_looped(axis) || choice_->transposes(axis))
      return block;
    double share = 1;
    for_each_axis(nest_.open_extents & nest_.output.axes(), [&](int kept) {
      share *= static_cast<double>(tile_[kept]) / static_cast<double>(block_of(kept));
    });
    return share >= kLargeShare ? block : std::min(block, tiling_.partial_sums * step_of(axis));
  }

  Multiple stride(int operand, int axis) const {
    const Operand& own = nest_.operand(operand);
    if (has(own.open_strides, axis)) return {1, argument_in(own.strides[axis])};
    return {own.strides[axis]};
  }
  // Open moves wait, so that a loop's rewind and the step of the loop around it are one addition.
  void move_pointer(int operand, Multiple bytes) {
    if (!arguments_.any()) return as_->advance_pointer(operand, bytes, false);
    if (bytes.factor != 0) moves_[operand].push_back(bytes);
  }
  void settle_pointers() {
    for (int operand = 0; operand < std::ssize(moves_); ++operand) {
      as_->advance_pointer(operand, arguments_.sum(moves_[operand]), is_hot_);
      moves_[operand].clear();
    }
  }
  void move_pointers(int axis, Multiple elements) {
    for (int operand = 0; operand < operands_; ++operand)
      move_pointer(operand, arguments_.product(elements, stride(operand, axis)));
  }
  // An origin is a constant, so along an open stride the pointer moves in its place.
  void move_origins(int axis, int64_t elements) {
    for (int operand = 0; operand < operands_; ++operand) {
      const Multiple bytes = arguments_.product({elements}, stride(operand, axis));
      if (bytes.is_constant()) {
        origins_[operand] += bytes.factor;
      } else {
        move_pointer(operand, bytes);
      }
    }
  }
  RegisterTile tile() const {
    return {nest_, tiling_, rows_, format_, tile_, origins_, is_masked_};
  }
  void emit_code(const VectorCode& code, int reserved, bool is_hot = false) {
    as_->begin_block(is_hot);
    emit_block(*as_, code, reserved);
  }

  // The few sums of a product's last rows would wait for each other, so they share the rows of the
  // tile before them: 6 and 2 become 4 and 4.
  bool evens_out(int axis) const {
    constexpr int64_t kSumsInFlight = 8;
    constexpr int64_t kLongSum = 64;
    const int64_t block = block_of(axis);
    const int64_t rows = nest_.extents[axis] % block;
    if (rows == 0 || 2 * rows >= block || nest_.extents[axis] < block || nest_.folds(axis) ||
        tiling_.vector_axis < 0 || axis == tiling_.vector_axis ||
        nest_.folds(tiling_.vector_axis) || rows_.has_lookups())
      return false;
    int64_t sums = rows * tiling_.partial_sums;
    int64_t terms = 1;
    for (int other = 0; other < std::ssize(tiling_.unroll); ++other) {
      if (nest_.folds(other)) terms *= is_open(other) ? kLongSum : nest_.extents[other];
      if (!nest_.folds(other) && other != axis) sums *= tiling_.unroll[other];
    }
    return sums < kSumsInFlight && terms >= kLongSum;
  }

  void emit_loops(int level, int end, Body body) {
    if (level == end) return (this->*body)();
    const int axis = order_[level];
    is_open(axis) ? emit_open_axis(level, end, body) : emit_constant_axis(level, end, body);
    tile_[axis] = 1;
  }

  // The levels within this one, which will run `count` times.
  void emit_inner_loops(int level, int end, Body body, Multiple count) {
    const Multiple outer_runs = runs_;
    if (counts_iterations()) runs_ = arguments_.product(runs_, count);
    emit_loops(level + 1, end, body);
    runs_ = outer_runs;
  }

  // Leaves the pointers past the last tile.
  void emit_loop(int level, int end, Body body, Multiple count) {
    const int axis = order_[level];
    settle_pointers();
    const uint8_t* start = as_->begin_loop(loop_of_[level], count);
    emit_inner_loops(level, end, body, count);
    move_pointers(axis, {tile_[axis]});
    settle_pointers();
    as_->end_loop(loop_of_[level], start);
  }

  const Arguments::Cut& cut_of(int axis) {
    const std::pair key(axis, current_block_of(axis));
    if (const auto known = cuts_.find(key); known != cuts_.end()) return known->second;
    const Argument extent = argument_in(nest_.extents[axis]);
    return cuts_.emplace(key, arguments_.add_cut(choice_->pieces_of(axis, key.second), extent))
        .first->second;
  }

  void emit_open_axis(int level, int end, Body body) {
    const int axis = order_[level];
    const Arguments::Cut& cut = cut_of(axis);
    const std::span<const Piece> pieces = cut.pieces.list();
    const bool was_hot = is_hot_;
    settle_pointers();
    for (int i = 0; i < std::ssize(pieces); ++i) {
      const Multiple count = {1, cut.count_of(i)};
      const size_t start = as_->begin_unless_zero(count.argument);
      tile_[axis] = pieces[i].extent;
      if (pieces[i].is_masked) {
        is_masked_ = true;
        emit_inner_loops(level, end, body, count);
        settle_pointers();
        is_masked_ = false;
      } else {
        emit_loop(level, end, body, count);
      }
      as_->end_unless_zero(start);
      is_hot_ = false;
    }
    is_hot_ = was_hot;
    move_pointers(axis, {-1, cut.covered});
  }

  void emit_constant_axis(int level, int end, Body body) {
    const int axis = order_[level];
    const int64_t block = current_block_of(axis);
    const int64_t count = (nest_.extents[axis] / block) - (evens_out(axis) ? 1 : 0);
    tile_[axis] = block;
    if (count > 1) {
      emit_loop(level, end, body, {count});
      move_pointers(axis, {-count * block});
    } else if (count == 1) {
      emit_loops(level + 1, end, body);
    }
    for (int64_t done = count * block; done < nest_.extents[axis];) {
      const int64_t left = nest_.extents[axis] - done;
      const int64_t rows = tile_[axis] = left > block ? ceil_div(left, 2) : left;
      move_origins(axis, done);
      emit_loops(level + 1, end, body);
      move_origins(axis, -done);
      done += rows;
    }
  }

  void look_ahead() {
    as_->look_ahead(tiling_.lookahead_entries, tiling_.lookahead_lines);
    if (counts_iterations()) arguments_.add_iterations(runs_);
  }

  void emit_fold() {
    settle_pointers();
    look_ahead();
    const RegisterTile current = tile();
    emit_code(current.fold_into_accumulators(), current.accumulators(), true);
  }

  // What the folds leave to be moved does not concern the stores.
  void emit_tile() {
    settle_pointers();
    const RegisterTile current = tile();
    if (!folds_anything(nest_)) {
      look_ahead();
      return emit_code(current.compute_and_store(), 0, true);
    }
    if (current.accumulators() >= as_->register_count())
      throw Declined("the register tile is too large");
    emit_code(current.clear_accumulators(), current.accumulators());
    emit_loops(first_folded_, nest_.rank(), &LoopEmitter::emit_fold);
    if (epilogue_ != nullptr) return emit_code(current.store_through(*epilogue_), 0);
    if (!nest_.may_accumulate) return emit_code(current.store_accumulators(false), 0);

    Xbyak::Label accumulate;
    Xbyak::Label done;
    as_->jump_if_accumulating(accumulate);
    emit_code(current.store_accumulators(false), 0);
    as_->jmp(done, Assembler::T_NEAR);
    as_->L(accumulate);
    emit_code(current.store_accumulators(true), 0);
    as_->L(done);
  }

  const Nest& nest_;
  const Expr* epilogue_;
  const Tiling& tiling_;
  VectorFormat format_;
  Arguments& arguments_;
  int operands_;
  Dims tile_;
  bool is_masked_ = false;
  Multiple runs_;  // Of the code being emitted, in one call. Only a lookahead needs it.
  Dims origins_;
  std::vector<std::vector<Multiple>> moves_;  // Per operand, those that wait.
  bool is_hot_ = true;                        // Within the first piece of each open axis.
  std::vector<int> order_;
  std::vector<int> loop_of_;
  TileRows rows_;
  std::optional<PieceChoice> choice_;
  std::map<std::pair<int, int64_t>, Arguments::Cut> cuts_;  // By axis and block.
  int first_folded_ = 0;
  std::unique_ptr<Assembler> as_;
};

}  // namespace

Assembler::Image emit_nest(const Nest& nest, const Expr* epilogue, const Tiling& tiling,
                           VectorFormat format, Arguments& arguments) {
  return LoopEmitter(nest, epilogue, tiling, format, arguments).emit();
}

}  // namespace einjit::jit::x64
