#include "jit/runtime/job.h"

#include <algorithm>
#include <optional>

#include "core/interrupt.h"
#include "core/layout.h"
#include "jit/runtime/sync.h"

namespace einjit::jit {
namespace {

constexpr uint64_t kOneFromEnd = uint64_t{1} << 32;
constexpr int64_t kMostGroups = int64_t{1} << 31;
constexpr std::chrono::microseconds kCallerSpin{200};
constexpr std::chrono::milliseconds kInterruptPoll{10};

constinit thread_local bool in_job = false;

}  // namespace

bool is_in_job() { return in_job; }

Job::Job(int64_t tasks, int workers, TaskFunction function, const void* context)
    : tasks_(tasks),
      tasks_per_group_(ceil_div(tasks, kMostGroups)),
      workers_(workers),
      function_(function),
      context_(context),
      many_seats_(workers > kInlineSeats ? std::make_unique<Seat[]>(workers) : nullptr) {
  seats_ = many_seats_ ? many_seats_.get() : few_seats_.data();
  const int64_t groups = ceil_div(tasks, tasks_per_group_);
  uint64_t first = 0;
  for (int worker = 0; worker < workers; ++worker) {
    const uint64_t end = ceil_div(groups * (worker + 1), workers);
    seats_[worker].share.store(first + end * kOneFromEnd, std::memory_order_relaxed);
    seats_[worker].job = this;
    seats_[worker].worker = worker;
    first = end;
  }
}

void Job::drain(Seat& seat, int worker) {
  const bool own = seat.worker == worker;
  uint64_t share = seat.share.load(std::memory_order_relaxed);
  while (share % kOneFromEnd < share / kOneFromEnd) {
    const uint64_t rest = own ? share + 1 : share - kOneFromEnd;
    if (!seat.share.compare_exchange_weak(share, rest, std::memory_order_relaxed)) continue;
    const auto group = static_cast<int64_t>(own ? share % kOneFromEnd : rest / kOneFromEnd);
    const int64_t end = std::min(tasks_, (group + 1) * tasks_per_group_);
    for (int64_t task = group * tasks_per_group_; task < end; ++task) {
      check_interrupt();
      function_(context_, task, worker);
    }
    share = rest;
  }
}

void Job::work(int worker) noexcept {
  const InterruptScope scope(stopped_, worker == 0);
  std::optional<FloatModeScope> float_mode;
  if (worker != 0) float_mode.emplace(&callers_float_mode_);
  in_job = true;
  try {
    for (int next = worker; next < workers_; ++next) drain(seats_[next], worker);
    for (int next = 0; next < worker; ++next) drain(seats_[next], worker);
  } catch (...) {
    record_failure();
  }
  in_job = false;
}

void Job::record_failure() noexcept {
  if (!stopped_.exchange(true)) failure_ = std::current_exception();
}

void Job::leave() noexcept {
  const std::atomic<uint32_t>* word = &helpers_;
  if (helpers_.fetch_sub(1, std::memory_order_release) == kCallerAsleep + 1) wake_sleeper(word);
}

void Job::wait_for_helpers() noexcept {
  const auto all_left = [this] { return helpers_.load(std::memory_order_acquire) == 0; };
  if (spin_until(all_left, kCallerSpin)) return;
  while (const uint32_t left =
             helpers_.fetch_or(kCallerAsleep, std::memory_order_acquire) & ~kCallerAsleep) {
    sleep_while(helpers_, left | kCallerAsleep, kInterruptPoll);
    if (stopped_.load(std::memory_order_relaxed)) continue;
    try {
      check_interrupt();
    } catch (...) {
      record_failure();
    }
  }
}

void Job::rethrow_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace einjit::jit
