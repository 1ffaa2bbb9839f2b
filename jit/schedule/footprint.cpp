#include "jit/schedule/footprint.h"

#include <algorithm>
#include <cstdlib>

#include "jit/schedule/machine.h"

namespace einjit::jit {

FootprintModel::FootprintModel(const Source& source)
    : item_bytes_(static_cast<double>(item_size(source.dtype))), axes_(source.axes()) {
  steps_.reserve(std::popcount(axes_));
  for_each_axis(axes_, [&](int axis) {
    const int64_t stride = std::abs(source.strides[axis]);
    steps_.push_back({axis, static_cast<double>(stride), static_cast<double>(stride & -stride)});
  });
  std::ranges::sort(steps_, {}, &Step::stride);
}

FootprintModel::FootprintModel(int64_t item_bytes, AxisSet axes, AxisSet inner)
    : item_bytes_(static_cast<double>(item_bytes)), axes_(axes), inner_(inner) {}

Footprint FootprintModel::within(const Box& box) const {
  Footprint footprint{.run_bytes = item_bytes_};
  if (steps_.empty()) {
    for_each_axis(axes_, [&](int axis) {
      (has(inner_, axis) ? footprint.run_bytes : footprint.runs) *= box[axis];
    });
    footprint.alignment = 1;
    return footprint;
  }
  for (const Step& step : steps_) {
    const double count = box[step.axis];
    if (count <= 1) continue;
    if (footprint.runs == 1 && step.stride < footprint.run_bytes + kLineBytes) {
      footprint.run_bytes += (count - 1) * step.stride;
    } else {
      footprint.runs *= count;
      footprint.pages =
          std::min(footprint.pages * count, footprint.pages + (count * step.stride / 4096));
      footprint.alignment = std::min(footprint.alignment, step.alignment);
    }
  }
  // A run seldom starts on a cache line.
  if (footprint.runs > 1)
    footprint.run_bytes = std::max<double>(footprint.run_bytes + (0.75 * kLineBytes), kLineBytes);
  return footprint;
}

}  // namespace einjit::jit
