#include "jit/schedule/stage.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "core/size_class.h"
#include "jit/kernel/loops.h"
#include "jit/schedule/onednn_tiles.h"

namespace einjit::jit {
namespace {

class Stager {
 public:
  Stager(const Task& task, const Schedule& schedule)
      : task_(task),
        schedule_(schedule),
        tile_types_(schedule.onednn ? tile_types(task) : std::nullopt) {}

  Staging build() {
    std::vector<StridedFormula> factors = task_.factors;
    for (size_t i = 0; i < factors.size(); ++i) {
      if (!schedule_.packed[i]) continue;
      const DType dtype = !tile_types_ ? task_.dtype()
                          : i == 0     ? tile_types_->left
                                       : tile_types_->right;
      const Source packed = allocate(dtype, factors[i].axes, largest_input(task_, factors[i]));
      add_pack(std::exchange(factors[i], load_of(packed, task_.dtype())), packed);
    }
    const AxisSet kept = task_.kept();
    Source total = schedule_.staged ? allocate(task_.dtype(), kept, task_.output) : task_.output;
    add(Stage::Role::kCompute, product_of(factors), total);
    staging_.stages.back().axes = task_.all_axes();
    if (schedule_.widened) {
      const Source wide = allocate(widened(task_.dtype()), kept, task_.output);
      add(Stage::Role::kWiden, load_of(total, wide.dtype), wide);
      total = wide;
    }
    if (schedule_.staged) {
      StridedFormula finish = task_.epilogue ? *task_.epilogue : load_of(total, task_.dtype());
      if (task_.epilogue) finish.inputs.push_back(total);
      add(Stage::Role::kFinish, std::move(finish), task_.output);
    }
    return std::move(staging_);
  }

 private:
  static StridedFormula load_of(const Source& source, DType dtype) {
    StridedFormula formula{.inputs = {source}, .axes = source.axes()};
    formula.expr.load(0, dtype);
    return formula;
  }

  void add(Stage::Role role, StridedFormula formula, const Source& output) {
    staging_.stages.push_back(make_stage(task_, role, std::move(formula), output));
  }

  // Words of bfloat16, and elements that stay bfloat16, are moved as integers.
  void add_pack(StridedFormula factor, Source packed) {
    if (!tile_types_) {
      packed.dtype = factor.expr.dtype();
    } else if (factor.expr.is_load()) {
      packed.dtype = factor.inputs[0].dtype =
          is_byte(packed.dtype) ? DType::kUInt8 : DType::kUInt16;
      factor = load_of(factor.inputs[0], packed.dtype);
    }
    add(Stage::Role::kPack, std::move(factor), packed);
  }

  Source allocate(DType dtype, AxisSet axes, const Source& model) {
    Source source{{dtype, false, Dims(task_.rank(), 0)},
                  -1,
                  staging_.scratch_bytes,
                  {.locality = Locality::kScratch, .aligned = true}};
    int64_t bytes = item_size(dtype);
    const auto place = [&](AxisSet group) {
      for (auto axis = schedule_.kernel_order.rbegin(); axis != schedule_.kernel_order.rend();
           ++axis) {
        if (!has(group & axes, *axis)) continue;
        source.strides[*axis] = bytes;
        bytes *= schedule_.tile[*axis];
        axes &= ~only(*axis);
      }
    };
    const AxisSet inner = innermost_class(task_, schedule_, axes, model);
    if (schedule_.vector_axis >= 0) place(only(schedule_.vector_axis));
    place(inner);
    // oneDNN's code for AMX takes only dense matrices.
    if (!tile_types_) bytes = padded_row(bytes);
    place(task_.folded);
    if (!tile_types_ && bytes % 512 == 0) bytes += kLineBytes;
    place(axes);
    staging_.scratch_bytes += round_up(bytes, kLineBytes);
    return source;
  }

