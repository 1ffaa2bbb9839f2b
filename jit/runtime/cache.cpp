#include "jit/runtime/cache.h"

#include <array>
#include <cstring>
#include <list>
#include <unordered_map>
#include <utility>

#include "jit/runtime/buffer_pool.h"
#include "jit/runtime/code_memory.h"
#include "jit/runtime/config.h"
#include "jit/runtime/sync.h"

namespace einjit::jit {
namespace {

// A few thousand problems, each with its call, plan and kernels. Without this bound a stream of
// new shapes would fill the whole byte cap with plans that never run again.
constexpr size_t kMostEntries = 10240;
constexpr int64_t kBookkeepingBytes = 192;

uint64_t load_word(const char* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof(word));
  return word;
}

// The products do not wait for each other, which makes this several times quicker than std::hash
// on the keys of warm calls.
uint64_t hash_of(CacheKind kind, std::string_view text) {
  constexpr size_t kStep = 16;
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  uint64_t hash = text.size() * 4 + static_cast<uint64_t>(kind);
  if (text.size() < kStep) return hash ^ std::hash<std::string_view>()(text);
  uint64_t salt = kOdd;
  const auto mix = [&](const char* bytes) {
    const auto product = static_cast<__uint128_t>(load_word(bytes) ^ salt) *
                         (load_word(bytes + 8) ^ 0xd6e8feb86659fd93);
    hash += static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
    salt += kOdd;
  };
  for (size_t at = 0; at + kStep < text.size(); at += kStep) mix(text.data() + at);
  mix(text.data() + text.size() - kStep);
  return hash;
}

struct Key {
  uint64_t hash;
  CacheKind kind;
  std::string_view text;

  bool operator==(const Key&) const = default;
};

struct KeyHash {
  size_t operator()(const Key& key) const noexcept { return key.hash; }
};

struct Entry {
  uint64_t hash;
  CacheKind kind;
  std::string text;
  std::shared_ptr<const void> value;
  int64_t bytes;

  Key key() const { return {hash, kind, text}; }
};

using Entries = std::list<Entry>;

// Guarded by LockName::kCache. Entries leave through a list of the caller's, to be destroyed once
// the lock is released.
class Store {
 public:
  const Entry* touch(const Key& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &*found->second;
  }

  void count_look_up(CacheKind kind, bool found) {
    if (found &&
        (kind == CacheKind::kPlan || kind == CacheKind::kCall || kind == CacheKind::kClassPlan))
      ++hits_;
    if (!found && kind == CacheKind::kPlan) ++misses_;
  }

  // Swaps the one entry of `moving` for those that must make room for it.
  void admit(Entries& moving, int64_t most_bytes) {
    index_.emplace(moving.front().key(), moving.begin());
    account(moving.front(), 1);
    entries_.splice(entries_.begin(), moving);
    while (bytes_ > most_bytes || entries_.size() > kMostEntries) {
      index_.erase(entries_.back().key());
      account(entries_.back(), -1);
      moving.splice(moving.end(), entries_, std::prev(entries_.end()));
    }
  }

  CacheInfo info() const {
    const auto count = [this](CacheKind kind) { return counts_[static_cast<int>(kind)]; };
    return {.graphs = count(CacheKind::kGraph),
            .plans = count(CacheKind::kPlan) + count(CacheKind::kClassPlan),
            .kernels = count(CacheKind::kKernel),
            .bytes = bytes_,
            .hits = hits_,
            .misses = misses_};
  }

 private:
  void account(const Entry& entry, int64_t sign) {
    counts_[static_cast<int>(entry.kind)] += sign;
    bytes_ += sign * entry.bytes;
    set_bytes_of_entries(bytes_);
  }

  Entries entries_;  // The most recently used first.
  std::unordered_map<Key, Entries::iterator, KeyHash> index_;
  std::array<int64_t, 6> counts_ = {};
  int64_t bytes_ = 0;
  int64_t hits_ = 0;
  int64_t misses_ = 0;
};

constinit Lazy<Store> store;

void drop_all_entries() {
  Store dropped;
  const Lock lock(LockName::kCache);
  std::swap(dropped, store.get());
  set_bytes_of_entries(0);
}

}  // namespace

std::shared_ptr<const void> cache_find(CacheKind kind, std::string_view key) {
  const Key wanted{hash_of(kind, key), kind, key};
  Store& entries = store.get();
  const Lock lock(LockName::kCache);
  const Entry* entry = entries.touch(wanted);
  entries.count_look_up(kind, entry != nullptr);
  return entry ? entry->value : nullptr;
}

std::shared_ptr<const void> cache_insert(CacheKind kind, std::string key,
                                         std::shared_ptr<const void> value, int64_t bytes) {
  if (kind == CacheKind::kClassPlan) {
    const Lock lock(LockName::kCache);
    store.get().count_look_up(CacheKind::kPlan, false);
  }
  const int64_t most_bytes = config().cache_bytes;
  bytes += static_cast<int64_t>(key.capacity()) + kBookkeepingBytes;
  if (bytes > most_bytes) return value;
  Entries moving;
  moving.push_back({hash_of(kind, key), kind, std::move(key), value, bytes});
  {
    const Lock lock(LockName::kCache);
    if (const Entry* earlier = store.get().touch(moving.front().key())) return earlier->value;
    store.get().admit(moving, most_bytes);
  }
  trim_pool();
  return value;
}

CacheInfo cache_info() {
  const Lock lock(LockName::kCache);
  CacheInfo info = store.get().info();
  info.bytes += pooled_bytes();
  return info;
}

void cache_clear() {
  drop_all_entries();
  empty_pool();
  trim_code_memory();
}

}  // namespace einjit::jit
