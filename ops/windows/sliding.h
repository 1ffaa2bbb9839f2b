#pragma once

#include <span>
#include <vector>

#include "ops/rules.h"

// How a window slides over the last axes of an array.
namespace einjit::ops {

// Along one axis, tap t of the window at position p is element p * stride + t * dilation - before.
// Negative padding crops. Each function passes kUnknown on.
struct WindowAxis {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;

  int64_t span() const;
  // How many windows fit. Throws when none does.
  Size positions(Size extent) const;
  // The least extent that so many windows fit.
  Size extent_for(Size positions) const;
  // The same, with enough padding for a last window that would hang over the end.
  WindowAxis overhanging() const { return {taps, stride, dilation, before, after + stride - 1}; }
};

using WindowAxes = std::vector<WindowAxis>;

// Each list has an entry for each axis, or one for all.
struct Sliding {
  Dims stride = {1};
  Dims padding = {0, 0};  // An entry is a pair: before and after.
  Dims dilation = {1};

  static Sliding of(const WindowAxes& axes);
  void fields(Fields& field);
  void validate() const;
  WindowAxes axes_for(const Dims& window) const;
};

// For ops whose window is a parameter.
void validate_window(const Dims& window, const Sliding& sliding);

// Throws when there are fewer extents.
Sizes last_extents(const Sizes& shape, size_t count);

// The reference. From (..., extents) to (..., positions, taps), with `fill` as the padding.
Tensor windows_of(const Tensor& input, const WindowAxes& axes, const Dims& positions,
                  const Tensor& fill);
// Its transpose, in the accumulator's type.
Tensor sum_of_windows(const Tensor& windows, const WindowAxes& axes, const Dims& extents);

}  // namespace einjit::ops
