#pragma once

#include "jit/ir/choices.h"
#include "jit/ir/likeness.h"
#include "jit/ir/program.h"
#include "jit/ir/request.h"
#include "jit/schedule/memo.h"
#include "jit/schedule/search.h"

namespace einjit::jit {

// For what, within what and how hard a program is scheduled.
struct Planning {
  const Target* target = nullptr;
  Resources resources;
  bool optimise = true;  // Whether to search for layouts.
  double care = 1;       // The share of the usual effort to spend.
  double thrift = 1;     // And of that, the share of what even the smallest step is given.
  Choices* choices = nullptr;
  Memo* memo = nullptr;

  bool is_tuning() const { return choices != nullptr && choices->exploring(); }
  // The cycles worth spending on the plan of work that takes about `cycles` on one thread.
  double allowance(double cycles) const;
  // For schedules that are only compared.
  Planning roughly() const;
  // The start of a question for the memo: all that is stated here.
  Likeness question_about(const std::vector<Buffer>& buffers) const;
};

Planning planning_for(const Program& program, const PlanRequest& request, const Target& target,
                      Choices& choices, Memo& memo);

// Schedules each statement and loop that is not yet scheduled.
void schedule_steps(Program& program, const Planning& planning);

// Lays out and schedules the body for a whole slice, and estimates the loop from it.
void estimate_loop(Loop& loop, const Planning& planning);
// The same, and then adds the bodies for the slices at the axes' ends and for a span's stretches.
void schedule_loop(Loop& loop, const Planning& planning);

// Of scheduled steps.
double cycles_of(const Step& step);
double cycles_of(const Program& program);

inline Locality locality_of(double bytes, const Target& target) {
  return bytes <= target.l2_bytes * target.costs.near_l2_share ? Locality::kNear : Locality::kFar;
}
// The bytes from a buffer's first element to the end of its last, for strides that we chose.
// Of open sizes, the most that they can be.
int64_t span_of(const OpenLayout& layout);
// The dimensions, outermost in memory first.
std::vector<int> order_of_strides(const OpenLayout& layout);
// Up to here, memory is laid out once for a class's largest sizes.
inline constexpr int64_t kLargestSharedWorkspace = int64_t{8} << 20;
// Dense, but in a small temporary the rows of an open length all have the room of the longest, and
// so a constant stride.
Sizes temporary_strides(const OpenLayout& layout, const std::vector<int>& order);

}  // namespace einjit::jit
