#pragma once

#include <cstdint>

namespace einjit::jit {

inline constexpr int kMaxThreads = 1024;

// What a call on this thread may use. Setting a count outside 1 to kMaxThreads is a ValueError.
int num_threads();
void set_num_threads(int count);

// While it lives, calls on this thread use at most `count` threads. It is for hosts that already
// run one call per core.
class ThreadLimit {
 public:
  explicit ThreadLimit(int count);
  ~ThreadLimit();
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;

 private:
  int outer_;
};
// The same without a scope: 0 lifts the limit. Gives the previous one.
int exchange_thread_limit(int count);

// While it lives, and if `enabled`, this thread's tasks run on the team of the OpenMP runtime that
// the process has loaded, whose threads may still be spinning after their own work. Without such a
// team, and in a forked child, our pool runs them as usual.
class OpenMpTeamScope {
 public:
  explicit OpenMpTeamScope(bool enabled = true);
  ~OpenMpTeamScope();
  OpenMpTeamScope(const OpenMpTeamScope&) = delete;
  OpenMpTeamScope& operator=(const OpenMpTeamScope&) = delete;

 private:
  bool outer_;
};

using TaskFunction = void (*)(const void* context, int64_t task, int worker);
void run_tasks(int64_t tasks, int workers, TaskFunction function, const void* context);

// Calls `body(task, worker)` once per task, with worker < `workers` and one task at a time per
// worker. The caller is worker 0. Each worker starts on its own contiguous share, in order, and
// then takes from the far end of the others'. Between tasks it heeds interrupts; the first
// exception stops the rest and is rethrown. A nested call runs on the calling thread as worker 0.
// Every task computes in the caller's floating-point mode.
template <class Body>
void parallel_for(int64_t tasks, int workers, const Body& body) {
  const TaskFunction function = [](const void* context, int64_t task, int worker) {
    (*static_cast<const Body*>(context))(task, worker);
  };
  run_tasks(tasks, workers, function, &body);
}

}  // namespace einjit::jit
