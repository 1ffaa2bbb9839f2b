#include "jit/ir/program.h"

#include <algorithm>

#include "core/error.h"

namespace einjit::jit {
namespace {

void verify_access(const Program& program, const Dims& extents, const Access& access) {
  ensure(access.buffer >= 0 && access.buffer < program.buffers.size(), "an access has no buffer");
  const Dims& shape = program.buffers[access.buffer].layout.shape;
  ensure(access.start.empty() || access.start.size() == shape.size(), "a start has the wrong rank");
  Dims low = access.start;
  low.resize(shape.size(), 0);
  Dims high = low;
  for (const IndexTerm& term : access.terms) {
    ensure(term.axis >= 0 && term.axis < extents.size(), "an index has no loop axis");
    ensure(term.dim >= 0 && term.dim < shape.size(), "an index has no dimension");
    ensure(term.step != 0, "an index has step 0");
    (term.step < 0 ? low : high)[term.dim] += term.step * (extents[term.axis] - 1);
  }
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    ensure(low[dim] >= 0 && high[dim] < shape[dim], "an access is out of bounds");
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
    for (const IndexTerm& term : access.terms) {
      ensure(std::ranges::count(statement.output.terms, term.axis, &IndexTerm::axis) > 0,
             "an epilogue uses a folded axis");
    }
  }
}

void verify_statement(const Program& program, const Statement& statement) {
  for (int64_t extent : statement.extents) ensure(extent >= 2, "an extent is less than 2");
  ensure(!statement.factors.empty(), "a statement has no factor");
  ensure(statement.factors.size() == 1 || statement.fold == Fold::kSum, "factors are not summed");
  for (const Formula& factor : statement.factors) {
    verify_expr(factor.expr, factor.inputs.size());
    ensure(factor.expr.dtype() == statement.dtype(), "factors differ in dtype");
  }
  if (statement.epilogue) verify_epilogue(statement, *statement.epilogue);
  verify_access(program, statement.extents, statement.output);
  for_each_read(statement,
                [&](const Access& read) { verify_access(program, statement.extents, read); });
}

bool is_given(const Buffer& buffer) {
  return buffer.role == Buffer::Role::kInput || buffer.role == Buffer::Role::kConstant;
}

void verify_data_flow(const Program& program) {
  std::vector<bool> written(program.buffers.size(), false);
  for (const Statement& statement : program.statements) {
    for_each_read(statement, [&](const Access& read) {
      ensure(written[read.buffer] || is_given(program.buffers[read.buffer]),
             "a buffer is read before it is written");
    });
    ensure(!is_given(program.buffers[statement.output.buffer]), "an input or constant is written");
    written[statement.output.buffer] = true;
  }
  for (size_t i = 0; i < written.size(); ++i) {
    const Buffer& buffer = program.buffers[i];
    const bool is_empty = std::ranges::count(buffer.layout.shape, 0) > 0;
    ensure(buffer.role != Buffer::Role::kOutput || written[i] || is_empty,
           "an output is never written");
  }
}

void verify_slicing(const Program& program, const Slicing& slicing) {
  ensure(slicing.first < slicing.last && slicing.last <= program.statements.size(),
         "a slicing has no statements");
  for (const Slicing::Axis& sliced : slicing.axes) {
    ensure(sliced.step >= 1, "a slice is empty");
    ensure(sliced.statement_axis.size() == slicing.last - slicing.first,
           "a sliced axis does not name each statement");
    for (int i = slicing.first; i < slicing.last; ++i) {
      const int axis = sliced.statement_axis[i - slicing.first];
      const Dims& extents = program.statements[i].extents;
      ensure(axis == -1 || (axis >= 0 && axis < extents.size() && extents[axis] == sliced.extent),
             "a sliced axis differs from its statement's");
    }
  }
}

}  // namespace

void verify(const Program& program) {
  for (const Buffer& buffer : program.buffers) {
    const Layout& layout = buffer.layout;
    ensure(layout.strides.empty() || layout.strides.size() == layout.shape.size(),
           "a buffer's strides have the wrong rank");
    ensure(buffer.role != Buffer::Role::kConstant ||
               (buffer.constant.dtype == layout.dtype && buffer.constant.shape == layout.shape),
           "a constant differs from its layout");
  }
  for (const Statement& statement : program.statements) verify_statement(program, statement);
  verify_data_flow(program);
  int next = 0;
  for (const Slicing& slicing : program.slicings) {
    ensure(slicing.first >= next, "slicings overlap");
    verify_slicing(program, slicing);
    next = slicing.last;
  }
}

}  // namespace einjit::jit
