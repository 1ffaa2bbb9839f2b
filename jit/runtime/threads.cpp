#include "jit/runtime/threads.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/interrupt.h"
#include "jit/runtime/affinity.h"
#include "jit/runtime/job.h"
#include "jit/runtime/sync.h"
#include "jit/runtime/system.h"

namespace einjit::jit {
namespace {

constinit std::atomic<int> chosen_count = 0;
constinit std::atomic<int> default_count = 0;
// The default is found again after a fork: a child is often given its own CPUs.
constinit std::atomic<int> default_at_depth = -1;

constinit thread_local int thread_limit = 0;
constinit thread_local bool prefers_openmp = false;

int64_t count_from_environment() {
  if (const auto value = environment("EINJIT_NUM_THREADS")) {
    const int64_t count = parse_count(*value).value_or(0);
    if (count >= 1) return count;
    throw ValueError(concat("EINJIT_NUM_THREADS must be a positive integer, not '", *value, "'"));
  }
  // OpenMP's variable lists a count per level of nesting. A bad one is not ours to refuse.
  const auto levels = environment("OMP_NUM_THREADS");
  const int64_t count = levels ? parse_count(levels->substr(0, levels->find(','))).value_or(0) : 0;
  return count >= 1 ? count : usable_cpus();
}

int process_thread_count() {
  if (const int chosen = chosen_count.load(std::memory_order_relaxed)) return chosen;
  if (default_at_depth.load(std::memory_order_acquire) != fork_depth()) {
    default_count.store(static_cast<int>(std::min<int64_t>(count_from_environment(), kMaxThreads)));
    default_at_depth.store(fork_depth(), std::memory_order_release);
  }
  return default_count.load(std::memory_order_relaxed);
}

int within_limit(int count) { return thread_limit > 0 ? std::min(count, thread_limit) : count; }

}  // namespace

int num_threads() { return within_limit(process_thread_count()); }

void set_num_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    throw ValueError(
        concat("the number of threads must be from 1 to ", kMaxThreads, ", not ", count));
  }
  chosen_count.store(count, std::memory_order_relaxed);
}

int exchange_thread_limit(int count) { return std::exchange(thread_limit, count); }

ThreadLimit::ThreadLimit(int count)
    : outer_(exchange_thread_limit(within_limit(std::max(count, 1)))) {}
ThreadLimit::~ThreadLimit() { thread_limit = outer_; }

OpenMpTeamScope::OpenMpTeamScope(bool enabled) : outer_(std::exchange(prefers_openmp, enabled)) {}
OpenMpTeamScope::~OpenMpTeamScope() { prefers_openmp = outer_; }

void run_tasks(int64_t tasks, int workers, TaskFunction function, const void* context) {
  workers = static_cast<int>(std::min<int64_t>({tasks, workers, kMaxThreads}));
  if (workers <= 1 || thread_limit == 1 || is_in_job()) {
    for (int64_t task = 0; task < tasks; ++task) {
      if (task > 0) check_interrupt();
      function(context, task, 0);
    }
    return;
  }
  Job job(tasks, within_limit(workers), function, context);
  if (!prefers_openmp || !run_on_openmp_team(job)) run_on_pool(job);
  job.rethrow_failure();
}

}  // namespace einjit::jit
