#include "jit/schedule/task.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/error.h"
#include "jit/kernel/loops.h"

namespace einjit::jit {
namespace {

Source resolve(const Access& access, const std::vector<Buffer>& buffers, Task& task) {
  const Buffer& buffer = buffers[access.buffer];
  const OpenLayout& layout = buffer.layout;
  Source source{{layout.dtype, layout.swapped, {}, buffer.is_index},
                access.buffer,
                0,
                buffer.traits,
                buffer.role == Buffer::Role::kAlias};
  source.is_whole_index = buffer.is_index && !layout.shape.is_open() &&
                          access.motions.size() == 1 && access.motions[0].step == Size(1) &&
                          task.extent(access.motions[0].axis) == layout.shape[0];
  Sizes strides(task.rank());
  for (const Motion& motion : access.motions)
    strides[motion.axis] += motion.step * layout.strides[motion.dim];
  for (size_t dim = 0; dim < access.start.size(); ++dim)
    source.offset += access.start[dim] * layout.strides[dim];
  for (const Lookup& lookup : access.lookups) {
    Source table = resolve(lookup.table, buffers, task);
    strides.push_back(lookup.step * layout.strides[lookup.dim]);
    source.lookups.push_back({static_cast<int>(task.tables.size())});
    source.traits.aligned &= divides(kLineBytes, strides.back());
    source.traits.bypasses_cache = false;
    source.traits.period = period_of(std::array{source, table});
    task.tables.push_back(std::move(table));
  }
  set_strides(source, strides);
  if (strides.is_open()) {
    source.exact_strides = static_cast<int>(task.exact_strides.size());
    task.exact_strides.push_back(std::move(strides));
  }
  return source;
}

StridedLine strided(const Line& line, size_t rank) {
  StridedLine result = {line.routine, line.reverse, Dims(rank, 0), Dims(rank, 0),
                        line.results.start.empty() ? 0 : line.results.start[0].estimate()};
  for (const Motion& motion : line.elements.motions)
    result.elements[motion.axis] = motion.step.estimate();
  for (const Motion& motion : line.results.motions)
    result.results[motion.axis] = motion.step.estimate();
  return result;
}

void merge_constant_axes(Task& task, const std::vector<Source*>& sources) {
  std::vector<Dims*> strides;
  strides.reserve(sources.size() + 2);
  for (Source* source : sources) strides.push_back(&source->strides);
  if (task.line) strides.insert(strides.end(), {&task.line->elements, &task.line->results});
  merge_axes(task.extents, strides);
}

// Only those that are contiguous at all sizes.
void merge_open_axes(Task& task, const std::vector<Source*>& sources) {
  if (task.exact_extents.empty()) task.exact_extents = task.extents;
  std::vector<Sizes> lists(sources.size());
  std::vector<Sizes*> strides;
  for (size_t i = 0; i < sources.size(); ++i) {
    const Source& source = *sources[i];
    for (int axis = 0; axis < task.rank(); ++axis) lists[i].push_back(task.stride(source, axis));
    for (size_t lookup = 0; lookup < source.lookups.size(); ++lookup)
      lists[i].push_back(task.lookup_stride(source, lookup));
    strides.push_back(&lists[i]);
  }
  merge_axes(task.exact_extents, strides);
  task.extents = task.exact_extents.estimates();
  for (int i = 0; i < std::ssize(sources); ++i) {
    set_strides(*sources[i], lists[i]);
    sources[i]->exact_strides = i;
  }
  task.exact_strides = std::move(lists);
}

}  // namespace

AxisSet open_axes(const Sizes& sizes, int rank) {
  AxisSet axes = 0;
  for (int axis = 0; axis < rank; ++axis) axes |= sizes[axis].is_open() ? only(axis) : 0;
  return axes;
}

void set_strides(Operand& operand, const Sizes& strides) {
  const auto rank = static_cast<int>(strides.size() - operand.lookups.size());
  operand.strides.resize(rank);
  for (int axis = 0; axis < rank; ++axis) {
    // Whether an axis moves the operand must be the same for all sizes.
    operand.strides[axis] = strides[axis] == 0 ? 0 : strides[axis].estimate();
  }
  operand.open_strides = open_axes(strides, rank);
  for (size_t i = 0; i < operand.lookups.size(); ++i) {
    operand.lookups[i].stride = strides[rank + i].estimate();
    operand.lookups[i].is_open = strides[rank + i].is_open();
  }
}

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

double Task::size(AxisSet axes) const {
  double product = 1;
  for_each_axis(axes, [&](int axis) { product *= static_cast<double>(extents[axis]); });
  return product;
}

bool Task::is_generated() const {
  return target->generates_code() && (item_size(dtype()) >= 4 || !is_sum_of_products());
}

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
  std::vector<Source*> sources = {&task.output};
  for (StridedFormula* formula : formulas) {
    for (Source& input : formula->inputs) sources.push_back(&input);
  }
  for (Source& table : task.tables) sources.push_back(&table);
  task.is_open() ? merge_open_axes(task, sources) : merge_constant_axes(task, sources);
  mark_looked_up(task.output, task.tables);
  for (StridedFormula* formula : formulas) {
    formula->axes = 0;
    for (Source& input : formula->inputs) {
      mark_looked_up(input, task.tables);
      formula->axes |= input.axes();
    }
  }
  task.folded = task.all_axes() & ~task.output.axes();
}

Task make_task(const Statement& statement, const std::vector<Buffer>& buffers,
               const Target& target) {
  ensure(statement.factors.size() <= 2, "a statement of many factors was left unordered");
  if (!statement.line) element_count(statement.extents);
  Task task{.target = &target,
            .extents = statement.extents.estimates(),
            .fold = statement.fold,
            .accumulates = statement.accumulates};
  if (statement.extents.is_open()) task.exact_extents = statement.extents;
  task.output = resolve(statement.output, buffers, task);
  const auto formula_of = [&](const Formula& formula) {
    StridedFormula strided{.expr = formula.expr};
    for (const Access& access : formula.inputs)
      strided.inputs.push_back(resolve(access, buffers, task));
    return strided;
  };

  for (const Formula& factor : statement.factors) task.factors.push_back(formula_of(factor));
  if (statement.epilogue) task.epilogue = formula_of(*statement.epilogue);
  if (statement.line) {
    // With open sizes it serves only for estimates: each call has a task of its own.
    task.line = strided(*statement.line, statement.extents.size());
    task.exact_extents.clear();
    task.exact_strides.clear();
  }

  simplify_axes(task);
  // With nothing to fold, the epilogue is just more pointwise work on the product.
  if (task.epilogue && task.folded == 0 && !task.line) {
    task.factors = {followed_by(product_of(task.factors), *task.epilogue)};
    task.epilogue.reset();
  }
  return task;
}

}  // namespace einjit::jit
