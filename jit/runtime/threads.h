#pragma once

#include <cstdint>

namespace einjit::jit {

int num_threads();
void set_num_threads(int count);

using TaskFunction = void (*)(const void* context, int64_t task, int worker);
void run_tasks(int64_t tasks, int workers, TaskFunction function, const void* context);

// Calls `body(task, worker)` once per task, with worker < `workers` and one task at a time per
// worker. The caller is worker 0. Each worker starts on its own contiguous share, in order, and
// then takes from the far end of the others'. Between tasks it heeds interrupts; the first
// exception stops the rest and is rethrown. A nested call runs on the calling thread as worker 0.
template <class Body>
void parallel_for(int64_t tasks, int workers, const Body& body) {
  const TaskFunction function = [](const void* context, int64_t task, int worker) {
    (*static_cast<const Body*>(context))(task, worker);
  };
  run_tasks(tasks, workers, function, &body);
}

}  // namespace einjit::jit
