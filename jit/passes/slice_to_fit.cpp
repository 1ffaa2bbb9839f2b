#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "core/error.h"
#include "jit/passes/passes.h"
#include "jit/passes/slice/group_plan.h"

namespace einjit::jit {
namespace slicing {
namespace {

struct ProgramPlan {
  std::vector<std::pair<GroupLoops, GroupPlan>> groups;
  double seconds = 0;
};

double unsliced_peak(const Program& program) {
  std::vector<Group> groups(program.statements.size());
  for (int index = 0; index < std::ssize(groups); ++index) groups[index] = {index};
  if (groups.empty()) return 0;
  return std::ranges::max(bytes_alive(program, lifetimes(program, groups), groups.size(), true));
}

// Temporaries of up to `whole_bytes` may be held whole: what computes them moves out of the slices.
std::optional<ProgramPlan> plan_program(const Program& program, double bytes, double whole_bytes) {
  const std::vector<Group> groups = group_statements(program, whole_bytes);
  const std::vector<Lifetime> lives = lifetimes(program, groups);
  const std::vector<double> held = bytes_alive(program, lives, groups.size(), false);
  if (std::ranges::max(held) > bytes) return std::nullopt;
  ProgramPlan result;
  for (size_t index = 0; index < groups.size(); ++index) {
    GroupLoops group(program, groups[index], lives);
    std::optional<GroupPlan> plan = plan_group(group, bytes - held[index]);
    if (!plan) return std::nullopt;
    result.seconds += plan->seconds;
    result.groups.emplace_back(std::move(group), std::move(*plan));
  }
  return result;
}

// The sizes worth trying as the largest that is held whole: falling, and well apart.
std::vector<double> thresholds(const Program& program, double bytes) {
  std::vector<double> sizes = {0};
  for (const Buffer& buffer : program.buffers) {
    if (temporary_bytes(buffer) <= bytes) sizes.push_back(temporary_bytes(buffer));
  }
  std::ranges::sort(sizes, std::greater());
  std::vector<double> spaced;
  for (const double size : sizes) {
    if (spaced.empty() || size < 0.75 * spaced.back()) spaced.push_back(size);
  }
  return spaced;
}

std::optional<ProgramPlan> fastest_plan(const Program& program, double bytes) {
  constexpr int kPlansCompared = 4;
  std::optional<ProgramPlan> best;
  int found = 0;
  for (const double whole_bytes : thresholds(program, bytes)) {
    std::optional<ProgramPlan> plan = plan_program(program, bytes, whole_bytes);
    if (!plan) continue;
    if (!best || plan->seconds < best->seconds) best = std::move(plan);
    if (++found == kPlansCompared) break;
  }
  return best;
}

}  // namespace
}  // namespace slicing

void slice_to_fit(Program& program, int64_t bytes) {
  ensure(program.slicings.empty(), "the program is already sliced");
  const auto limit = static_cast<double>(std::max<int64_t>(bytes, 0));
  const double peak = slicing::unsliced_peak(program);
  if (peak <= limit) return;
  const std::optional<slicing::ProgramPlan> plan = slicing::fastest_plan(program, limit);
  if (!plan) {
    throw MemoryError(concat("memory_limit is too small: the intermediates take ",
                             format_bytes(peak), ", and no slicing fits them in the ",
                             format_bytes(limit), " that it leaves for them"));
  }
  Program sliced = {.buffers = program.buffers};
  for (const auto& [group, group_plan] : plan->groups) append_group(group, group_plan, sliced);
  program = std::move(sliced);
}

}  // namespace einjit::jit
