#include "jit/runtime/buffer_pool.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <unordered_map>
#include <vector>

#include "core/error.h"
#include "core/layout.h"
#include "jit/runtime/config.h"
#include "jit/runtime/sync.h"
#include "jit/runtime/system.h"

namespace einjit::jit {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kHugePage = int64_t{2} << 20;
// From here on malloc may hand freed memory back to the system, and fault it in again.
constexpr int64_t kSmallestPooled = int64_t{64} << 10;
// Finding the ceiling reads files, which only a block this large makes negligible.
constexpr int64_t kSmallestChecked = int64_t{64} << 20;
constexpr size_t kMostIdleBlocks = 128;

struct Span {
  char* data = nullptr;
  int64_t capacity = 0;
};

// Aligned by hand, with the offset in the byte before: posix_memalign is several times slower.
char* allocate_from_heap(int64_t bytes) {
  auto* raw = static_cast<char*>(std::malloc(bytes + kAlignment));
  if (!raw) return nullptr;
  const auto offset = kAlignment - reinterpret_cast<uintptr_t>(raw) % kAlignment;
  raw[offset - 1] = static_cast<char>(offset);
  return raw + offset;
}

void release_to_heap(char* block) { std::free(block - block[-1]); }

char* map_huge_pages(int64_t bytes) {
  void* mapped =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const auto lead = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  char* block = static_cast<char*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(block + bytes, kHugePage - lead);
  madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}

// Eight sizes per doubling, so that a block also serves the next few sizes up.
int64_t capacity_for(int64_t bytes) {
  if (bytes >= kHugePage * 3 / 4 && bytes <= kHugePage) return kHugePage;
  return round_up(bytes, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8));
}

Span obtain(int64_t bytes) {
  if (bytes >= kSmallestChecked && bytes > memory_ceiling()) return {};
  const int64_t capacity = capacity_for(bytes);
  if (capacity < kHugePage) return {allocate_from_heap(capacity), capacity};
  if (char* block = map_huge_pages(capacity)) return {block, capacity};
  const int64_t exact = round_up(std::max(bytes, kHugePage), getpagesize());
  return {map_huge_pages(exact), exact};
}

void give_back(const Span& span) {
  if (span.capacity < kHugePage) {
    release_to_heap(span.data);
  } else {
    munmap(span.data, span.capacity);
  }
}

// Guarded by LockName::kBuffers. Memory is given back outside the lock: unmapping can be slow.
class Pool {
 public:
  Pool() { idle_.reserve(kMostIdleBlocks + 1); }

  // The tightest idle block that is at most half again as large; of equals, the warmest.
  char* take(int64_t bytes) {
    auto best = idle_.end();
    int64_t largest = bytes + bytes / 2;
    for (auto span = idle_.begin(); span != idle_.end(); ++span) {
      if (span->capacity < bytes || span->capacity > largest) continue;
      best = span;
      largest = span->capacity;
    }
    return best == idle_.end() ? nullptr : remove_idle(best).data;
  }

  void adopt(const Span& span) { capacities_[span.data] = span.capacity; }

  // Keeps the block, and gives whatever must go at once in its place.
  Span put(char* block, int64_t room) {
    const Span span{block, capacities_.find(block)->second};
    if (span.capacity > room) return forget(span);
    idle_.push_back(span);
    idle_bytes_ += span.capacity;
    return evict(room);
  }

  // The oldest idle block if the pool is too full, else none.
  Span evict(int64_t room) {
    if (idle_.empty() || (idle_bytes_ <= room && idle_.size() <= kMostIdleBlocks)) return {};
    return forget(remove_idle(idle_.begin()));
  }

  int64_t idle_bytes() const { return idle_bytes_; }

 private:
  Span remove_idle(std::vector<Span>::iterator position) {
    const Span span = *position;
    idle_.erase(position);
    idle_bytes_ -= span.capacity;
    return span;
  }

  Span forget(const Span& span) {
    capacities_.erase(span.data);
    return span;
  }

  std::unordered_map<char*, int64_t> capacities_;  // Of blocks in use and idle.
  std::vector<Span> idle_;                         // Oldest first.
  int64_t idle_bytes_ = 0;
};

constinit Lazy<Pool> pool;
constinit std::atomic<int64_t> bytes_of_entries = 0;

template <class Action>
auto with_pool(const Action& action) {
  const Lock lock(LockName::kBuffers);
  return action(pool.get());
}

int64_t room_for_pool() {
  return config().cache_bytes - bytes_of_entries.load(std::memory_order_relaxed);
}

void shrink_to(int64_t room) {
  while (true) {
    const Span victim = with_pool([room](Pool& blocks) { return blocks.evict(room); });
    if (!victim.data) return;
    give_back(victim);
  }
}

char* allocate_pooled(int64_t bytes) {
  config();  // A bad variable must be reported here, since releasing cannot throw.
  if (char* block = with_pool([bytes](Pool& blocks) { return blocks.take(bytes); })) return block;
  Span span = obtain(bytes);
  if (!span.data) {
    empty_pool();
    span = obtain(bytes);
  }
  if (!span.data) return nullptr;
  try {
    with_pool([&span](Pool& blocks) { blocks.adopt(span); });
  } catch (const std::bad_alloc&) {
    give_back(span);
    return nullptr;
  }
  return span.data;
}

}  // namespace

char* allocate_block(int64_t bytes) {
  constexpr int64_t kBeyondAnyMachine = int64_t{1} << 60;
  char* block = nullptr;
  if (bytes >= 0 && bytes < kBeyondAnyMachine) {
    block = bytes < kSmallestPooled ? allocate_from_heap(bytes) : allocate_pooled(bytes);
  }
  if (block) return block;
  throw MemoryError(concat("unable to allocate ", format_bytes(static_cast<double>(bytes)), " (",
                           bytes, " bytes)"));
}

void release_block(char* block, int64_t bytes) noexcept {
  if (!block) return;
  if (bytes < kSmallestPooled) {
    release_to_heap(block);
    return;
  }
  const int64_t room = room_for_pool();
  const Span victim = with_pool([&](Pool& blocks) { return blocks.put(block, room); });
  if (!victim.data) return;
  give_back(victim);
  shrink_to(room);
}

void set_bytes_of_entries(int64_t bytes) {
  bytes_of_entries.store(bytes, std::memory_order_relaxed);
}

void trim_pool() { shrink_to(room_for_pool()); }

void empty_pool() { shrink_to(0); }

int64_t pooled_bytes() {
  return with_pool([](Pool& blocks) { return blocks.idle_bytes(); });
}

}  // namespace einjit::jit
