#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "core/layout.h"

namespace einjit::jit {

// Loops over the tiles or slices of some axes, outermost first.
class TileLoops {
 public:
  using Position = std::array<int64_t, 64>;

  void add(int64_t extent, int64_t step, bool may_be_ragged = false) {
    counts_.push_back(ceil_div(extent, step));
    fill_.push_back(static_cast<double>(extent) / static_cast<double>(counts_.back() * step));
    if (may_be_ragged || extent % step != 0) ragged_.push_back(size() - 1);
  }

  int size() const { return static_cast<int>(counts_.size()); }
  int64_t count(int loop) const { return counts_[loop]; }
  int64_t count(int first, int last) const {
    int64_t product = 1;
    for (int loop = first; loop < last; ++loop) product = checked_mul(product, counts_[loop]);
    return product;
  }
  // The share of all the work that `tiles` whole tiles hold.
  double share_of(double tiles) const {
    for (int loop = 0; loop < size(); ++loop)
      tiles /= static_cast<double>(counts_[loop]) * fill_[loop];
    return std::min(tiles, 1.0);
  }
  // The loops whose last tile may be smaller than the others.
  const std::vector<int>& ragged() const { return ragged_; }

  // Sets the loops [first, last) to their `index`-th iteration.
  void seek(Position& position, int first, int last, int64_t index) const {
    for (int loop = last - 1; loop > first; --loop) {
      position[loop] = index % counts_[loop];
      index /= counts_[loop];
    }
    if (first < last) position[first] = index;
  }

  // Bit i says that the i-th ragged loop is at its last tile.
  size_t variant(const Position& position) const {
    size_t bits = 0;
    for (size_t i = 0; i < ragged_.size(); ++i) {
      if (position[ragged_[i]] + 1 == counts_[ragged_[i]]) bits |= size_t{1} << i;
    }
    return bits;
  }

  static int64_t offset(const Position& position, const Dims& steps) {
    int64_t bytes = 0;
    for (size_t loop = 0; loop < steps.size(); ++loop) bytes += position[loop] * steps[loop];
    return bytes;
  }

 private:
  Dims counts_;
  std::vector<double> fill_;
  std::vector<int> ragged_;
};

// Where share `index` of `shares` nearly equal ones of `total` starts.
constexpr int64_t share_start(int64_t total, int64_t shares, int64_t index) {
  return (total / shares * index) + std::min(index, total % shares);
}

}  // namespace einjit::jit
