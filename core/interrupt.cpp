#include "core/interrupt.h"

#include <cstdint>
#include <ctime>

#include "core/error.h"

namespace einjit {
namespace {

constexpr int64_t kPollMilliseconds = 25;

struct ThreadState {
  const std::atomic<bool>* stopped = nullptr;
  bool is_worker = false;
  int64_t next_poll = 0;
};

constinit std::atomic<bool (*)()> installed_hook = nullptr;
constinit thread_local ThreadState this_thread;

// The coarse clock is a plain read of shared memory.
int64_t coarse_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + (now.tv_nsec >> 20);
}

}  // namespace

void set_interrupt_hook(bool (*hook)()) { installed_hook.store(hook, std::memory_order_release); }

void check_interrupt() {
  ThreadState& state = this_thread;
  if (state.stopped && state.stopped->load(std::memory_order_relaxed)) throw Interrupted();
  if (state.is_worker) return;
  const auto hook = installed_hook.load(std::memory_order_acquire);
  if (!hook || coarse_milliseconds() < state.next_poll) return;
  const bool stop = hook();
  // Counted from the hook's return, since it may itself wait for a lock.
  state.next_poll = coarse_milliseconds() + kPollMilliseconds;
  if (stop) throw Interrupted();
}

InterruptScope::InterruptScope(const std::atomic<bool>& stopped, bool is_caller)
    : outer_stopped_(this_thread.stopped), outer_is_worker_(this_thread.is_worker) {
  this_thread.stopped = &stopped;
  this_thread.is_worker = !is_caller;
}

InterruptScope::~InterruptScope() {
  this_thread.stopped = outer_stopped_;
  this_thread.is_worker = outer_is_worker_;
}

}  // namespace einjit
