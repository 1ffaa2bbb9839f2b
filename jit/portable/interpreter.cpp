#include <algorithm>
#include <array>
#include <cstring>

#include "jit/portable/block_program.h"
#include "jit/portable/looked_up.h"
#include "jit/portable/portable.h"

namespace einjit::jit::portable {
namespace {

using Kind = ExprNode::Kind;

constexpr int64_t kStackBytes = 32 << 10;
// Rows narrower than this are folded together, since a call for each would cost more.
constexpr int64_t kNarrowRow = 16;
// After this many blocks a sum starts afresh, since rounding errors grow with a run's length.
constexpr int64_t kLongestRun = 128;

int64_t bytes_of_pointers(const BlockProgram& program) {
  return (program.operands + std::ssize(program.instructions)) *
         static_cast<int64_t>(sizeof(char*));
}

int64_t memory_needed(const BlockProgram& program) {
  return (program.slots * program.slot_bytes) + bytes_of_pointers(program);
}

// The state of one call. A fold keeps a whole block of partial results and reduces it pairwise at
// the end, which is both quick and accurate.
class Run {
 public:
  Run(const BlockProgram& program, char* const* pointers, bool accumulate, char* memory)
      : program_(program),
        blocks_(memory),
        pointers_(reinterpret_cast<char**>(memory + program.slots * program.slot_bytes)),
        values_(pointers_ + program.operands),
        item_bytes_(item_size(program.store_output.held)),
        accumulate_(accumulate) {
    std::copy_n(pointers, program.operands, pointers_);
  }

  void run() {
    if (program_.is_direct) {
      const Port& input = program_.instructions[0].port;
      walk(program_.output_loops,
           [&] { program_.direct_copy(view(input), view(program_.store_output), shape_); });
      return;
    }
    fill_constants();
    walk(program_.output_loops, [this] { produce_block(); });
  }

 private:
  char* slot(int index) const { return blocks_ + index * program_.slot_bytes; }

  BlockView view(const Port& port) const {
    return {pointers_[port.operand], port.row_stride, port.column_stride};
  }

  BlockView dense(char* data, DType dtype) const {
    return BlockView::dense(data, shape_, item_size(dtype));
  }

  template <class Visit>
  void walk(std::span<const BlockLoop> loops, const Visit& visit) {
    if (loops.empty()) return visit();
    const auto& [loop, role, step] = loops.front();
    for (int64_t done = 0; done < loop.extent; done += step) {
      const int64_t count = std::min(step, loop.extent - done);
      if (role == BlockLoop::Role::kRows) shape_.rows = count;
      if (role == BlockLoop::Role::kColumns) shape_.columns = count;
      walk(loops.subspan(1), visit);
      advance(loop, count);
    }
    advance(loop, -loop.extent);
  }

  void advance(const NestLoop& loop, int64_t steps) {
    for (int i = 0; i < program_.operands; ++i) pointers_[i] += steps * loop.strides[i];
  }

  void fill_constants() {
    for (const Instruction& instruction : program_.instructions) {
      if (instruction.node.kind != Kind::kConstant) continue;
      auto bits = instruction.node.bits;
      instruction.cast({reinterpret_cast<char*>(bits.data()), 0, 0},
                       {slot(instruction.slot), 0, item_size(instruction.node.dtype)},
                       {1, program_.block.size()});
    }
  }

  // Whether the operand's own memory can stand for the block.
  bool is_usable_in_place(const Port& port) const {
    const auto address = reinterpret_cast<uintptr_t>(pointers_[port.operand]);
    return port.stored == port.held && !port.swapped && !port.is_index && port.tables.empty() &&
           (address & (item_size(real_of(port.held)) - 1)) == 0 &&
           view(port).is_dense(shape_, item_size(port.held));
  }

  template <class Integer>
  void write_indices(const Port& port, char* block) const {
    constexpr auto kBytes = static_cast<int64_t>(sizeof(Integer));
    const BlockView source = view(port);
    const auto step = static_cast<Integer>(source.column_stride / kBytes);
    auto* next = reinterpret_cast<Integer*>(block);
    for (int64_t row = 0; row < shape_.rows; ++row) {
      const auto first = static_cast<Integer>(
          (reinterpret_cast<uintptr_t>(source.at(row, 0)) - kIndexOrigin) / kBytes);
      for (Integer column = 0; column < shape_.columns; ++column) *next++ = first + (column * step);
    }
  }

