#include <algorithm>
#include <utility>

#include "jit/ir/buffer_uses.h"
#include "jit/ir/formulas.h"
#include "jit/ir/indexing.h"
#include "jit/ir/work.h"
#include "jit/order/order.h"

namespace einjit::jit {
namespace {

// Keeps the pass linear on a long chain of producers.
constexpr size_t kMaxNodes = 256;
// A factor this much smaller than its partner costs nothing to store, and plain loads are the
// fastest factors.
constexpr double kNegligibleShare = 1.0 / 16;

// Whether the statement folds nothing and each loop runs along one whole dimension of its output.
bool is_plain_pointwise(const Statement& statement, const Dims& shape) {
  const std::vector<Motion>& motions = statement.output.motions;
  return !folds(statement) && !statement.epilogue && motions.size() == statement.extents.size() &&
         volume(statement.extents) == volume(shape) &&
         std::ranges::all_of(motions, [&](const Motion& motion) {
           return motion.step == 1 && statement.extents[motion.axis] == shape[motion.dim];
         });
}

double points_of(const Statement& statement, const Formula& formula) {
  return volume(statement.extents, axes_of(formula));
}

bool saves_time(const Statement& producer, const Statement& reader, const Formula& factor,
                const Costs& costs) {
  size_t nodes = factor.expr.nodes.size();
  auto cost = static_cast<double>(producer.factors.size() - 1);
  for (const Formula& part : producer.factors) {
    nodes += part.expr.nodes.size();
    for (const ExprNode& node : part.expr.nodes) {
      if (node.kind == ExprNode::Kind::kLoad) cost += kLoadWeight;
      if (node.kind == ExprNode::Kind::kApply) cost += weight_of(node.mode, costs);
    }
  }
  if (nodes > kMaxNodes) return false;
  const double size = volume(producer.extents);
  if (is_cheaper_to_repeat(cost, size, volume(reader.extents), costs)) return true;

  // A contraction packs its factors, and so evaluates each at its own points alone.
  if (!folds(reader) || reader.factors.size() < 2) return false;
  return is_cheaper_to_repeat(cost, size, points_of(reader, factor), costs) &&
         std::ranges::all_of(reader.factors, [&](const Formula& other) {
           return size >= kNegligibleShare * points_of(reader, other);
         });
}

// Copies the formula's nodes, with `load` giving the value of each load.
template <class Load>
int rebuild(FormulaBuilder& builder, const Formula& formula, Load load) {
  std::vector<int> numbers;
  for (const ExprNode& node : formula.expr.nodes) {
    numbers.push_back(node.kind == ExprNode::Kind::kLoad ? load(node.args[0], node.dtype)
                                                         : builder.add(node, numbers));
  }
  return numbers.back();
}

// The value that `read` finds in the producer's output, before the store converts it.
int produced_value(FormulaBuilder& builder, const Statement& producer, Access read) {
  Access to_loops = producer.output;
  for (Motion& motion : to_loops.motions) std::swap(motion.axis, motion.dim);
  std::ranges::sort(read.motions, {}, &Motion::dim);
  const Access loops = compose(read, to_loops);
  int product = -1;
  const auto value_of = [&](const Formula& formula) {
    return rebuild(builder, formula, [&](int operand, DType dtype) {
      return builder.load(compose(loops, formula.inputs[operand]), dtype);
    });
  };
  for (const Formula& factor : producer.factors) {
    const int value = value_of(factor);
    product =
        product < 0 ? value : builder.apply(Pointwise::kMul, producer.dtype(), product, value);
  }
  return product;
}

Formula with_producer(const Program& program, const Formula& factor, const Statement& producer) {
  const int temporary = producer.output.buffer;
  FormulaBuilder builder(program.buffers);
  return builder.finish(rebuild(builder, factor, [&](int operand, DType dtype) {
    const Access& read = factor.inputs[operand];
    if (read.buffer != temporary) return builder.load(read, dtype);
    const int value = produced_value(builder, producer, read);
    return builder.cast(builder.cast(value, program.buffers[temporary].layout.dtype), dtype);
  }));
}

class Inliner {
 public:
  Inliner(Program& program, int first_buffer, const Costs& costs)
      : program_(program), uses_(program), first_buffer_(first_buffer), costs_(costs) {}

  void take_producers(Statement& reader) {
    for (Formula& factor : reader.factors) {
      while (Statement* producer = find_producer(reader, factor)) {
        factor = with_producer(program_, factor, *producer);
        producer->factors.clear();
      }
    }
    pad_starts(reader, program_.buffers);
  }

 private:
  Statement* find_producer(const Statement& reader, const Formula& factor) {
    for (const Access& read : factor.inputs) {
      const Buffer& buffer = program_.buffers[read.buffer];
      if (read.buffer < first_buffer_ || buffer.role != Buffer::Role::kTemporary ||
          uses_.writers[read.buffer].size() != 1 || uses_.readers[read.buffer].size() != 1)
        continue;
      int reads = 0;
      for_each_read(reader, [&](const Access& other) { reads += other.buffer == read.buffer; });
      const int writer = uses_.first(read.buffer);
      Statement& producer = program_.statement(writer);
      bool may_move = reads == 1;
      for_each_read(producer, [&](const Access& input) {
        may_move &= !uses_.is_written_between(input.buffer, writer, std::ssize(program_.steps));
      });
      if (may_move && is_plain_pointwise(producer, buffer.layout.shape) &&
          saves_time(producer, reader, factor, costs_))
        return &producer;
    }
    return nullptr;
  }

  Program& program_;
  BufferUses uses_;
  int first_buffer_;
  const Costs& costs_;
};

}  // namespace

void inline_producers(Program& program, int first_buffer, const Costs& costs) {
  if (first_buffer >= std::ssize(program.buffers)) return;
  Inliner inliner(program, first_buffer, costs);
  for_each_statement(program, [&](Statement& reader) { inliner.take_producers(reader); });
  std::erase_if(program.steps, [](const Step& step) {
    return std::holds_alternative<Statement>(step) && std::get<Statement>(step).factors.empty();
  });
  drop_unused_buffers(program);
}

}  // namespace einjit::jit
