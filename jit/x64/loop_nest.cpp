#include <algorithm>
#include <cstdio>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/error.h"
#include "jit/kernel/epilogue.h"
#include "jit/kernel/kernel.h"
#include "jit/kernel/lane_type.h"
#include "jit/kernel/loops.h"
#include "jit/kernel/open_sizes.h"
#include "jit/runtime/code_memory.h"
#include "jit/x64/assembler.h"
#include "jit/x64/register_allocator.h"
#include "jit/x64/register_tile.h"
#include "jit/x64/split_complex.h"

namespace einjit::jit {
namespace x64 {
namespace {

bool folds_anything(const Nest& nest) {
  return nest.may_accumulate || nest.output.axes() != only(nest.rank()) - 1;
}

// Emits the loops around the register tiles. An axis that its tile does not divide is followed by
// a copy of the inner loops for the remainder, so the tiles themselves never test a bound.
class LoopEmitter {
 public:
  LoopEmitter(const Nest& nest, const Expr* epilogue, const Tiling& tiling, VectorFormat format)
      : nest_(nest),
        epilogue_(epilogue),
        tiling_(tiling),
        format_(format),
        operands_(static_cast<int>(nest.inputs.size()) + 1),
        tile_(nest.rank(), 1),
        origins_(operands_, 0),
        loop_of_(nest.rank(), 0),
        lookups_(nest, blocks(), origins_) {
    for (int axis = 0; axis < nest.rank(); ++axis) order_.push_back(axis);
    const auto folded =
        std::ranges::stable_partition(order_, [&](int axis) { return !nest.folds(axis); });
    first_folded_ = static_cast<int>(folded.begin() - order_.begin());
    int loops = 0;
    for (int level = nest.rank() - 1; level >= 0; --level) {
      if (nest.extents[order_[level]] >= 2 * block_of(order_[level])) loop_of_[level] = loops++;
    }
    as_ = std::make_unique<Assembler>(format, operands_, loops, tiling.lookahead_entries > 0,
                                      lookups_);
  }

  // The image lasts until this thread generates another.
  Assembler::Image emit() {
    emit_loops(0, first_folded_, &LoopEmitter::emit_tile);
    if (tiling_.stream_output) as_->sfence();
    return as_->finish();
  }

 private:
  using Body = void (LoopEmitter::*)();

  int64_t block_of(int axis) const {
    if (has(sequential_axes(nest_, tiling_.vector_axis), axis)) return 1;
    const int64_t unroll = axis < std::ssize(tiling_.unroll) ? tiling_.unroll[axis] : 1;
    return unroll * (axis == tiling_.vector_axis ? lanes_of(nest_, tiling_, format_) : 1);
  }
  Dims blocks() const {
    Dims extents(nest_.rank());
    for (int axis = 0; axis < nest_.rank(); ++axis) extents[axis] = block_of(axis);
    return extents;
  }
  int64_t stride(int operand, int axis) const {
    return (operand + 1 == operands_ ? nest_.output : nest_.inputs[operand]).strides[axis];
  }
  void move_pointers(int axis, int64_t elements) {
    for (int operand = 0; operand < operands_; ++operand)
      as_->advance_pointer(operand, elements * stride(operand, axis));
  }
  void move_origins(int axis, int64_t elements) {
    for (int operand = 0; operand < operands_; ++operand)
      origins_[operand] += elements * stride(operand, axis);
  }
  RegisterTile tile() const { return {nest_, tiling_, lookups_, format_, tile_, origins_}; }
  void emit_code(const VectorCode& code, int reserved) {
    as_->begin_block();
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
        nest_.folds(tiling_.vector_axis) || lookups_.any())
      return false;
    int64_t sums = rows * tiling_.partial_sums;
    int64_t terms = 1;
    for (int other = 0; other < std::ssize(tiling_.unroll); ++other) {
      if (nest_.folds(other)) terms *= nest_.extents[other];
      if (!nest_.folds(other) && other != axis) sums *= tiling_.unroll[other];
    }
    return sums < kSumsInFlight && terms >= kLongSum;
  }

