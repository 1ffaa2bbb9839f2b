#pragma once

#include <algorithm>
#include <bit>
#include <vector>

namespace einjit::jit {

// A pass that lengthens lifetimes may raise the peak of memory only so far.
inline double memory_allowed(double peak_before, double factor) {
  constexpr double kNegligibleBytes = 1 << 20;
  return (factor * peak_before) + kNegligibleBytes;
}

// The bytes that are alive at each of a program's positions, as a segment tree.
class LiveBytes {
 public:
  explicit LiveBytes(size_t positions)
      : leaves_(std::bit_ceil(positions + 1)), sums_(2 * leaves_), peaks_(2 * leaves_) {}

  // From `first` to `last`, both included. Negative bytes take back what was added.
  void add(int first, int last, double bytes) {
    if (first > last || bytes == 0) return;
    change(first, bytes);
    change(last + 1, -bytes);
  }
  double peak() const { return peaks_[1]; }

 private:
  // Each node has the sum of the changes under it, and the largest sum of a prefix of them.
  void change(size_t position, double bytes) {
    size_t node = leaves_ + position;
    peaks_[node] = sums_[node] += bytes;
    for (node /= 2; node > 0; node /= 2) {
      sums_[node] = sums_[2 * node] + sums_[(2 * node) + 1];
      peaks_[node] = std::max(peaks_[2 * node], sums_[2 * node] + peaks_[(2 * node) + 1]);
    }
  }

  size_t leaves_;
  std::vector<double> sums_;
  std::vector<double> peaks_;
};

}  // namespace einjit::jit
