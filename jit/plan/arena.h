#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>

#include "core/error.h"

namespace einjit::jit {

// Hands out offsets into one block, first fit, to find how large the block must be.
class Arena {
 public:
  int64_t take(int64_t bytes) {
    const auto gap = std::ranges::find_if(gaps_, [&](const auto& entry) {
      return entry.second >= bytes || entry.first + entry.second == size_;
    });
    const auto [offset, room] =
        gap == gaps_.end() ? std::pair(size_, int64_t{0}) : std::pair(gap->first, gap->second);
    if (gap != gaps_.end()) gaps_.erase(gap);
    if (room > bytes) gaps_[offset + bytes] = room - bytes;
    if (bytes > kMaxBytes - offset)
      throw MemoryError("the intermediates take more memory than can be addressed");
    size_ = std::max(size_, offset + bytes);
    return offset;
  }

  void release(int64_t offset, int64_t bytes) {
    if (bytes == 0) return;
    const auto gap = gaps_.emplace(offset, bytes).first;
    const auto absorb_next = [this](auto first) {
      const auto next = std::next(first);
      if (next == gaps_.end() || first->first + first->second != next->first) return;
      first->second += next->second;
      gaps_.erase(next);
    };
    absorb_next(gap);
    if (gap != gaps_.begin()) absorb_next(std::prev(gap));
  }

  int64_t size() const { return size_; }

 private:
  static constexpr int64_t kMaxBytes = int64_t{1} << 62;

  std::map<int64_t, int64_t> gaps_;
  int64_t size_ = 0;
};

}  // namespace einjit::jit
