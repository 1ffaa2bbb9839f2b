#include "jit/runtime/threads.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <csignal>
#include <thread>
#include <vector>

#include "core/error.h"
#include "core/interrupt.h"
#include "jit/runtime/affinity.h"
#include "jit/runtime/buffer_pool.h"
#include "jit/runtime/cache.h"
#include "jit/runtime/code_memory.h"
#include "jit/runtime/openmp.h"
#include "tests/cpp/runtime/helpers.h"

namespace einjit::jit::testing {
namespace {

#if defined(__SANITIZE_THREAD__)
constexpr bool kUnderThreadSanitizer = true;
#elif defined(__has_feature)
constexpr bool kUnderThreadSanitizer = __has_feature(thread_sanitizer);
#else
constexpr bool kUnderThreadSanitizer = false;
#endif

void nap() { std::this_thread::sleep_for(std::chrono::microseconds(200)); }

bool runs_each_task_once(int64_t tasks, int workers) {
  std::vector<int> runs(tasks);
  std::vector<std::atomic<int>> busy(workers);
  std::atomic<bool> overlapped = false;
  parallel_for(tasks, workers, [&](int64_t task, int worker) {
    if (busy.at(worker)++ != 0) overlapped = true;
    ++runs[task];
    --busy[worker];
  });
  return !overlapped && std::ranges::count(runs, 1) == tasks;
}

// Runs `body` on a helper, while the caller's own task does no more than wait for it to start.
template <class Body>
void on_a_helper(const Body& body) {
  std::atomic<bool> started = false;
  parallel_for(2, 2, [&](int64_t, int worker) {
    if (worker != 0 && !started.exchange(true)) body();
    while (!started) nap();
  });
}

TEST(Threads, EveryTaskRunsOnce) {
  for (const int workers : {1, 2, 3, 20}) {
    for (const int64_t tasks : {0, 1, 2, 7, 5000}) EXPECT_TRUE(runs_each_task_once(tasks, workers));
  }
}

int rounding_of_a_helper() {
  int rounding = -1;
  on_a_helper([&] { rounding = std::fegetround(); });
  return rounding;
}

TEST(Threads, TasksTakeTheCallersFloatMode) {
  for (const int rounding : {FE_TONEAREST, FE_UPWARD, FE_TOWARDZERO, FE_TONEAREST}) {
    std::fesetround(rounding);
    EXPECT_EQ(rounding_of_a_helper(), rounding);
  }
}

TEST(Threads, APinnedCallerDoesNotPinThePool) {
  const CpuSet all = CpuSet::of_process();
  std::jthread([&all] {
    CpuSet one;
    one.add(sched_getcpu());
    one.confine(pthread_self());
    EXPECT_EQ(CpuSet::of_process(), all);
    // More workers than any other test has, so that this thread starts some.
    parallel_for(400, 40, [&](int64_t, int worker) {
      nap();
      EXPECT_EQ(CpuSet::of_thread(0), worker == 0 ? one : all);
    });
  }).join();
}

TEST(Threads, ConcurrentCallers) {
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 6; ++caller) {
    callers.emplace_back([] {
      for (int call = 0; call < 1000; ++call) ASSERT_TRUE(runs_each_task_once(call % 40, 3));
    });
  }
}

TEST(Threads, NestedCallsStayOnTheirThread) {
  on_a_helper([] {
    const auto outer = std::this_thread::get_id();
    parallel_for(50, 4, [&](int64_t, int worker) {
      EXPECT_EQ(worker, 0);
      EXPECT_EQ(std::this_thread::get_id(), outer);
    });
  });
}

TEST(Threads, AHelpersExceptionReachesTheCaller) {
  EXPECT_THROW(on_a_helper([] { throw MemoryError("full"); }), MemoryError);
  EXPECT_TRUE(runs_each_task_once(100, 2));
}

void work_until_interrupted() {
  while (true) {
    check_interrupt();
    nap();
  }
}

TEST(Threads, AWaitingCallerInterruptsItsHelpers) {
  static std::atomic<bool> stop;
  static std::thread::id caller;
  stop = false;
  caller = std::this_thread::get_id();
  set_interrupt_hook([] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    return stop.load();
  });
  EXPECT_THROW(on_a_helper([] {
                 stop = true;
                 work_until_interrupted();
               }),
               Interrupted);
  set_interrupt_hook(nullptr);
  EXPECT_TRUE(runs_each_task_once(100, 2));
}

TEST(Threads, WorkersLeaveSignalsToTheHost) {
  on_a_helper([] {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    EXPECT_TRUE(sigismember(&blocked, SIGINT));
    EXPECT_FALSE(sigismember(&blocked, SIGSEGV));
  });
}

TEST(Threads, ALimitHoldsOnItsOwnThreadOnly) {
  const int before = num_threads();
  set_num_threads(5);
  {
    const ThreadLimit limit(1);
    EXPECT_EQ(num_threads(), 1);
    parallel_for(100, 4, [](int64_t, int worker) { EXPECT_EQ(worker, 0); });
    const std::jthread other([] { EXPECT_EQ(num_threads(), 5); });
  }
  EXPECT_EQ(num_threads(), 5);
  EXPECT_THROW(set_num_threads(0), ValueError);
  set_num_threads(before);
}

void use_whole_runtime(int round) {
  const Block block(100000 + round % 7);
  const std::vector<uint8_t> code(100);
  cache_insert(CacheKind::kKernel, std::to_string(round % 50), install_code(code), 100);
  if (round % 16 == 0) cache_clear();
}

TEST(Fork, AChildWorksThoughOtherThreadsWereMidCall) {
  std::vector<std::jthread> busy;
  for (int thread = 0; thread < 2; ++thread) {
    busy.emplace_back([](const std::stop_token& token) {
      while (!token.stop_requested()) {
        parallel_for(64, 2, [](int64_t task, int) { use_whole_runtime(static_cast<int>(task)); });
      }
    });
  }
  for (int child = 0; child < 10; ++child) {
    ASSERT_TRUE(succeeds_in_child([] {
      bool helped = false;
      use_whole_runtime(0);
      if (kUnderThreadSanitizer) return true;  // It cannot start threads in such a child.
      on_a_helper([&] { helped = true; });
      return helped;
    }));
  }
}

TEST(OpenMpTeam, RunsTasksInScopeButNotAfterFork) {
  if (kUnderThreadSanitizer) GTEST_SKIP() << "libgomp's synchronisation is invisible to it";
  void* library = dlopen("libgomp.so.1", RTLD_NOW);
  if (!library) GTEST_SKIP() << "no libgomp";
  const OpenMp openmp = OpenMp::seen_by(library);
  openmp.set_max_threads(3);
  const auto uses_team = [&openmp] {
    bool in_team = false;
    on_a_helper([&] { in_team = openmp.in_parallel() != 0; });
    return in_team;
  };
  EXPECT_FALSE(uses_team());
  const OpenMpTeamScope scope;
  EXPECT_TRUE(uses_team());
  std::fesetround(FE_UPWARD);
  EXPECT_EQ(rounding_of_a_helper(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  // The team is the host's, and has its own mode back.
  openmp.parallel([](void*) { EXPECT_EQ(std::fegetround(), FE_TONEAREST); }, nullptr, 0, 0);
  for (const int workers : {2, 3, 8}) EXPECT_TRUE(runs_each_task_once(1000, workers));
  EXPECT_THROW(on_a_helper([] { throw MemoryError("full"); }), MemoryError);
  EXPECT_TRUE(succeeds_in_child([&] { return !uses_team(); }));
}

}  // namespace
}  // namespace einjit::jit::testing
