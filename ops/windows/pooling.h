#pragma once

#include "ops/windows/sliding.h"

namespace einjit::ops {

enum class PoolingMode : uint8_t { kMax, kAverage, kAverageExcludingPadding };

// The maximum or the mean of each window over the last axes. With `ceil_mode`, a last window that
// starts before the input's end may hang over the padding's.
struct Pooling {
  PoolingMode mode = PoolingMode::kMax;
  Dims window;
  Sliding sliding;
  bool ceil_mode = false;

  void fields(Fields& field);
  void validate() const;
  WindowAxes axes() const { return sliding.axes_for(window); }

  // What stands in the padding, as a scalar.
  Tensor fill_for(DType dtype) const;
  // For each position along an axis, how many taps count towards the mean. One count stands for
  // all where no window is cut short.
  Dims taps_counted(const WindowAxis& axis, Size extent, Size positions) const;

  ValueInfo infer(Infos inputs) const;
  Tensor evaluate(Tensors inputs, const ValueInfo& result) const;
  ValueId vjp(Derivation& node, ValueId cotangent, int input) const;
  ValueId jvp(Derivation& node, Tangents tangents) const;
  static ValueId batch(Batching& node) { return node.builder.add(node.op, node.inputs); }
};

}  // namespace einjit::ops
