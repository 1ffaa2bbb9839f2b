#include "jit/runtime/sync.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

namespace einjit::jit {

constinit detail::LockWord detail::lock_words[kLockCount];

void detail::lock_contended(std::atomic<bool>& held) {
  const auto take = [&held] {
    return !held.load(std::memory_order_relaxed) && !held.exchange(true, std::memory_order_acquire);
  };
  while (!spin_until(take, std::chrono::microseconds(10))) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

namespace {

constinit std::atomic<int> forks = 0;

void take_all_locks() {
  for (auto& word : detail::lock_words) detail::lock_contended(word.held);
}

void release_all_locks() {
  for (auto& word : detail::lock_words) word.held.store(false, std::memory_order_release);
}

void enter_child() {
  forks.fetch_add(1, std::memory_order_relaxed);
  release_all_locks();
}

[[gnu::constructor]] void watch_forks() {
  pthread_atfork(take_all_locks, release_all_locks, enter_child);
}

}  // namespace

int fork_depth() { return forks.load(std::memory_order_relaxed); }

void sleep_while(const std::atomic<uint32_t>& word, uint32_t value,
                 std::chrono::milliseconds limit) {
  const timespec timeout{.tv_sec = limit.count() / 1000, .tv_nsec = limit.count() % 1000 * 1000000};
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, limit.count() > 0 ? &timeout : nullptr);
}

void wake_sleeper(const std::atomic<uint32_t>* word) {
  syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}

}  // namespace einjit::jit
