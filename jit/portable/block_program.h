#pragma once

#include <vector>

#include "jit/kernel/loops.h"
#include "jit/portable/block_copy.h"

namespace einjit::jit::portable {

// Moves blocks between an operand and a dense, aligned block of another type.
struct Port {
  struct Table {
    int operand = 0;
    bool is_wide = false;
    int64_t row_stride = 0;
    int64_t column_stride = 0;
    int64_t stride = 0;  // Of the port's operand, per index.
  };

  int operand = 0;
  DType stored = DType::kFloat32;
  DType held = DType::kFloat32;
  bool swapped = false;
  bool is_index = false;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  BlockCopy plain;
  BlockCopy converting;
  std::vector<Table> tables;
};

struct Instruction {
  ExprNode node;
  int slot = 0;  // The block that holds its value.
  int arity = 0;
  PointwiseLoop apply = nullptr;
  BlockCopy cast;
  Port port;
};

struct BlockLoop {
  enum class Role : uint8_t { kPoints, kRows, kColumns };

  NestLoop loop;
  Role role = Role::kPoints;
  int64_t step = 1;
};

// A nest as loops over two-dimensional blocks, and a list of ops to run on each block.
struct BlockProgram {
  // Blocks that every program has, before those of its values.
  static constexpr int kStagingSlot = 0;
  static constexpr int kSumSlot = 1;
  static constexpr int kSpareSlot = 2;

  std::vector<BlockLoop> output_loops;
  std::vector<BlockLoop> folded_loops;
  BlockShape block;
  bool folds_rows = false;
  bool folds_columns = false;

  std::vector<Instruction> instructions;
  PointwiseLoop fold = nullptr;
  bool is_sum = false;
  BlockCopy copy_values;
  Port load_output;
  Port store_output;
  // The body only moves an operand, so it can go straight to the output by `direct_copy`.
  bool is_direct = false;
  BlockCopy direct_copy;

  int operands = 0;
  int slots = 0;
  int64_t slot_bytes = 0;
};

BlockProgram make_block_program(const Nest& nest);

// Bounds the memory of so many slots, whatever the nest.
int64_t most_bytes_of_slots(int64_t slots);

}  // namespace einjit::jit::portable
