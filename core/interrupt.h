#pragma once

#include <atomic>

namespace einjit {

// The hook says whether the work should stop. It is asked on the thread that made the call, at
// most every few tens of milliseconds.
void set_interrupt_hook(bool (*hook)());

// Throws Interrupted when the hook says so, or, on a worker, when the job it serves was stopped.
// It costs a few nanoseconds: call it from any long loop.
void check_interrupt();

// While it lives, `check_interrupt` on this thread also heeds `stopped`, and asks the hook only if
// this is the thread that made the call.
class InterruptScope {
 public:
  InterruptScope(const std::atomic<bool>& stopped, bool is_caller);
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  const std::atomic<bool>* outer_stopped_;
  bool outer_is_worker_;
};

}  // namespace einjit
