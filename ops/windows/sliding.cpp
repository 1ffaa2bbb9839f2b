#include "ops/windows/sliding.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.h"
#include "core/interrupt.h"

namespace einjit::ops {
namespace {

// Sums of a few parameters then need no checks.
constexpr int64_t kLargestWindowParameter = int64_t{1} << 48;
constexpr int64_t kInPadding = -1;

Size padded_extent(Size extent, int64_t padding) {
  if (int64_t most = 0; __builtin_add_overflow(extent.most(), padding, &most))
    throw LimitError("the padded size overflows 64 bits");
  return extent + padding;
}

void check_window_parameter(const char* name, const Dims& values, int64_t least) {
  if (values.empty() || values.size() > kMaxRank)
    throw ValueError(concat(name, " must have one entry for each axis, not ", values.size()));
  for (const int64_t value : values) {
    if (value < least || value > kLargestWindowParameter)
      throw ValueError(concat(name, " cannot be ", value));
  }
}

// For each position and then each tap, the number of its element among `extents`.
Dims elements_in_windows(const WindowAxes& axes, const Dims& extents, const Dims& positions) {
  const size_t rank = axes.size();
  Dims shape = positions;
  for (const WindowAxis& axis : axes) shape.push_back(axis.taps);
  Dims elements(element_count(shape));
  Dims index(shape.size());
  for (int64_t& element : elements) {
    for (size_t i = 0; i < rank && element != kInPadding; ++i) {
      const int64_t at =
          (index[i] * axes[i].stride) + (index[rank + i] * axes[i].dilation) - axes[i].before;
      element = at >= 0 && at < extents[i] ? (element * extents[i]) + at : kInPadding;
    }
    for (size_t i = shape.size(); i-- > 0 && ++index[i] == shape[i];) index[i] = 0;
  }
  return elements;
}

}  // namespace

int64_t WindowAxis::span() const {
  return taps < 0 ? Size(kUnknown) : padded_extent(checked_mul(taps - 1, dilation), 1);
}

Size WindowAxis::positions(Size extent) const {
  if (extent < 0 || taps < 0) return kUnknown;
  const Size padded = padded_extent(extent, before + after);
  if (padded >= span()) return ((padded - span()) / stride) + 1;
  throw ValueError(concat("a window that spans ", span(), " does not fit an axis of size ", extent,
                          padded == extent ? "" : concat(", padded to ", padded)));
}

Size WindowAxis::extent_for(Size positions) const {
  if (positions < 0 || taps < 0) return kUnknown;
  const Size covered = padded_extent(checked_mul(positions - 1, stride), span());
  const Size extent = padded_extent(covered, -before - after);
  if (extent >= 0) return extent;
  throw ValueError(concat("the windows cover ", covered, " elements, which is less than padding"));
}

Sliding Sliding::of(const WindowAxes& axes) {
  Sliding sliding = {{}, {}, {}};
  for (const WindowAxis& axis : axes) {
    sliding.stride.push_back(axis.stride);
    sliding.padding.insert(sliding.padding.end(), {axis.before, axis.after});
    sliding.dilation.push_back(axis.dilation);
  }
  return sliding;
}

void Sliding::fields(Fields& field) {
  field("stride", stride);
  field("padding", padding);
  field("dilation", dilation);
}

void Sliding::validate() const {
  check_window_parameter("stride", stride, 1);
  check_window_parameter("padding", padding, -kLargestWindowParameter);
  check_window_parameter("dilation", dilation, 1);
  if (padding.size() % 2 != 0) throw ValueError("padding comes in pairs");
}

WindowAxes Sliding::axes_for(const Dims& window) const {
  const auto entry = [&](const char* name, size_t entries, size_t axis) {
    if (entries == 1 || entries == window.size()) return entries == 1 ? 0 : axis;
    throw ValueError(concat(name, " has ", entries, " entries, but the window ", window.size()));
  };
  WindowAxes axes;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    if (window[axis] == 0) throw ValueError("a window cannot be empty");
    const size_t pair = 2 * entry("padding", padding.size() / 2, axis);
    axes.push_back({window[axis], stride[entry("stride", stride.size(), axis)],
                    dilation[entry("dilation", dilation.size(), axis)], padding[pair],
                    padding[pair + 1]});
  }
  return axes;
}

void validate_window(const Dims& window, const Sliding& sliding) {
  check_window_parameter("window", window, 1);
  sliding.validate();
  for (const WindowAxis& axis : sliding.axes_for(window))
    check_window_parameter("the span of a window", {axis.span()}, 1);
}

Sizes last_extents(const Sizes& shape, size_t count) {
  if (count <= shape.size()) return {shape.end() - static_cast<ptrdiff_t>(count), shape.end()};
  throw ValueError(
      concat("the window needs ", count, " axes, but the shape is ", format_shape(shape)));
}

Tensor windows_of(const Tensor& input, const WindowAxes& axes, const Dims& positions,
                  const Tensor& fill) {
  const Dims extents = last_extents(input.shape, axes.size());
  Dims shape = input.shape;
  std::ranges::copy_backward(positions, shape.end());
  for (const WindowAxis& axis : axes) shape.push_back(axis.taps);
  Tensor windows = Tensor::zeros(input.dtype, shape);
  if (windows.size() == 0) return windows;

  const Dims elements = elements_in_windows(axes, extents, positions);
  const int64_t bytes = item_size(input.dtype);
  const char* image = input.data.get();
  char* next = windows.data.get();
  for (int64_t left = windows.size(); left > 0; left -= std::ssize(elements)) {
    check_interrupt();
    for (const int64_t element : elements) {
      std::memcpy(next, element == kInPadding ? fill.data.get() : image + (element * bytes), bytes);
      next += bytes;
    }
    image += element_count(extents) * bytes;
  }
  return windows;
}

Tensor sum_of_windows(const Tensor& windows, const WindowAxes& axes, const Dims& extents) {
  Dims shape = windows.shape;
  shape.resize(shape.size() - axes.size());
  const Dims positions = last_extents(shape, axes.size());
  std::ranges::copy_backward(extents, shape.end());
  Tensor totals = Tensor::zeros(accumulator_of(windows.dtype), shape);
  if (totals.size() == 0 || windows.size() == 0) return totals;

  const Dims elements = elements_in_windows(axes, extents, positions);
  const Tensor terms = windows.as(totals.dtype);
  const PointwiseLoop add = pointwise_loop(Pointwise::kAdd, totals.dtype);
  const int64_t bytes = item_size(totals.dtype);
  char* image = totals.data.get();
  const char* next = terms.data.get();
  for (int64_t left = terms.size(); left > 0; left -= std::ssize(elements)) {
    check_interrupt();
    for (const int64_t element : elements) {
      if (element != kInPadding) {
        char* total = image + (element * bytes);
        add(std::array<const void*, 2>{total, next}.data(), total, 1);
      }
      next += bytes;
    }
    image += element_count(extents) * bytes;
  }
  return totals;
}

}  // namespace einjit::ops
