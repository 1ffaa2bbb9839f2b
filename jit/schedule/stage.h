#pragma once

#include <vector>

#include "jit/schedule/search.h"

namespace einjit::jit {

// One of a schedule's kernels, over the task's axes.
struct Stage {
  enum class Role : uint8_t { kPack, kCompute, kWiden, kFinish };

  Role role = Role::kCompute;
  Expr body;
  std::vector<Source> operands;  // The inputs, the tables of all look-ups, then the output.
  AxisSet axes = 0;
};

Stage make_stage(const Task& task, Stage::Role role, StridedFormula formula, const Source& output);

struct Staging {
  std::vector<Stage> stages;
  int64_t scratch_bytes = 0;
};

// Rows start on cache lines, and long ones are an odd number of lines apart so that they spread
// over all the cache's sets.
int64_t padded_row(int64_t bytes);

// The stages of a schedule, with scratch memory laid out for its tile.
Staging stages_of(const Task& task, const Schedule& schedule);

// A stage on one tile, ready to be tiled and compiled.
struct StageNest {
  const Target* target = nullptr;
  Nest nest;
  std::vector<BufferTraits> traits;  // Per operand.
  bool brief = false;
  std::vector<int> axis_of;  // Each task axis's axis in the nest, or -1.
  // If the task has open sizes: the nest's extents, and per operand what a Task has for a Source.
  Sizes extents;
  std::vector<Sizes> strides;

  const Operand& operand(size_t index) const {
    return index < nest.inputs.size() ? nest.inputs[index] : nest.output;
  }
  Size stride(size_t index, int axis) const {
    return strides.empty() ? Size(operand(index).strides[axis]) : strides[index][axis];
  }
};
// Along an open axis, an extent below the task's stands for a tile of any length up to it.
StageNest nest_of(const Task& task, const Schedule& schedule, const Stage& stage,
                  const Dims& extents, bool may_accumulate);

// The axes of a factor or of the output that are innermost when it is in scratch memory.
AxisSet innermost_class(const Task& task, const Schedule& schedule, AxisSet axes,
                        const Source& model);

// The axes that move the same factors as `axis` does, and are folded if it is.
AxisSet class_of(const Task& task, int axis);

// The formula's input that spans the most memory; the output when it has none.
const Source& largest_input(const Task& task, const StridedFormula& formula);

// The axis among `axes` along which the source moves least, or -1.
int finest_axis(const Operand& source, AxisSet axes);

}  // namespace einjit::jit
