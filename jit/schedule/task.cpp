#include "jit/schedule/task.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "jit/kernel/loops.h"

namespace einjit::jit {
namespace {

Source resolve(const Access& access, size_t rank, const Buffer& buffer) {
  const Layout& layout = buffer.layout;
  Source source{{layout.dtype, layout.swapped, Dims(rank, 0), buffer.is_index},
                access.buffer,
                0,
                buffer.traits,
                buffer.role == Buffer::Role::kAlias};
  for (const Motion& motion : access.motions)
    source.strides[motion.axis] += motion.step * layout.strides[motion.dim];
  for (size_t dim = 0; dim < access.start.size(); ++dim)
    source.offset += access.start[dim] * layout.strides[dim];
  return source;
}

// With nothing to fold, the epilogue is just more pointwise work on the product.
StridedFormula followed_by(StridedFormula formula, const StridedFormula& epilogue) {
  const int folded_value = formula.expr.root();
  const int first_operand = static_cast<int>(formula.inputs.size());
  const int first_node = folded_value + 1;
  formula.expr.append(epilogue.expr, first_operand);
  for (int i = first_node; i <= formula.expr.root(); ++i) {
    ExprNode& node = formula.expr.nodes[i];
    if (node.kind == ExprNode::Kind::kLoad &&
        node.args[0] == first_operand + std::ssize(epilogue.inputs)) {
      node.kind = ExprNode::Kind::kCast;
      node.args[0] = folded_value;
    }
  }
  formula.inputs.insert(formula.inputs.end(), epilogue.inputs.begin(), epilogue.inputs.end());
  formula.axes |= epilogue.axes;
  return formula;
}

}  // namespace

double Task::size(AxisSet axes) const {
  double product = 1;
  for_each_axis(axes, [&](int axis) { product *= static_cast<double>(extents[axis]); });
  return product;
}

bool Task::is_generated() const { return target->generates_code() && is_inexact(dtype()); }

StridedFormula product_of(const std::vector<StridedFormula>& factors) {
  StridedFormula product = factors.front();
  if (factors.size() == 1) return product;
  const StridedFormula& second = factors[1];
  const int left = product.expr.root();
  const int right = product.expr.append(second.expr, static_cast<int>(product.inputs.size()));
  product.expr.apply(Pointwise::kMul, second.expr.dtype(), left, right);
  product.inputs.insert(product.inputs.end(), second.inputs.begin(), second.inputs.end());
  product.axes |= second.axes;
  return product;
}

void simplify_axes(Task& task) {
  std::vector<StridedFormula*> formulas;
  for (StridedFormula& factor : task.factors) formulas.push_back(&factor);
  if (task.epilogue) formulas.push_back(&*task.epilogue);
  std::vector<Dims*> strides = {&task.output.strides};
  for (StridedFormula* formula : formulas) {
    for (Source& input : formula->inputs) strides.push_back(&input.strides);
  }
  merge_axes(task.extents, strides);
  for (StridedFormula* formula : formulas) {
    formula->axes = 0;
    for (const Source& input : formula->inputs) formula->axes |= input.axes();
  }
  task.folded = task.all_axes() & ~task.output.axes();
}

Task make_task(const Statement& statement, const std::vector<Buffer>& buffers,
               const Target& target) {
  ensure(statement.factors.size() <= 2, "a statement of many factors was left unordered");
  element_count(statement.extents);
  const auto source_of = [&](const Access& access) {
    return resolve(access, statement.extents.size(), buffers[access.buffer]);
  };
  const auto formula_of = [&](const Formula& formula) {
    StridedFormula strided{.expr = formula.expr};
    for (const Access& access : formula.inputs) strided.inputs.push_back(source_of(access));
    return strided;
  };
  Task task{.target = &target,
            .extents = statement.extents,
            .fold = statement.fold,
            .output = source_of(statement.output)};
  for (const Formula& factor : statement.factors) task.factors.push_back(formula_of(factor));
  if (statement.epilogue) task.epilogue = formula_of(*statement.epilogue);

  simplify_axes(task);
  if (task.epilogue && task.folded == 0) {
    task.factors = {followed_by(product_of(task.factors), *task.epilogue)};
    task.epilogue.reset();
  }
  return task;
}

}  // namespace einjit::jit
