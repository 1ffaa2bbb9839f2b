#include "jit/schedule/outlines.h"

#include <algorithm>
#include <cmath>

#include "jit/kernel/lane_type.h"
#include "jit/schedule/kernel_model.h"

namespace einjit::jit {
namespace {

bool can_be_folded(const StridedFormula& formula) {
  const std::vector<Operand> inputs(formula.inputs.begin(), formula.inputs.end());
  return lane_type(formula.expr, inputs, {.dtype = formula.expr.dtype()}, true).has_value();
}

// Whether the kernel that folds products would be slow if it read the factor in place.
bool is_slow_in_place(const Task& task, const StridedFormula& factor) {
  if (task.folded == 0 && task.factors.size() == 1) return false;
  if (task.dot) return factor.inputs.size() > 1;
  if (task.is_generated()) return !can_be_folded(factor);
  if (task.factors.size() == 1 || task.folded == 0) return false;
  return !factor.expr.is_load() || !factor.inputs[0].is_plain() ||
         factor.inputs[0].dtype != task.dtype();
}

// The axes that some operand is contiguous in, and the longest of each class.
std::vector<int> vector_axes(const Task& task) {
  AxisSet axes = 0;
  const auto add = [&](int axis) { axes |= axis >= 0 ? only(axis) : 0; };
  const auto add_finest = [&](const Source& source) {
    const int finest = finest_axis(source, task.all_axes());
    add(finest);
    if (finest >= 0 && task.extents[finest] < 16)
      add(finest_axis(source, task.all_axes() & ~only(finest)));
  };
  add_finest(task.output);
  for (const StridedFormula& factor : task.factors) {
    if (factor.inputs.size() <= 3) std::ranges::for_each(factor.inputs, add_finest);
    add_finest(largest_input(task, factor));
  }
  for (AxisSet left = task.kept(); left != 0;) {
    const AxisSet group = class_of(task, std::countr_zero(left));
    int longest = std::countr_zero(left);
    for_each_axis(group, [&](int axis) {
      longest = task.extents[axis] > task.extents[longest] ? axis : longest;
    });
    bool covered = false;
    for_each_axis(group & axes, [&](int axis) { covered = covered || task.extents[axis] >= 16; });
    if (!covered) add(longest);
    left &= ~group;
  }
  std::vector<int> list;
  for_each_axis(axes, [&](int axis) { list.push_back(axis); });
  const bool all_short =
      std::ranges::all_of(list, [&](int axis) { return task.extents[axis] < 8; });
  if (list.empty() || (task.is_generated() && (all_short || !task.is_sum_of_products())))
    list.push_back(-1);
  return list;
}

// A rough count of the cycles lost, against a kernel that only multiplies whole vectors.
double suspicion_of(const Task& task, const Outline& outline) {
  const int axis = outline.vector_axis;
  const double points = task.size(task.all_axes());
  if (axis < 0) return points;
  const double lanes = static_cast<double>(task.target->generated_unit().bytes) /
                       static_cast<double>(item_size(task.dtype()));
  const Costs& costs = task.costs();
  bool direct = false;
  double cycles = 0;
  const auto add = [&](const Source& source, AxisSet axes, bool copied, double per_use) {
    const bool strided =
        has(source.looked_up, axis) ||
        (source.strides[axis] != 0 && source.strides[axis] != item_size(source.dtype));
    direct = direct || (!copied && has(axes, axis));
    if (copied)
      cycles +=
          task.size(axes) * (strided ? costs.guessed_transposition : costs.guessed_copy) / lanes;
    if (!copied && source.strides[axis] != 0 && axes != task.all_axes() && !source.traits.aligned)
      cycles += points * per_use * costs.guessed_misalignment / lanes;
    if (!copied && strided)
      cycles += std::max(task.size(axes), points * per_use) * costs.guessed_transposition / lanes;
  };
  for (size_t i = 0; i < task.factors.size(); ++i) {
    add(largest_input(task, task.factors[i]), task.factors[i].axes, outline.packed[i],
        costs.guessed_reread);
    if (!outline.packed[i])
      cycles += operations_of(task.factors[i].expr) * points * costs.guessed_recomputation / lanes;
  }
  add(task.output, task.kept(), outline.staged, 0);
  const double length = direct ? task.size(only(axis)) : task.size(class_of(task, axis));
  if (has(task.folded, axis)) cycles += task.size(task.kept()) * costs.guessed_lane_fold;
  if (task.is_sum_of_products() && !has(task.folded, axis) && length <= lanes &&
      !has(task.factors[0].axes & task.factors[1].axes, axis))
    cycles += points / length * costs.guessed_lone_vector;
  return cycles + (points / length * std::ceil(length / lanes) / 2);
}

}  // namespace

std::vector<Outline> outlines_of(const Task& task, const Resources& resources) {
  std::array<bool, 2> must_pack = {false, false};
  for (size_t i = 0; i < task.factors.size(); ++i)
    must_pack[i] = is_slow_in_place(task, task.factors[i]);
  const bool converts = !task.output.is_plain() || task.output.dtype != task.dtype();
  const bool must_stage = task.epilogue || (task.folded != 0 && converts);
  std::array<bool, 2> may_pack = must_pack;
  for (size_t i = 0; i < task.factors.size() && task.factors.size() == 2; ++i) {
    may_pack[i] = may_pack[i] ||
                  (!resources.frugal && task.size(task.all_axes() & ~task.factors[i].axes) >= 4);
  }
  const bool may_stage = must_stage || (!resources.frugal && task.size(task.folded) >= 4);
  std::vector<Outline> list;
  for (const int axis : vector_axes(task)) {
    for (int bits = 0; bits < 8; ++bits) {
      Outline outline{axis, {(bits & 1) != 0, (bits & 2) != 0}, (bits & 4) != 0};
      const auto allowed = [](bool chosen, bool may, bool must) { return chosen ? may : !must; };
      if (!allowed(outline.packed[0], may_pack[0], must_pack[0]) ||
          !allowed(outline.packed[1], may_pack[1], must_pack[1]) ||
          !allowed(outline.staged, may_stage, must_stage)) {
        continue;
      }
      outline.suspicion = suspicion_of(task, outline);
      list.push_back(outline);
    }
  }
  std::ranges::stable_sort(list, {}, &Outline::suspicion);
  return list;
}

}  // namespace einjit::jit
