#include "jit/portable/block_program.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace einjit::jit::portable {
namespace {

using Kind = ExprNode::Kind;

constexpr int64_t kBytesOfAllBlocks = 24 << 10;  // Within the L1 cache.
constexpr int64_t kSmallestBlock = 16;
constexpr int64_t kLargestBlock = 1024;
constexpr int64_t kDirectBlock = 4096;

int64_t bytes_of(const Nest& nest, size_t operand) {
  return item_size(operand < nest.inputs.size() ? nest.inputs[operand].dtype : nest.output.dtype);
}

// Gives each value a slot, reusing those of dead values. Constants keep theirs: they are filled
// once per call.
void assign_slots(BlockProgram& program) {
  auto& instructions = program.instructions;
  std::vector<size_t> last_use(instructions.size());
  for (size_t i = 0; i < instructions.size(); ++i) {
    for (int j = 0; j < instructions[i].arity; ++j) last_use[instructions[i].node.args[j]] = i;
  }
  std::vector<int> free;
  program.slots = BlockProgram::kSpareSlot + 1;
  for (size_t i = 0; i < instructions.size(); ++i) {
    Instruction& instruction = instructions[i];
    if (free.empty() || instruction.node.kind == Kind::kConstant) free.push_back(program.slots++);
    instruction.slot = free.back();
    free.pop_back();
    for (int j = 0; j < instruction.arity; ++j) {
      const int argument = instruction.node.args[j];
      if (last_use[argument] != i || instructions[argument].node.kind == Kind::kConstant) continue;
      free.push_back(instructions[argument].slot);
      last_use[argument] = 0;
    }
  }
}

std::vector<Instruction> translate(const Expr& body) {
  std::vector<Instruction> instructions;
  instructions.reserve(body.nodes.size());
  for (const ExprNode& node : body.nodes) {
    Instruction& instruction = instructions.emplace_back(Instruction{node, 0, node.arity()});
    if (node.kind == Kind::kApply) {
      const int typed = node.args[node.mode == Pointwise::kWhere ? 1 : 0];
      instruction.apply = pointwise_loop(node.mode, body.nodes[typed].dtype);
    } else if (node.kind != Kind::kLoad) {
      const DType from = node.kind == Kind::kCast ? body.nodes[node.args[0]].dtype : node.dtype;
      instruction.cast = BlockCopy(from, node.dtype);
    }
  }
  return instructions;
}

// Best is the loop that most operands are dense along, unless it is very short.
double column_score(const Nest& nest, const NestLoop& loop) {
  double cost = 6 / static_cast<double>(loop.extent);
  for (size_t i = 0; i < loop.strides.size(); ++i) {
    const bool is_output = i == nest.inputs.size();
    if (loop.strides[i] == 0) {
      cost += 0.5;
    } else if (loop.strides[i] != bytes_of(nest, i)) {
      cost += (std::abs(loop.strides[i]) < 64 ? 2 : 4) + (is_output ? 0.5 : 0);
    }
  }
  return 1 / cost;
}

// Whether some operand lies along `rows`, and so across `columns`.
bool crosses(const NestLoop& rows, const NestLoop& columns) {
  for (size_t i = 0; i < rows.strides.size(); ++i) {
    const int64_t stride = std::abs(rows.strides[i]);
    if (stride != 0 && stride < 64 && stride < std::abs(columns.strides[i])) return true;
  }
  return false;
}

double row_score(const NestLoop& loop, const NestLoop& columns) {
  double cost = 256 / static_cast<double>(loop.extent * columns.extent);
  for (const int64_t stride : loop.strides) {
    cost += 0.1 * static_cast<double>(std::bit_width(static_cast<uint64_t>(std::abs(stride))));
  }
  return 1 / (cost + (crosses(loop, columns) ? 0 : 8));
}

BlockShape shape_block(const NestLoop& rows, const NestLoop& columns, int64_t elements) {
  int64_t width = elements;
  if (crosses(rows, columns)) {
    const int64_t side = int64_t{1} << (std::bit_width(static_cast<uint64_t>(elements)) / 2);
    width = std::max(side, elements / rows.extent);
  }
  width = std::min(width, columns.extent);
  return {std::min(rows.extent, elements / width), width};
}

Port make_port(const Nest& nest, int index, DType held, bool stores, const NestLoop& rows,
               const NestLoop& columns) {
  const Operand& operand = index < std::ssize(nest.inputs) ? nest.inputs[index] : nest.output;
  std::vector<Port::Table> tables;
  tables.reserve(operand.lookups.size());
  for (const auto& [table, stride, is_open] : operand.lookups) {
    tables.push_back({table, nest.inputs[table].dtype == DType::kInt64, rows.strides[table],
                      columns.strides[table], stride});
  }
  return {.operand = index,
          .stored = operand.dtype,
          .held = held,
          .swapped = operand.swapped,
          .is_index = operand.is_index,
          .row_stride = rows.strides[index],
          .column_stride = columns.strides[index],
          .plain = BlockCopy(operand.dtype, operand.dtype),
          .converting = stores ? BlockCopy(held, operand.dtype) : BlockCopy(operand.dtype, held),
          .tables = std::move(tables)};
}

void connect_ports(BlockProgram& program, const Nest& nest, const NestLoop& rows,
                   const NestLoop& columns) {
  for (Instruction& instruction : program.instructions) {
    if (instruction.node.kind != Kind::kLoad) continue;
    const int operand = instruction.node.args[0];
    instruction.port = make_port(nest, operand, instruction.node.dtype, false, rows, columns);
  }
  const DType held = program.instructions.back().node.dtype;
  program.load_output = make_port(nest, program.operands - 1, held, false, rows, columns);
  program.store_output = make_port(nest, program.operands - 1, held, true, rows, columns);
}

// One cast must do the work of the load's and the store's.
bool moves_directly(const Nest& nest) {
  if (!nest.body.is_load()) return false;
  const Operand& input = nest.inputs[nest.body.nodes[0].args[0]];
  const DType held = nest.body.dtype();
  return input.is_plain() && nest.output.is_plain() &&
         (held == carrier_of(input.dtype) || held == nest.output.dtype);
}

int64_t widest_item(const Nest& nest, const Expr& body) {
  int64_t widest = item_size(nest.output.dtype);
  for (const Operand& input : nest.inputs) widest = std::max(widest, item_size(input.dtype));
  for (const ExprNode& node : body.nodes) widest = std::max(widest, item_size(node.dtype));
  return widest;
}

void add_loop(BlockProgram& program, BlockLoop loop) {
  if (loop.loop.extent == 1) return;
  (loop.loop.folds() ? program.folded_loops : program.output_loops).push_back(std::move(loop));
}

}  // namespace