  void emit_loops(int level, int end, Body body) {
    if (level == end) return (this->*body)();
    const int axis = order_[level];
    const int64_t block = block_of(axis);
    const int64_t count = (nest_.extents[axis] / block) - (evens_out(axis) ? 1 : 0);
    tile_[axis] = block;
    if (count > 1) {
      const uint8_t* start = as_->begin_loop(loop_of_[level], count);
      emit_loops(level + 1, end, body);
      move_pointers(axis, block);
      as_->end_loop(loop_of_[level], start);
      move_pointers(axis, -count * block);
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
    tile_[axis] = 1;
  }

  void look_ahead() { as_->look_ahead(tiling_.lookahead_entries, tiling_.lookahead_lines); }

  void emit_fold() {
    look_ahead();
    const RegisterTile current = tile();
    emit_code(current.fold_into_accumulators(), current.accumulators());
  }

  void emit_tile() {
    const RegisterTile current = tile();
    if (!folds_anything(nest_)) {
      look_ahead();
      return emit_code(current.compute_and_store(), 0);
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
  int operands_;
  Dims tile_;
  Dims origins_;
  std::vector<int> order_;
  std::vector<int> loop_of_;
  Lookups lookups_;
  int first_folded_ = 0;
  std::unique_ptr<Assembler> as_;
};

class GeneratedKernel final : public Kernel {
 public:
  GeneratedKernel(std::shared_ptr<const void> code, const Assembler::Image& image)
      : code_(std::move(code)) {
    const auto* entry = static_cast<const uint8_t*>(code_.get()) + image.entry;
    entry_ = reinterpret_cast<Entry>(const_cast<uint8_t*>(entry));
    backend_ = Backend::kXbyak;
    cached_bytes_ = code_footprint(std::ssize(image.bytes));
  }

 private:
  std::shared_ptr<const void> code_;
};

void dump(const Assembler::Image& image) {
  std::string text =
      concat("kernel of ", image.bytes.size(), " bytes, entry at ", image.entry, ": ");
  for (const uint8_t byte : image.bytes) {
    text += "0123456789abcdef"[byte >> 4];
    text += "0123456789abcdef"[byte & 15];
  }
  debug_log(text);
}

KernelPtr generate(const Nest& nest, const Tiling& tiling, Isa isa, DType lane,
                   const Expr* epilogue = nullptr) {
  if (has_open_sizes(nest, tiling)) throw Declined("it has open sizes");
  const bool avx512 = isa == Isa::kAvx512;
  const int width = tiling.vector_axis < 0 ? 16 : std::min(tiling.vector_bytes, avx512 ? 64 : 32);
  const Assembler::Image image =
      LoopEmitter(nest, epilogue, tiling, {avx512, real_of(lane) == DType::kFloat64, width}).emit();
  if (is_debugging(4)) dump(image);
  std::shared_ptr<const void> code = install_code(image.bytes);
  if (!code) throw Declined("executable memory is refused");
  return std::make_shared<GeneratedKernel>(std::move(code), image);
}

Nest as_copy_of(DType lane, Nest nest) {
  nest.inputs[nest.body.nodes[0].args[0]].dtype = lane;
  nest.body.nodes[0].dtype = lane;
  nest.output.dtype = lane;
  return nest;
}

bool has_complex_inside(const Nest& nest) {
  const auto is_of_complex = [](const auto& value) { return is_complex(value.dtype); };
  return !is_complex(nest.body.dtype()) && (std::ranges::any_of(nest.inputs, is_of_complex) ||
                                            std::ranges::any_of(nest.body.nodes, is_of_complex));
}

Nest in_real_parts(Nest nest) {
  nest.body = split_complex(nest.body, nest.inputs);
  return nest;
}

template <class Generate>
KernelPtr unless_declined(std::string& declined, Generate generate) {
  try {
    return generate();
  } catch (const Declined& reason) {
    declined = reason.what();
  } catch (const Xbyak::Error& error) {
    if (static_cast<int>(error) != Xbyak::ERR_CODE_IS_TOO_BIG)
      throw InternalError(concat("Xbyak: ", error.what()));
    declined = "its code is too large";
  }
  return nullptr;
}

}  // namespace
}  // namespace x64

KernelPtr compile_xbyak(const Nest& nest, const Tiling& tiling, Isa isa, std::string& declined) {
  const bool folds = x64::folds_anything(nest);
  const std::optional<DType> lane = lane_type(nest.body, nest.inputs, nest.output, folds);
  return x64::unless_declined(declined, [&] {
    if (isa == Isa::kPortable) throw x64::Declined("no vector instructions to generate");
    if (tiling.vector_axis >= 0 && has(nest.output.repeating_axes(), tiling.vector_axis))
      throw x64::Declined("the lanes of one vector might go to the same element");
    if (!lane) throw x64::Declined("its types do not fit vector lanes");
    if (folds && is_complex(*lane) && (nest.fold == Fold::kMax || nest.fold == Fold::kMin)) {
      throw x64::Declined("complex values are not ordered lane by lane");
    }
    if (item_size(*lane) == item_size(nest.output.dtype) &&
        is_plain_copy(nest.body, nest.inputs, nest.output, folds)) {
      return x64::generate(x64::as_copy_of(*lane, nest), tiling, isa, *lane);
    }
    if (x64::has_complex_inside(nest))
      return x64::generate(x64::in_real_parts(nest), tiling, isa, *lane);
    return x64::generate(nest, tiling, isa, *lane);
  });
}

KernelPtr compile_with_epilogue(const Nest& nest, const Expr& epilogue, const Tiling& tiling,
                                Isa isa, std::string& declined) {
  return x64::unless_declined(declined, [&] {
    if (!x64::folds_anything(nest) || tiling.vector_axis < 0)
      throw x64::Declined("it has no vectors of sums");
    return x64::generate(nest, tiling, isa, nest.body.dtype(), &epilogue);
  });
}

}  // namespace einjit::jit
