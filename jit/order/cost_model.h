#pragma once

#include <algorithm>

#include "core/dtype.h"
#include "jit/target/costs.h"

namespace einjit::jit::path {

// Sizes saturate here, so that no sum or difference of them is infinite.
inline constexpr double kSaturated = 1e280;

// The time that the engine takes for a pairwise step. Only its ratios decide a path.
struct CostModel {
  CostModel(DType dtype, const Costs& costs)
      : fused_traffic(costs.order_fused_traffic),
        launch_seconds(costs.order_launch_seconds),
        exposed_share(costs.order_exposed_share),
        sum_overhead(costs.order_sum_overhead),
        ramp_volume(costs.order_ramp_volume),
        ramp_penalty(costs.order_ramp_penalty) {
    const DType carrier = carrier_of(dtype);
    const double width = std::max(1.0, static_cast<double>(item_size(real_of(carrier))) / 4);
    multiply_add_seconds = (is_complex(dtype) ? 8 : 2) * width / costs.order_flops_per_second;
    element_seconds = static_cast<double>(item_size(carrier)) / costs.order_bytes_per_second;
  }

  // `summed` is the product of the extents that the step sums over.
  double seconds(double read, double written, double summed, bool is_last) const {
    if (summed < 1.5 && !is_last) {
      return launch_seconds + written * (multiply_add_seconds + fused_traffic * element_seconds);
    }
    const double volume = std::min(written * (summed + sum_overhead), kSaturated);
    const double arithmetic =
        (volume + ramp_penalty * std::min(volume, ramp_volume)) * multiply_add_seconds;
    const double traffic = (read + written) * element_seconds;
    return launch_seconds + std::max(arithmetic, traffic) +
           exposed_share * std::min(arithmetic, traffic);
  }

  double multiply_add_seconds;
  double element_seconds;
  double fused_traffic;
  double launch_seconds;
  double exposed_share;
  double sum_overhead;
  double ramp_volume;
  double ramp_penalty;
};

}  // namespace einjit::jit::path
