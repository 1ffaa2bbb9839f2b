#include <algorithm>
#include <utility>

#include "jit/passes/passes.h"
#include "jit/passes/raise/formulas.h"
#include "jit/passes/raise/indexing.h"

namespace einjit::jit {
namespace {

// Keeps the pass linear on a long chain of producers.
constexpr size_t kMaxNodes = 256;
// A factor this much smaller than its partner costs nothing to store, and plain loads are the
// fastest factors.
constexpr double kNegligibleShare = 1.0 / 16;

// Who writes and reads a buffer.
struct Traffic {
  int writers = 0;
  int reads = 0;
  int last_writer = -1;
};

std::vector<Traffic> count_traffic(const Program& program) {
  std::vector<Traffic> traffic(program.buffers.size());
  for (int i = 0; i < program.statements.size(); ++i) {
    const Statement& statement = program.statements[i];
    for_each_read(statement, [&](const Access& read) { ++traffic[read.buffer].reads; });
    ++traffic[statement.output.buffer].writers;
    traffic[statement.output.buffer].last_writer = i;
  }
  return traffic;
}

// Whether the statement folds nothing and each loop runs along one whole dimension of its output.
bool is_plain_pointwise(const Statement& statement, const Dims& shape) {
  const std::vector<IndexTerm>& terms = statement.output.terms;
  return axes_of(statement.output).size() == statement.extents.size() &&
         terms.size() == statement.extents.size() && volume(statement.extents) == volume(shape) &&
         std::ranges::all_of(terms, [&](const IndexTerm& term) {
           return term.step == 1 && statement.extents[term.axis] == shape[term.dim];
         });
}

double points_of(const Statement& statement, const Formula& formula) {
  Access all;
  for (const Access& input : formula.inputs) {
    all.terms.insert(all.terms.end(), input.terms.begin(), input.terms.end());
  }
  return volume(statement.extents, axes_of(all));
}

struct Work {
  size_t nodes = 0;
  double cost = 0;

  void add(const Formula& formula) {
    nodes += formula.expr.nodes.size();
    for (const ExprNode& node : formula.expr.nodes) {
      if (node.kind == ExprNode::Kind::kLoad) cost += kLoadCost;
      if (node.kind == ExprNode::Kind::kApply) cost += cost_of(node.mode);
    }
  }
};

bool saves_time(const Statement& producer, const Statement& reader, const Formula& factor) {
  Work work;
  for (const Formula& part : producer.factors) work.add(part);
  if (producer.epilogue) work.add(*producer.epilogue);
  if (work.nodes + factor.expr.nodes.size() > kMaxNodes) return false;
  const double cost = work.cost + static_cast<double>(producer.factors.size()) - 1;
  const double size = volume(producer.extents);
  if (is_cheaper_to_repeat(cost, size, volume(reader.extents))) return true;

  // A contraction packs its factors, and so evaluates each at its own points alone.
  const bool folds = axes_of(reader.output).size() < reader.extents.size();
  if (!folds || reader.factors.size() < 2) return false;
  return is_cheaper_to_repeat(cost, size, points_of(reader, factor)) &&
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
  for (IndexTerm& term : to_loops.terms) std::swap(term.axis, term.dim);
  std::ranges::sort(read.terms, {}, &IndexTerm::dim);
  const Access loops = compose(read, to_loops);
  int product = -1;
  const auto value_of = [&](const Formula& formula) {
    return rebuild(builder, formula, [&](int operand, DType dtype) {
      if (operand == formula.inputs.size()) return builder.cast(product, dtype);
      return builder.load(compose(loops, formula.inputs[operand]), dtype);
    });
  };
  for (const Formula& factor : producer.factors) {
    const int value = value_of(factor);
    product =
        product < 0 ? value : builder.apply(Pointwise::kMul, producer.dtype(), product, value);
  }
  return producer.epilogue ? value_of(*producer.epilogue) : product;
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

// The statement that may move into the factor, or -1.
int find_producer(const Program& program, const std::vector<Traffic>& traffic,
                  const Statement& reader, const Formula& factor) {
  for (const Access& read : factor.inputs) {
    const Buffer& buffer = program.buffers[read.buffer];
    const Traffic& use = traffic[read.buffer];
    if (buffer.role != Buffer::Role::kTemporary || use.writers != 1 || use.reads != 1) continue;
    const Statement& producer = program.statements[use.last_writer];
    bool inputs_are_final = true;
    for_each_read(producer, [&](const Access& input) {
      inputs_are_final &= traffic[input.buffer].last_writer < use.last_writer;
    });
    if (inputs_are_final && is_plain_pointwise(producer, buffer.layout.shape) &&
        saves_time(producer, reader, factor)) {
      return use.last_writer;
    }
  }
  return -1;
}

}  // namespace

void inline_producers(Program& program) {
  // A slicing names statements by number, and bounds memory by the temporaries as they are.
  if (program.statements.size() < 2 || !program.slicings.empty()) return;
  const std::vector<Traffic> traffic = count_traffic(program);
  for (Statement& reader : program.statements) {
    for (Formula& factor : reader.factors) {
      for (int found = 0; (found = find_producer(program, traffic, reader, factor)) >= 0;) {
        factor = with_producer(program, factor, program.statements[found]);
        program.statements[found].factors.clear();
      }
    }
    pad_starts(reader, program.buffers);
  }
  std::erase_if(program.statements, [](const Statement& moved) { return moved.factors.empty(); });
  drop_unused_buffers(program);
}

}  // namespace einjit::jit
