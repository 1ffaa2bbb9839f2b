#pragma once

#include <algorithm>

#include "core/dtype.h"

namespace einjit::jit::path {

// Sizes saturate here, so that no sum or difference of them is infinite.
inline constexpr double kSaturated = 1e280;

// The time that the engine takes for a pairwise step. Only its ratios decide a path.
struct CostModel {
  static constexpr double kLaunchSeconds = 20e-9;
  // The part of the shorter of arithmetic and traffic that the longer does not hide.
  static constexpr double kExposed = 0.25;
  // Starting and storing an accumulator, in multiply-adds.
  static constexpr double kSumOverhead = 2;
  // A small step has one thread and part-filled vectors: so many multiply-adds cost that much more.
  static constexpr double kRampVolume = 1e5;
  static constexpr double kRampPenalty = 3;

  explicit CostModel(DType dtype) {
    constexpr double kSingleFlopsPerSecond = 200e9;
    constexpr double kBytesPerSecond = 25e9;
    const DType carrier = carrier_of(dtype);
    const double width = std::max(1.0, static_cast<double>(item_size(real_of(carrier))) / 4);
    multiply_add_seconds = (is_complex(dtype) ? 8 : 2) * width / kSingleFlopsPerSecond;
    element_seconds = static_cast<double>(item_size(carrier)) / kBytesPerSecond;
  }

  // `summed` is the product of the extents that the step sums over.
  double seconds(double read, double written, double summed, bool is_last) const {
    if (summed < 1.5 && !is_last) {
      return kLaunchSeconds + written * (multiply_add_seconds + fused_traffic * element_seconds);
    }
    const double volume = std::min(written * (summed + kSumOverhead), kSaturated);
    const double arithmetic =
        (volume + kRampPenalty * std::min(volume, kRampVolume)) * multiply_add_seconds;
    const double traffic = (read + written) * element_seconds;
    return kLaunchSeconds + std::max(arithmetic, traffic) +
           kExposed * std::min(arithmetic, traffic);
  }

  double multiply_add_seconds;
  double element_seconds;
  // A product with no sum is mostly evaluated while its reader packs, and never stored.
  double fused_traffic = 0.5;
};

}  // namespace einjit::jit::path