  char* load(const Port& port, char* block) const {
    if (is_usable_in_place(port)) return pointers_[port.operand];
    BlockView source = view(port);
    if (port.swapped || !port.tables.empty()) {
      source =
          dense(port.stored == port.held ? block : slot(BlockProgram::kStagingSlot), port.stored);
      port.tables.empty() ? port.plain(view(port), source, shape_)
                          : gather_block(port, pointers_, source.data, shape_);
      if (port.swapped) swap_bytes(port.stored, source.data, shape_.size());
      if (source.data == block) return block;
    } else if (port.is_index) {
      source = dense(slot(BlockProgram::kStagingSlot), port.stored);
      port.stored == DType::kInt32 ? write_indices<int32_t>(port, source.data)
                                   : write_indices<int64_t>(port, source.data);
    }
    port.converting(source, dense(block, port.held), shape_);
    return block;
  }

  void store(char* block) const {
    const Port& port = program_.store_output;
    if (!port.swapped && port.tables.empty())
      return port.converting(dense(block, port.held), view(port), shape_);
    const BlockView staged = dense(slot(BlockProgram::kStagingSlot), port.stored);
    port.converting(dense(block, port.held), staged, shape_);
    if (port.swapped) swap_bytes(port.stored, staged.data, shape_.size());
    port.tables.empty() ? port.plain(staged, view(port), shape_)
                        : scatter_block(port, pointers_, staged.data, shape_);
  }

  char* execute(const Instruction& instruction, char* block) const {
    const ExprNode& node = instruction.node;
    if (node.kind == Kind::kLoad) return load(instruction.port, block);
    if (node.kind == Kind::kCast) {
      const DType from = program_.instructions[node.args[0]].node.dtype;
      instruction.cast(dense(values_[node.args[0]], from), dense(block, node.dtype), shape_);
    } else if (node.kind == Kind::kApply) {
      std::array<const void*, 4> arguments = {};
      for (int i = 0; i < instruction.arity; ++i) arguments[i] = values_[node.args[i]];
      instruction.apply(arguments.data(), block, shape_.size());
    }
    return block;
  }

  // The body's value, which is computed into `target` if there is one and that saves a copy.
  char* evaluate(char* target) {
    const size_t root = program_.instructions.size() - 1;
    for (size_t i = 0; i <= root; ++i) {
      const Instruction& instruction = program_.instructions[i];
      const bool redirected = i == root && target && instruction.node.kind == Kind::kApply;
      values_[i] = execute(instruction, redirected ? target : slot(instruction.slot));
    }
    return values_[root];
  }

  void combine(const char* a, const char* b, char* result, int64_t count) const {
    const std::array<const void*, 2> arguments = {a, b};
    program_.fold(arguments.data(), result, count);
  }

  // Folds `count` runs of `width` items pairwise, until at most `enough` are left; gives how many.
  int64_t halve(char* runs, int64_t count, int64_t width, int64_t enough) const {
    while (count > enough) {
      const int64_t kept = (count + 1) / 2;
      combine(runs, runs + kept * width * item_bytes_, runs, (count - kept) * width);
      count = kept;
    }
    return count;
  }

