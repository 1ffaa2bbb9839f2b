#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

// One thread-safe store for all that is cached. The least recently used entries go when they and
// the pooled blocks together pass EINJIT_CACHE_BYTES. Users hold what they run, so eviction never
// frees running code.
namespace einjit::jit {

// A call maps the raw arguments of a binding to its plan; finding one counts as a plan hit. A
// verdict says that a class of sizes is too wide for one plan, so a class's plan counts as missed
// only once it is made.
enum class CacheKind : uint8_t { kGraph, kPlan, kKernel, kCall, kClassPlan, kVerdict };

std::shared_ptr<const void> cache_find(CacheKind kind, std::string_view key);

// Gives the entry that the cache now holds: an earlier one when another thread was first.
// A value's destructor may run on any thread.
std::shared_ptr<const void> cache_insert(CacheKind kind, std::string key,
                                         std::shared_ptr<const void> value, int64_t bytes);

struct CacheInfo {
  int64_t graphs = 0;
  int64_t plans = 0;
  int64_t kernels = 0;
  int64_t bytes = 0;
  int64_t hits = 0;
  int64_t misses = 0;
};
CacheInfo cache_info();
void cache_clear();

// Appends a plain value's bytes, or a vector's length and bytes, to a key.
template <class Value>
void append_key(std::string& key, const Value& value) {
  if constexpr (requires { value.data(); }) {
    append_key(key, static_cast<uint32_t>(value.size()));
    key.append(reinterpret_cast<const char*>(value.data()), value.size() * sizeof(*value.data()));
  } else {
    key.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }
}

}  // namespace einjit::jit
