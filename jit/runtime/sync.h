#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace einjit::jit {

// Every lock of the runtime. A thread that holds one may take only those below it. `fork` takes
// them all, so a child never inherits half-changed state; hence no host code (a warning handler,
// a cached value's destructor) may run under one.
enum class LockName : uint8_t { kOneDnn, kThreads, kCache, kBuffers, kCode, kConfig };

namespace detail {
inline constexpr int kLockCount = static_cast<int>(LockName::kConfig) + 1;
struct alignas(64) LockWord {
  std::atomic<bool> held = false;
};
extern constinit LockWord lock_words[kLockCount];
void lock_contended(std::atomic<bool>& held);
}  // namespace detail

// One atomic operation when uncontended, where a mutex takes two: every warm call pays for it.
class Lock {
 public:
  explicit Lock(LockName name) : held_(detail::lock_words[static_cast<int>(name)].held) {
    if (held_.exchange(true, std::memory_order_acquire)) detail::lock_contended(held_);
  }
  ~Lock() { held_.store(false, std::memory_order_release); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  std::atomic<bool>& held_;
};

// A value made on first use and never destroyed, so that threads may outlive `main`. Unlike a
// local static it has no guard that a fork could leave taken; racing threads may each make one.
template <class Value>
class Lazy {
 public:
  template <class Make>
  Value& get(const Make& make) {
    Value* known = value_.load(std::memory_order_acquire);
    if (known) return *known;
    auto* made = new Value(make());
    if (value_.compare_exchange_strong(known, made, std::memory_order_acq_rel)) return *made;
    delete made;
    return *known;
  }
  Value& get() {
    return get([] { return Value(); });
  }

 private:
  std::atomic<Value*> value_ = nullptr;
};

// How many forks lie between the process that loaded this library and this one.
int fork_depth();

inline void relax_cpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// Polls for about `limit`, and says whether `ready` came true.
template <class Ready>
bool spin_until(const Ready& ready, std::chrono::microseconds limit) {
  if (ready()) return true;
  const auto deadline = std::chrono::steady_clock::now() + limit;
  do {
    for (int i = 0; i < 32; ++i) {
      relax_cpu();
      if (ready()) return true;
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

// Sleeps while `word` holds `value`, and may return early. A zero `limit` means none.
void sleep_while(const std::atomic<uint32_t>& word, uint32_t value,
                 std::chrono::milliseconds limit = {});
// Does not read the word, whose owner may therefore be gone already.
void wake_sleeper(const std::atomic<uint32_t>* word);

}  // namespace einjit::jit