  // The first block of a fold is never a partial one, so later ones fit in its corner.
  BlockShape gather_partial_results(char* sums) {
    BlockShape whole{0, 0};
    char* earlier_runs = slot(BlockProgram::kSpareSlot);
    int64_t blocks = 0;
    walk(program_.folded_loops, [&] {
      const bool is_first = blocks == 0;
      if (program_.is_sum && !is_first && blocks % kLongestRun == 0) {
        if (blocks == kLongestRun) std::memset(earlier_runs, 0, whole.size() * item_bytes_);
        combine(earlier_runs, sums, earlier_runs, whole.size());
        std::memset(sums, 0, whole.size() * item_bytes_);
      }
      ++blocks;
      const char* values = evaluate(is_first ? sums : nullptr);
      if (is_first) {
        whole = shape_;
        if (values != sums) std::memcpy(sums, values, whole.size() * item_bytes_);
      } else if (shape_.columns == whole.columns) {
        combine(sums, values, sums, shape_.size());
      } else {
        for (int64_t row = 0; row < shape_.rows; ++row) {
          char* partial = sums + row * whole.columns * item_bytes_;
          combine(partial, values + row * shape_.columns * item_bytes_, partial, shape_.columns);
        }
      }
    });
    if (program_.is_sum && blocks > kLongestRun) combine(sums, earlier_runs, sums, whole.size());
    return whole;
  }

  char* fold_each_row(char* sums) {
    const BlockView rows = BlockView::dense(sums, shape_, item_bytes_);
    BlockShape narrow = shape_;
    for (int64_t row = 0; row < shape_.rows && shape_.columns > kNarrowRow; ++row) {
      narrow.columns = halve(rows.at(row, 0), shape_.columns, 1, kNarrowRow);
    }
    char* turned = slot(BlockProgram::kSpareSlot);
    program_.copy_values(rows, {turned, item_bytes_, narrow.rows * item_bytes_}, narrow);
    halve(turned, narrow.columns, narrow.rows, 1);
    return turned;
  }

  // Leaves `shape_` as that of the output's block.
  char* fold_block() {
    char* sums = slot(BlockProgram::kSumSlot);
    shape_ = gather_partial_results(sums);
    if (program_.folds_rows) shape_.rows = halve(sums, shape_.rows, shape_.columns, 1);
    if (program_.folds_columns) {
      sums = fold_each_row(sums);
      shape_.columns = 1;
    }
    return sums;
  }

  void produce_block() {
    char* output = pointers_[program_.store_output.operand];
    char* result = nullptr;
    if (program_.folded_loops.empty()) {
      result =
          evaluate(!accumulate_ && is_usable_in_place(program_.store_output) ? output : nullptr);
    } else {
      result = fold_block();
    }
    if (accumulate_ && !program_.store_output.tables.empty())
      return fold_block_into(program_.store_output, pointers_, result, shape_, program_.fold);
    if (accumulate_) {
      char* earlier = load(program_.load_output, slot(BlockProgram::kStagingSlot));
      combine(earlier, result, earlier, shape_.size());
      result = earlier;
    }
    if (result != output || !program_.store_output.tables.empty()) store(result);
  }

  const BlockProgram& program_;
  char* blocks_;
  char** pointers_;  // Of the operands, at the current block.
  char** values_;    // Where each instruction's value is.
  int64_t item_bytes_;
  bool accumulate_;
  BlockShape shape_;
};

class InterpretedKernel final : public Kernel {
 public:
  explicit InterpretedKernel(const Nest& nest) : program_(make_block_program(nest)) {
    entry_ = enter;
    if (memory_needed(program_) > kStackBytes) scratch_bytes_ = memory_needed(program_);
    cached_bytes_ = static_cast<int64_t>(
        sizeof(*this) + program_.instructions.size() * sizeof(Instruction) +
        nest.extents.size() * (sizeof(BlockLoop) + program_.operands * sizeof(int64_t)));
  }

 private:
  static void enter(char* const* pointers, int64_t accumulate, const Kernel* self) {
    const BlockProgram& program = static_cast<const InterpretedKernel*>(self)->program_;
    alignas(64) char stack[kStackBytes];
    char* memory = self->scratch_bytes() > 0 ? pointers[program.operands] : stack;
    Run(program, pointers, accumulate != 0, memory).run();
  }

  BlockProgram program_;
};

}  // namespace

KernelPtr compile_interpreted(const Nest& nest) {
  return std::make_shared<InterpretedKernel>(nest);
}

int64_t most_scratch_bytes(const Nest& nest) {
  const BlockProgram program = make_block_program(nest);
  const int64_t bytes = most_bytes_of_slots(program.slots) + bytes_of_pointers(program);
  return bytes > kStackBytes ? bytes : 0;
}

}  // namespace einjit::jit::portable
