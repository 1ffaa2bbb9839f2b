

#include <algorithm>

#include "core/error.h"
#include "jit/ir/indexing.h"
#include "jit/ir/program.h"

namespace einjit::jit {
namespace {

void verify_access(const Program& program, const Sizes& extents, const Access& access) {
  ensure(access.buffer >= 0 && access.buffer < program.buffers.size(), "an access has no buffer");
  const Sizes& shape = program.buffers[access.buffer].layout.shape;
  ensure(access.start.empty() || access.start.size() == shape.size(), "a start has the wrong rank");
  for (const Motion& motion : access.motions) {
    ensure(motion.axis >= 0 && motion.axis < extents.size(), "an index has no loop axis");
    ensure(motion.dim >= 0 && motion.dim < shape.size(), "an index has no dimension");
    ensure(motion.step != Size(0), "an index has step 0");
  }
  for (const Lookup& lookup : access.lookups) {
    ensure(lookup.dim >= 0 && lookup.dim < shape.size(), "a look-up has no dimension");
    ensure(lookup.table.lookups.empty(), "a table is looked up");
    ensure(!program.buffers[access.buffer].is_index, "a buffer of indices is looked up");
  }
  for (int dim = 0; dim < shape.size(); ++dim) {
    const auto [low, high] = reach(extents, access, dim);
    ensure(low.most() >= 0 && !is_surely_below(shape[dim], high + 1), "an access is out of bounds");
  }
}

void verify_apply(const Expr& expr, const ExprNode& node) {
  std::vector<DType> arguments;
  arguments.reserve(node.arity());
  for (int i = 0; i < node.arity(); ++i) arguments.push_back(expr.nodes[node.args[i]].dtype);
  const PointwiseTypes types = resolve_types(node.mode, arguments);
  ensure(node.dtype == types.result, "an op has the wrong result type");
  for (int i = 0; i < node.arity(); ++i) {
    const bool is_condition = node.mode == Pointwise::kWhere && i == 0;
    ensure(arguments[i] == (is_condition ? DType::kBool : types.argument), "a cast is missing");
    ensure(!is_half(arguments[i]), "an op reads a half type");
  }
}

void verify_expr(const Expr& expr, size_t operands) {
  ensure(!expr.nodes.empty(), "a formula is empty");
  ensure(!is_half(expr.dtype()), "a formula gives a half type");
  for (int index = 0; index <= expr.root(); ++index) {
    const ExprNode& node = expr.nodes[index];
    for (int i = 0; i < node.arity(); ++i) {
      ensure(node.args[i] >= 0 && node.args[i] < index, "an argument is not an earlier node");
    }
    ensure(node.kind == ExprNode::Kind::kCast || !is_half(node.dtype), "a value has a half type");
    if (node.kind == ExprNode::Kind::kLoad) {
      ensure(node.args[0] >= 0 && node.args[0] < operands, "a load has no operand");
    }
    if (node.kind == ExprNode::Kind::kApply) verify_apply(expr, node);
  }
}

void verify_epilogue(const Statement& statement, const Formula& epilogue) {
  verify_expr(epilogue.expr, epilogue.inputs.size() + 1);
  for (const Access& access : epilogue.inputs) {
    for (const int axis : axes_of(access))
      ensure(moves(statement.output, axis), "an epilogue uses a folded axis");
  }
}

void verify_line(const Program& program, const Statement& statement, const Line& line) {
  ensure(statement.factors.size() == 1, "a line has several factors");
  const Buffer& positions = program.buffers[line.elements.buffer];
  ensure(positions.is_index && program.buffers[line.results.buffer].is_index,
         "a line's positions are no indices");
  ensure(start_of(line.elements, 0) == 0 && !overlaps_itself(statement.extents, line.elements) &&
             volume(statement.extents, axes_of(line.elements)) == volume(positions.layout.shape),
         "a line does not take each element once");
  const bool scans = line.routine == Line::Routine::kScan;
  ensure(!scans || line.elements.motions == line.results.motions, "a scan is out of step");
  for (int axis = 0; axis < std::ssize(statement.extents); ++axis) {
    ensure(moves(statement.output, axis) == (scans || !moves(line.elements, axis)),
           "a line's output has the wrong axes");
  }
}

void verify_statement(const Program& program, const Statement& statement) {
  ensure(!statement.factors.empty(), "a statement has no factor");
  ensure(statement.factors.size() == 1 || statement.fold == Fold::kSum, "factors are not summed");
  for (const Formula& factor : statement.factors) {
    verify_expr(factor.expr, factor.inputs.size());
    ensure(factor.expr.dtype() == statement.dtype(), "factors differ in dtype");
  }
  ensure(!scatters(statement) ||
             (statement.factors.size() == 1 && !folds(statement) && !statement.epilogue),
         "a scatter folds");
  ensure(!statement.accumulates ||
             program.buffers[statement.output.buffer].layout.dtype == statement.dtype(),
         "a scatter accumulates in another dtype");
  if (statement.line) verify_line(program, statement, *statement.line);
  if (statement.epilogue) verify_epilogue(statement, *statement.epilogue);
  verify_access(program, statement.extents, statement.output);
  for_each_read(statement,
                [&](const Access& read) { verify_access(program, statement.extents, read); });
}

bool is_empty(const Buffer& buffer) { return std::ranges::count(buffer.layout.shape, Size(0)) > 0; }

bool is_given(const Buffer& buffer) {
  return buffer.role == Buffer::Role::kInput || buffer.role == Buffer::Role::kConstant;
}

void verify_data_flow(const Program& program) {
  std::vector<bool> written(program.buffers.size(), false);
  for (const Step& step : program.steps) {
    for_each_use(step, [&](const Access& access, bool writes) {
      const Buffer& buffer = program.buffers[access.buffer];
      ensure(!writes || !is_given(buffer), "an input or constant is written");
      if (writes) written[access.buffer] = true;
      ensure(written[access.buffer] || is_given(buffer) || is_empty(buffer) || buffer.is_updated ||
                 buffer.role == Buffer::Role::kAlias,
             "a buffer is read before it is written");
    });
  }
  for (size_t i = 0; i < written.size(); ++i) {
    const Buffer& buffer = program.buffers[i];

    ensure(
        buffer.role != Buffer::Role::kOutput || written[i] || is_empty(buffer) || buffer.is_updated,
        "an output is never written");
  }
}

void verify_loop(const Program& program, const Loop& loop) {
  const Program& body = loop.bodies.front();
  for (const Loop::Axis& sliced : loop.axes) {
    ensure(sliced.slice >= 1 && sliced.slice <= sliced.extent, "a slice is empty or too long");
    ensure(sliced.statement_axis.size() == body.steps.size(), "a loop's axis misses a statement");
    for (size_t i = 0; i < body.steps.size(); ++i) {
      const int axis = sliced.statement_axis[i];
      ensure(axis == -1 || body.statement(i).extents.at(axis) == sliced.slice,
             "a loop's axis differs from its statement's");
    }
  }
  for (const Buffer& buffer : body.buffers) {
    ensure(buffer.layout.dtype == program.buffers.at(buffer.origin.buffer).layout.dtype,
           "a buffer differs from its origin");
  }
  if (loop.span) {
    Sizes extents;
    for (const Loop::Axis& sliced : loop.axes) extents.push_back(sliced.extent);
    for (const Access& table : loop.span->from_start) verify_access(program, extents, table);
    for (const Access& table : loop.span->from_end) verify_access(program, extents, table);
  }
  for (const Program& each : loop.bodies) verify(each);
}

}  // namespace

void verify(const Program& program) {
  for (const Buffer& buffer : program.buffers) {
    const OpenLayout& layout = buffer.layout;
    ensure(layout.strides.empty() || layout.strides.size() == layout.shape.size(),
           "a buffer's strides have the wrong rank");
    ensure(buffer.role != Buffer::Role::kConstant || buffer.is_index || !buffer.elements.empty() ||
               (buffer.constant.dtype == layout.dtype && buffer.constant.shape == layout.shape),
           "a constant differs from its layout");
  }
  for (const Step& step : program.steps) {
    if (const auto* statement = std::get_if<Statement>(&step))
      verify_statement(program, *statement);
    if (const auto* loop = std::get_if<Loop>(&step)) verify_loop(program, *loop);
    if (const auto* check = std::get_if<Check>(&step))
      verify_access(program, check->extents, check->indices);
  }
  verify_data_flow(program);
}

}  // namespace einjit::jit
