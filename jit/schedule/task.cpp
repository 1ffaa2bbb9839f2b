#include "jit/schedule/task.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "jit/schedule/machine.h"

namespace einjit::jit {
namespace {

Source resolve(const Access& access, size_t rank, const Buffer& buffer, BufferTraits traits) {
  const Layout& layout = buffer.layout;
  Source source{{layout.dtype, layout.swapped, Dims(rank, 0)}, access.buffer, 0, traits};
  for (const IndexTerm& term : access.terms)
    source.strides[term.axis] += term.step * layout.strides[term.dim];
  for (size_t dim = 0; dim < access.start.size(); ++dim)
    source.offset += access.start[dim] * layout.strides[dim];
  return source;
}

// With nothing to fold, the epilogue is just more pointwise work on the product.
Term followed_by(Term term, const Term& epilogue) {
  const int folded_value = term.expr.root();
  const int first_operand = static_cast<int>(term.inputs.size());
  const int first_node = folded_value + 1;
  term.expr.append(epilogue.expr, first_operand);
  for (int i = first_node; i <= term.expr.root(); ++i) {
    ExprNode& node = term.expr.nodes[i];
    if (node.kind == ExprNode::Kind::kLoad &&
        node.args[0] == first_operand + std::ssize(epilogue.inputs)) {
      node.kind = ExprNode::Kind::kCast;
      node.args[0] = folded_value;
    }
  }
  term.inputs.insert(term.inputs.end(), epilogue.inputs.begin(), epilogue.inputs.end());
  term.axes |= epilogue.axes;
  return term;
}

}  // namespace

AxisSet Source::axes() const {
  AxisSet set = 0;
  for (int axis = 0; axis < std::ssize(strides); ++axis) {
    if (strides[axis] != 0) set |= only(axis);
  }
  return set;
}

double Task::size(AxisSet axes) const {
  double product = 1;
  for_each_axis(axes, [&](int axis) { product *= static_cast<double>(extents[axis]); });
  return product;
}

bool Task::is_generated() const { return generates_code() && is_inexact(dtype()); }

Term product_of(const std::vector<Term>& factors) {
  Term product = factors.front();
  if (factors.size() == 1) return product;
  const Term& second = factors[1];
  const int left = product.expr.root();
  const int right = product.expr.append(second.expr, static_cast<int>(product.inputs.size()));
  product.expr.apply(Pointwise::kMul, second.expr.dtype(), left, right);
  product.inputs.insert(product.inputs.end(), second.inputs.begin(), second.inputs.end());
  product.axes |= second.axes;
  return product;
}

std::vector<int> merge_axes(Dims& extents, const std::vector<Dims*>& strides) {
  const int rank = static_cast<int>(extents.size());
  std::vector<int> owner(rank);
  for (int axis = 0; axis < rank; ++axis) owner[axis] = extents[axis] > 1 ? axis : -1;
  for (int inner = rank - 1; inner >= 0; --inner) {
    for (int outer = rank - 1; outer >= 0 && owner[inner] == inner; --outer) {
      const auto follows = [&](const Dims* stride) {
        return (*stride)[outer] == (*stride)[inner] * extents[inner];
      };
      if (outer == inner || owner[outer] != outer || !std::ranges::all_of(strides, follows))
        continue;
      extents[inner] *= extents[outer];
      std::ranges::replace(owner, outer, inner);
      outer = rank;
    }
  }
  std::vector<int> merged(rank, -1);
  int kept = 0;
  for (int axis = 0; axis < rank; ++axis) {
    if (owner[axis] != axis) continue;
    extents[kept] = extents[axis];
    for (Dims* stride : strides) (*stride)[kept] = (*stride)[axis];
    merged[axis] = kept++;
  }
  extents.resize(kept);
  for (Dims* stride : strides) stride->resize(kept);
  for (int axis = 0; axis < rank; ++axis) {
    if (owner[axis] >= 0) merged[axis] = merged[owner[axis]];
  }
  return merged;
}

void simplify_axes(Task& task) {
  std::vector<Term*> terms;
  for (Term& factor : task.factors) terms.push_back(&factor);
  if (task.epilogue) terms.push_back(&*task.epilogue);
  std::vector<Dims*> strides = {&task.output.strides};
  for (Term* term : terms) {
    for (Source& input : term->inputs) strides.push_back(&input.strides);
  }
  merge_axes(task.extents, strides);
  for (Term* term : terms) {
    term->axes = 0;
    for (const Source& input : term->inputs) term->axes |= input.axes();
  }
  task.folded = task.all_axes() & ~task.output.axes();
}

Task make_task(const Statement& statement, const std::vector<Buffer>& buffers,
               const std::vector<BufferTraits>& traits) {
  ensure(statement.factors.size() <= 2, "a statement of many factors was left unordered");
  element_count(statement.extents);
  const auto source_of = [&](const Access& access) {
    return resolve(access, statement.extents.size(), buffers[access.buffer], traits[access.buffer]);
  };
  const auto term_of = [&](const Formula& formula) {
    Term term{.expr = formula.expr};
    for (const Access& access : formula.inputs) term.inputs.push_back(source_of(access));
    return term;
  };
  Task task{
      .extents = statement.extents, .fold = statement.fold, .output = source_of(statement.output)};
  for (const Formula& factor : statement.factors) task.factors.push_back(term_of(factor));
  if (statement.epilogue) task.epilogue = term_of(*statement.epilogue);

  simplify_axes(task);
  if (task.epilogue && task.folded == 0) {
    task.factors = {followed_by(product_of(task.factors), *task.epilogue)};
    task.epilogue.reset();
  }
  return task;
}

}  // namespace einjit::jit