  const Task& task_;
  const Schedule& schedule_;
  std::optional<Dot> tile_types_;
  Staging staging_;
};

// A stage that only moves data follows the memory order of the operand that is not in scratch.
std::vector<int> order_of(const Task& task, const Schedule& schedule, const Stage& stage) {
  std::vector<int> order = schedule.kernel_order;
  if (stage.role == Stage::Role::kCompute) return order;
  const Source& leader = *std::ranges::max_element(stage.operands, {}, [&](const Source& source) {
    return std::pair(source.buffer >= 0, task.size(source.axes()));
  });
  std::ranges::sort(order, std::greater{},
                    [&](int axis) { return std::pair(leader.distance(axis), -axis); });
  return order;
}

Operand reordered(const Source& source, const std::vector<int>& order) {
  Operand operand{source.dtype, source.swapped, Dims(order.size()), source.is_index,
                  source.lookups};
  for (size_t i = 0; i < order.size(); ++i) operand.strides[i] = source.strides[order[i]];
  return operand;
}

std::vector<int> merge_constant_axes(Nest& nest) {
  std::vector<Dims*> strides = {&nest.output.strides};
  for (Operand& input : nest.inputs) strides.push_back(&input.strides);
  return merge_axes(nest.extents, strides);
}

// Merges only the axes that are contiguous at all sizes, and marks what is open.
std::vector<int> merge_open_axes(const Task& task, const Stage& stage,
                                 const std::vector<int>& order, StageNest& result) {
  Nest& nest = result.nest;
  for (size_t i = 0; i < order.size(); ++i) {
    const Size whole = task.extent(order[i]);
    const int64_t tile = nest.extents[i];
    result.extents.push_back(!whole.is_open() || !has(stage.axes, order[i]) ? Size(tile)
                             : tile == whole.most()
                                 ? whole
                                 : SizeClass::part(whole, tile_part(order[i]), {1, tile}));
  }
  result.strides.reserve(stage.operands.size());
  std::vector<Sizes*> strides;
  for (const Source& source : stage.operands) {
    Sizes& own = *strides.emplace_back(&result.strides.emplace_back());
    for (const int axis : order) own.push_back(task.stride(source, axis));
    for (size_t i = 0; i < source.lookups.size(); ++i) own.push_back(task.lookup_stride(source, i));
  }
  std::vector<int> merged = merge_axes(result.extents, strides);
  nest.extents = result.extents.estimates();
  nest.open_extents = open_axes(result.extents, nest.rank());
  for (size_t i = 0; i < strides.size(); ++i)
    set_strides(i < nest.inputs.size() ? nest.inputs[i] : nest.output, *strides[i]);
  return merged;
}

}  // namespace

int64_t padded_row(int64_t bytes) {
  if (bytes < 48) return bytes;
  const int64_t lines = ceil_div(bytes, kLineBytes);
  return kLineBytes * (lines > 4 ? lines | 1 : lines);
}

AxisSet class_of(const Task& task, int axis) {
  const auto side = [axis](AxisSet axes) { return has(axes, axis) ? axes : ~axes; };
  AxisSet axes = task.all_axes() & side(task.folded);
  for (const StridedFormula& factor : task.factors) axes &= side(factor.axes);
  return axes;
}

const Source& largest_input(const Task& task, const StridedFormula& formula) {
  if (formula.inputs.empty()) return task.output;
  return *std::ranges::max_element(formula.inputs, {},
                                   [&](const Source& input) { return task.size(input.axes()); });
}

int finest_axis(const Operand& source, AxisSet axes) {
  int finest = -1;
  for_each_axis(axes, [&](int axis) {
    const int64_t distance = source.distance(axis);
    if (distance != 0 && (finest < 0 || distance < source.distance(finest))) finest = axis;
  });
  return finest;
}

// An operand that is broadcast may lie in any order, so it keeps its own where it can: that packs
// without a transposition.
AxisSet innermost_class(const Task& task, const Schedule& schedule, AxisSet axes,
                        const Source& model) {
  if (schedule.vector_axis >= 0 && has(axes, schedule.vector_axis))
    return class_of(task, schedule.vector_axis);
  if (schedule.onednn && is_integer(task.dtype())) return task.folded;
  const int finest = finest_axis(model, axes);
  if (finest < 0) return 0;
  const bool shared = std::ranges::all_of(
      task.factors, [&](const StridedFormula& factor) { return has(factor.axes, finest); });
  return shared && (axes & task.folded) != 0 && !schedule.onednn ? task.folded
                                                                 : class_of(task, finest);
}

Stage make_stage(const Task& task, Stage::Role role, StridedFormula formula, const Source& output) {
  std::vector<Source>& operands = formula.inputs;
  std::vector<Source> tables;
  const auto inputs = static_cast<int>(operands.size());
  operands.push_back(output);
  for (Source& operand : operands) {
    for (Operand::Lookup& lookup : operand.lookups) {
      tables.push_back(task.tables[lookup.table]);
      lookup.table = inputs + static_cast<int>(tables.size()) - 1;
    }
  }
  operands.insert(operands.begin() + inputs, tables.begin(), tables.end());
  return {role, std::move(formula.expr), std::move(operands), output.axes()};
}

Staging stages_of(const Task& task, const Schedule& schedule) {
  return Stager(task, schedule).build();
}

StageNest nest_of(const Task& task, const Schedule& schedule, const Stage& stage,
                  const Dims& extents, bool may_accumulate) {
  const std::vector<int> order = order_of(task, schedule, stage);
  StageNest result{.target = task.target,
                   .nest = {.output = reordered(stage.operands.back(), order),
                            .body = stage.body,
                            .may_accumulate = may_accumulate}};
  result.brief = schedule.brief;
  Nest& nest = result.nest;
  if (stage.role == Stage::Role::kCompute) {
    nest.fold = task.fold;
    nest.dot = task.dot;
  }
  nest.extents.reserve(order.size());
  for (const int axis : order) nest.extents.push_back(has(stage.axes, axis) ? extents[axis] : 1);
  nest.inputs.reserve(stage.operands.size() - 1);
  result.traits.reserve(stage.operands.size());
  for (const Source& source : stage.operands) {
    result.traits.push_back(source.traits);
    if (schedule.looks_ahead && source.traits.locality == Locality::kFar)
      result.traits.back().locality = Locality::kNear;
    result.traits.back().aligned = source.traits.aligned && divides(kLineBytes, source.offset);
    if (&source == &stage.operands.back()) break;
    nest.inputs.push_back(reordered(source, order));
    if (!source.is_whole_index || task.line) continue;
    const int axis = std::countr_zero(source.axes());
    nest.inputs.back().starts_at_zero = extents[axis] == task.extents[axis];
  }
  const std::vector<int> merged =
      task.is_open() ? merge_open_axes(task, stage, order, result) : merge_constant_axes(nest);
  for (Operand& input : nest.inputs) mark_looked_up(input, nest.inputs);
  mark_looked_up(nest.output, nest.inputs);
  result.axis_of.resize(order.size());
  for (size_t i = 0; i < order.size(); ++i) result.axis_of[order[i]] = merged[i];
  return result;
}

}  // namespace einjit::jit
