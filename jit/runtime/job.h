#pragma once

#include <array>
#include <atomic>
#include <exception>
#include <functional>
#include <memory>

#include "jit/runtime/float_mode.h"
#include "jit/runtime/threads.h"

namespace einjit::jit {

// One parallel_for, shared by the threads that serve it. It lives on its caller's stack.
class Job {
 public:
  // A worker's place, with the tasks still left of its share. It has a cache line to itself.
  struct alignas(64) Seat {
    std::atomic<uint64_t> share;  // The first group of tasks, and the end in the upper half.
    Job* job;
    int worker;
  };

  Job(int64_t tasks, int workers, TaskFunction function, const void* context);

  int workers() const { return workers_; }
  Seat& seat(int worker) { return seats_[worker]; }
  bool owns(const void* seat) const {
    return std::less_equal<const void*>()(seats_, seat) &&
           std::less<const void*>()(seat, seats_ + workers_);
  }

  // Runs tasks until none is left or one has failed.
  void work(int worker) noexcept;

  // The caller counts the helpers that may touch the job; `leave` is a helper's last touch.
  void expect_helpers(int count) { helpers_.fetch_add(count, std::memory_order_relaxed); }
  void leave() noexcept;
  // Keeps heeding interrupts meanwhile.
  void wait_for_helpers() noexcept;

  void rethrow_failure() const;

 private:
  static constexpr int kInlineSeats = 16;
  static constexpr uint32_t kCallerAsleep = uint32_t{1} << 31;

  void drain(Seat& seat, int worker);
  void record_failure() noexcept;

  int64_t tasks_;
  int64_t tasks_per_group_;  // 1, unless the count of tasks does not fit half a share.
  int workers_;
  std::atomic<bool> stopped_ = false;
  TaskFunction function_;
  const void* context_;
  std::fenv_t callers_float_mode_ = current_float_mode();
  Seat* seats_;
  std::exception_ptr failure_;
  std::unique_ptr<Seat[]> many_seats_;
  alignas(64) std::atomic<uint32_t> helpers_ = 0;
  std::array<Seat, kInlineSeats> few_seats_;
};

// Whether this thread is inside a job's task.
bool is_in_job();

// These return when the job is over. The second declines where there is no team to use.
void run_on_pool(Job& job);
bool run_on_openmp_team(Job& job);

}  // namespace einjit::jit
