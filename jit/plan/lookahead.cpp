#include "jit/plan/lookahead.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "jit/schedule/machine.h"

namespace einjit::jit {

Region::Region(const Operand& operand, const Dims& extents) : run_bytes_(item_size(operand.dtype)) {
  std::vector<std::pair<int64_t, int64_t>> steps;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const int64_t stride = operand.strides[axis];
    if (stride == 0 || extents[axis] == 1) continue;
    steps.emplace_back(std::abs(stride), extents[axis]);
    lowest_ += std::min<int64_t>(stride, 0) * (extents[axis] - 1);
  }
  std::ranges::sort(steps);
  for (const auto& [stride, count] : steps) {
    if (counts_.empty() && stride < run_bytes_ + kLineBytes) {
      run_bytes_ += stride * (count - 1);
    } else {
      strides_.push_back(stride);
      counts_.push_back(count);
    }
  }
}

// A run may start anywhere in a line.
int64_t Region::run_lines() const { return ceil_div(run_bytes_ - 1, kLineBytes) + 1; }

int64_t Region::lines() const { return run_lines() * element_count(counts_); }

void Region::cut(int lines) {
  const int64_t last = std::max<int64_t>(0, run_bytes_ - 1 - ((lines - 1) * kLineBytes));
  pieces_.reserve(ceil_div(run_lines(), lines) * element_count(counts_));
  for (int64_t line = 0; line < run_lines(); line += lines)
    pieces_.push_back(lowest_ + std::min(line * kLineBytes, last));
  for (size_t level = 0; level < counts_.size(); ++level) {
    const size_t inner = pieces_.size();
    for (int64_t index = 1; index < counts_[level]; ++index) {
      for (size_t i = 0; i < inner; ++i) pieces_.push_back(pieces_[i] + (index * strides_[level]));
    }
  }
}

uintptr_t* Region::list(uintptr_t origin, uintptr_t* table) const {
  for (const int64_t piece : pieces_) *table++ = origin + piece;
  return table;
}

}  // namespace einjit::jit