int64_t most_bytes_of_slots(int64_t slots) {
  return std::max(kBytesOfAllBlocks + (64 * slots),
                  slots * kSmallestBlock * item_size(DType::kComplex128));
}

BlockProgram make_block_program(const Nest& nest) {
  std::vector<NestLoop> loops = merged_loops(nest);
  const bool may_fold = nest.may_accumulate || std::ranges::any_of(loops, &NestLoop::folds);
  Expr body = nest.body;
  if (may_fold && is_half(body.dtype())) body.cast(body.root(), carrier_of(body.dtype()));

  BlockProgram program;
  program.operands = static_cast<int>(nest.inputs.size()) + 1;
  program.instructions = translate(body);
  assign_slots(program);
  program.copy_values = BlockCopy(body.dtype(), body.dtype());
  if (may_fold) program.fold = pointwise_loop(pointwise_of(nest.fold), body.dtype());
  program.is_sum = nest.fold == Fold::kSum;
  program.is_direct = !may_fold && moves_directly(nest);
  if (program.is_direct) {
    program.direct_copy = BlockCopy(nest.inputs[body.nodes[0].args[0]].dtype, nest.output.dtype);
  }

  // Of the loops that must keep their order, only the innermost can run within a block.

  while (std::ranges::count_if(loops, &NestLoop::repeats) > 1) {
    const auto outermost = std::ranges::find_if(loops, &NestLoop::repeats);
    add_loop(program, {std::move(*outermost)});
    loops.erase(outermost);
  }
  NestLoop columns = take_best_loop(loops, program.operands,
                                    [&](const NestLoop& loop) { return column_score(nest, loop); });
  NestLoop rows = take_best_loop(loops, program.operands,
                                 [&](const NestLoop& loop) { return row_score(loop, columns); });
  connect_ports(program, nest, rows, columns);
  const int64_t item_bytes = widest_item(nest, body);
  const auto fitting = std::bit_floor<uint64_t>(kBytesOfAllBlocks / (program.slots * item_bytes));
  const int64_t elements = std::clamp(static_cast<int64_t>(fitting), kSmallestBlock, kLargestBlock);
  program.block = shape_block(rows, columns, program.is_direct ? kDirectBlock : elements);
  program.slot_bytes = program.is_direct ? 0 : round_up(program.block.size() * item_bytes, 64);
  program.folds_rows = rows.folds();
  program.folds_columns = columns.folds();

  for (NestLoop& loop : loops) add_loop(program, {std::move(loop)});
  add_loop(program, {std::move(rows), BlockLoop::Role::kRows, program.block.rows});
  add_loop(program, {std::move(columns), BlockLoop::Role::kColumns, program.block.columns});
  return program;
}

}  // namespace einjit::jit::portable
