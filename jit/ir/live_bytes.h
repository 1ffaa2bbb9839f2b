#pragma once

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>
#include <vector>

namespace einjit::jit {

// A pass that lengthens lifetimes may raise the peak of memory only so far.
inline double memory_allowed(double peak_before, double factor) {
  constexpr double kNegligibleBytes = 1 << 20;
  return (factor * peak_before) + kNegligibleBytes;
}

// Positions in a program, both included.
struct Life {
  int first = 0;
  int last = -1;

  bool is_empty() const { return last < first; }
  bool operator==(const Life&) const = default;
};

// The memory that values of known sizes take over a program's positions, as their lives change.
class LiveBytes {
 public:
  LiveBytes(std::vector<double> bytes, size_t positions)
      : bytes_(std::move(bytes)),
        total_(std::reduce(bytes_.begin(), bytes_.end())),
        lives_(bytes_.size()),
        leaves_(std::bit_ceil(positions + 1)),
        sums_(2 * leaves_),
        peaks_(2 * leaves_) {}

  size_t values() const { return bytes_.size(); }
  Life life(int value) const { return lives_[value]; }
  void set_life(int value, Life life) {
    if (life != lives_[value]) history_.emplace_back(value, replace(value, life));
  }
  void use(int value, int at) {
    const Life old = lives_[value];
    set_life(value, old.is_empty() ? Life{at, at} : Life{old.first, std::max(old.last, at)});
  }

  // `undo` takes back all changes since the last `keep`.
  void keep() { history_.clear(); }
  void undo() {
    for (; !history_.empty(); history_.pop_back())
      replace(history_.back().first, history_.back().second);
  }

  // No peak can be higher.
  double total() const { return total_; }
  double peak() const { return peaks_[1]; }
  double at(int position) const {
    size_t node = leaves_ + position;
    double bytes = sums_[node];
    for (; node > 1; node /= 2) bytes += node % 2 == 1 ? sums_[node - 1] : 0;
    return bytes;
  }

 private:
  Life replace(int value, Life life) {
    add(lives_[value], -bytes_[value]);
    add(life, bytes_[value]);
    return std::exchange(lives_[value], life);
  }

  // A segment tree: each node has the sum of the changes under it, and the largest of a prefix.
  void add(Life life, double bytes) {
    if (life.is_empty() || bytes == 0) return;
    for (const auto& [position, change] :
         {std::pair(life.first, bytes), std::pair(life.last + 1, -bytes)}) {
      size_t node = leaves_ + position;
      peaks_[node] = sums_[node] += change;
      for (node /= 2; node > 0; node /= 2) {
        sums_[node] = sums_[2 * node] + sums_[(2 * node) + 1];
        peaks_[node] = std::max(peaks_[2 * node], sums_[2 * node] + peaks_[(2 * node) + 1]);
      }
    }
  }

  std::vector<double> bytes_;
  double total_;
  std::vector<Life> lives_;
  std::vector<std::pair<int, Life>> history_;
  size_t leaves_;
  std::vector<double> sums_;
  std::vector<double> peaks_;
};

}  // namespace einjit::jit
