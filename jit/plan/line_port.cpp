#include "jit/plan/line_port.h"

#include <algorithm>

#include "jit/plan/kernel_cache.h"
#include "jit/plan/runner.h"
#include "jit/schedule/tiling.h"

namespace einjit::jit {

LinePort::LinePort(const Task& task, const Schedule& schedule, const LineStages& stages,
                   const LineSide& side)
    : axes_(stages.line_axes) {
  const auto first_along = static_cast<int>(axes_.size());
  axes_.insert(axes_.end(), side.axes.begin(), side.axes.end());
  for (const int axis : axes_) loops_.add(task.extents[axis], schedule.tile[axis]);
  batches_ = loops_.count(0, first_along);
  blocks_ = loops_.count(first_along, loops_.size());

  const auto slot_of = [&](const Source& source) {
    return Slot{source.buffer, source.offset, steps_of(source.strides, schedule.tile)};
  };
  position_ = {0, side.first_position, steps_of(side.positions, schedule.tile)};
  place_ = slot_of(side.place);
  if (side.stage) {
    for (const Source& operand : side.stage->operands) slots_.push_back(slot_of(operand));
  }

  const std::vector<int>& ragged = loops_.ragged();
  for (size_t bits = 0; bits < size_t{1} << ragged.size(); ++bits) {
    Dims extents = schedule.tile;
    for (size_t i = 0; i < ragged.size(); ++i) {
      const int axis = axes_[ragged[i]];
      if ((bits >> i & 1U) != 0) extents[axis] = task.extents[axis] % schedule.tile[axis];
    }
    Variant& variant = variants_.emplace_back(Variant{{nullptr, side.pitch, side.step, 1, 1}});
    for (int loop = 0; loop < loops_.size(); ++loop)
      (loop < first_along ? variant.shape.lines : variant.shape.length) *= extents[axes_[loop]];
    if (side.stage) variant.kernel = compile(task, schedule, *side.stage, extents);
  }
}

Dims LinePort::steps_of(const Dims& strides, const Dims& tile) const {
  Dims steps;
  for (const int axis : axes_) steps.push_back(strides[axis] * tile[axis]);
  return steps;
}

KernelPtr LinePort::compile(const Task& task, const Schedule& schedule, const Stage& stage,
                            const Dims& extents) {
  const StageNest nest = nest_of(task, schedule, stage, extents, false);
  TiledNest tiled = best_tiling(nest);
  Sizes next_block(slots_.size(), 0);
  for (size_t i = 0; i < slots_.size(); ++i) {
    for (int loop = 0; loop < loops_.size(); ++loop) {
      if (loops_.count(loop) > 1 && slots_[i].steps[loop] != 0)
        next_block[i] = slots_[i].steps[loop];
    }
  }
  plan_prefetch(nest, next_block, tiled);
  KernelPtr kernel = task.is_one_of_many ? shared_kernel_for(nest.nest, tiled.tiling, *task.target)
                                         : kernel_for(nest.nest, tiled.tiling, *task.target, false);
  kernel_scratch_bytes =
      std::max(kernel_scratch_bytes, round_up(kernel->scratch_bytes(), kLineBytes));
  cached_bytes += kernel->cached_bytes();
  if (!backend) backend = kernel->backend();
  return kernel;
}

void LinePort::seek(Spot& spot, char* const* buffers, int64_t batch, int64_t block) const {
  loops_.seek(spot.position, 0, loops_.size(), (batch * blocks_) + block);
  spot.start = position_.offset + TileLoops::offset(spot.position, position_.steps);
  spot.block = variants_[loops_.variant(spot.position)].shape;
  if (is_staged()) return;
  spot.block.data =
      buffers[place_.buffer] + place_.offset + TileLoops::offset(spot.position, place_.steps);
}

void LinePort::move(const Spot& spot, char* const* buffers, char* scratch,
                    char* kernel_scratch) const {
  if (!is_staged()) return;
  PointerArray array(slots_.size() + 1);
  char** pointer = array.data();
  for (const Slot& slot : slots_) {
    *pointer++ = slot.buffer < 0 ? scratch
                                 : buffers[slot.buffer] + slot.offset +
                                       TileLoops::offset(spot.position, slot.steps);
  }
  *pointer = kernel_scratch;
  (*variants_[loops_.variant(spot.position)].kernel)(array.data(), false);
}

}  // namespace einjit::jit
