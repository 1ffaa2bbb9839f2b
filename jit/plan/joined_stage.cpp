#include "jit/plan/joined_stage.h"

#include <algorithm>
#include <utility>

#include "jit/kernel/lane_type.h"

namespace einjit::jit {
namespace {

// A longer epilogue needs the registers that the sums take, to run several vectors side by side.
constexpr double kMostEpilogueOperations = 12;
// More would leave no registers for the loops' counters.
constexpr size_t kMostJoinedOperands = 8;

DType lane_of(DType sum) { return sum == DType::kInt32 ? DType::kFloat32 : sum; }

bool may_join(const Task& task, const Schedule& schedule, const Stage& compute,
              const Stage& finish) {
  const int axis = schedule.vector_axis;
  const auto has_whole_vectors = [&](const Source& source) {
    return source.is_plain() && !is_complex(source.dtype) &&
           item_size(source.dtype) <= item_size(task.dtype()) &&
           (source.strides[axis] == 0 || source.strides[axis] == item_size(source.dtype));
  };
  const std::vector<Operand> inputs(finish.operands.begin(), finish.operands.end() - 1);
  return std::ranges::all_of(compute.operands, has_whole_vectors) &&
         std::ranges::all_of(finish.operands, has_whole_vectors) &&
         compute.operands.size() + finish.operands.size() <= kMostJoinedOperands + 1 &&
         operations_of(finish.body) <= kMostEpilogueOperations &&
         lane_type(finish.body, inputs, task.output, true) == lane_of(task.dtype());
}

}  // namespace

std::optional<JoinedStage> JoinedStage::of(const Task& task, const Schedule& schedule,
                                           const Staging& staging, bool continues) {
  const DType lane = lane_of(task.dtype());
  if ((lane != DType::kFloat32 && lane != DType::kFloat64) || !task.is_sum_of_products() ||
      !task.is_generated() || !schedule.staged || schedule.widened || schedule.onednn ||
      schedule.splits > 1 || schedule.vector_axis < 0 || has(task.folded, schedule.vector_axis) ||
      task.output.traits.bypasses_cache)
    return std::nullopt;
  const Stage& finish = staging.stages.back();
  const Stage& compute = staging.stages[staging.stages.size() - 2];
  if (!may_join(task, schedule, compute, finish)) return std::nullopt;

  // The result's strides may keep axes apart that merge in scratch memory, and so spoil the tile.
  JoinedStage joined(compute, finish, continues);
  const auto cycles_of = [&](const Stage& stage) {
    StageNest nest = nest_of(task, schedule, stage, schedule.tile, false);
    const int axis = nest.axis_of[schedule.vector_axis];
    return (&stage == &joined.stage ? joined.tiling_of(std::move(nest), axis)
                                    : best_tiling(nest, axis))
        .cost.total();
  };
  if (cycles_of(joined.stage) > cycles_of(compute) + cycles_of(finish)) return std::nullopt;
  return joined;
}

// The finish stage's last input is the sum in scratch memory.
JoinedStage::JoinedStage(const Stage& compute, const Stage& finish, bool continues)
    : stage(compute), factor_inputs_(compute.operands.size() - 1) {
  stage.operands.pop_back();
  stage.operands.insert(stage.operands.end(), finish.operands.begin(), finish.operands.end());
  if (!continues) stage.operands.erase(stage.operands.end() - 2);
  const int in_scratch = static_cast<int>(factor_inputs_ + finish.operands.size()) - 2;
  const DType dtype = compute.body.dtype();
  int sum = epilogue.load(in_scratch + (continues ? 1 : 0), dtype);
  if (continues)
    sum = epilogue.apply(Pointwise::kAdd, dtype, sum, epilogue.load(in_scratch, dtype));
  epilogue.append(finish.body, static_cast<int>(factor_inputs_));
  for (int i = sum + 1; i <= epilogue.root(); ++i) {
    ExprNode& node = epilogue.nodes[i];
    if (node.kind != ExprNode::Kind::kLoad || node.args[0] != in_scratch) continue;
    node.kind = ExprNode::Kind::kCast;
    node.args[0] = sum;
  }
}

TiledNest JoinedStage::tiling_of(StageNest nest, int vector_axis) const {
  nest.nest.inputs.resize(factor_inputs_);
  nest.traits.erase(nest.traits.begin() + static_cast<ptrdiff_t>(factor_inputs_),
                    nest.traits.end() - 1);
  return best_tiling(nest, vector_axis);
}

}  // namespace einjit::jit
