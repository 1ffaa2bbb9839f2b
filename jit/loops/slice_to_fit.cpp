#include <algorithm>
#include <functional>
#include <iterator>
#include <optional>
#include <utility>

#include "core/error.h"
#include "jit/loops/fit_group.h"
#include "jit/loops/partition.h"
#include "jit/loops/slicer.h"

namespace einjit::jit {
namespace {

// A part of the partition. A call is alone in its part, and has no group.
struct Part {
  Members members;
  std::optional<Group> group;
  Fit fit;
};

struct Partition {
  std::vector<Part> parts;
  double seconds = 0;
};

double unsliced_peak(const Program& program) {
  std::vector<Members> parts(program.steps.size());
  for (int index = 0; index < std::ssize(parts); ++index) parts[index] = {index};
  if (parts.empty()) return 0;
  return std::ranges::max(bytes_alive(program, lifetimes(program, parts), parts.size(), true));
}

// Temporaries of up to `whole_bytes` may be held whole: what computes them moves out of the slices.
std::optional<Partition> fit_program(const Program& program, const BufferUses& uses, double bytes,
                                     double whole_bytes, const Costs& costs) {
  const std::vector<Members> parts = partition_steps(program, whole_bytes);
  const std::vector<double> held =
      bytes_alive(program, lifetimes(program, parts), parts.size(), false);
  if (std::ranges::max(held) > bytes) return std::nullopt;
  Partition result;
  for (size_t index = 0; index < parts.size(); ++index) {
    Part& part = result.parts.emplace_back(Part{parts[index]});
    if (!std::ranges::all_of(part.members, [&](int step) { return program.is_statement(step); })) {
      if (part.members.size() > 1) return std::nullopt;
      continue;
    }
    std::optional<Fit> fit =
        fit_group(part.group.emplace(program, uses, part.members), bytes - held[index], costs);
    if (!fit) return std::nullopt;
    result.seconds += fit->seconds;
    part.fit = std::move(*fit);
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

std::optional<Partition> fastest_partition(const Program& program, const BufferUses& uses,
                                           double bytes, const Costs& costs) {
  constexpr int kPartitionsCompared = 4;
  std::optional<Partition> best;
  int found = 0;
  for (const double whole_bytes : thresholds(program, bytes)) {
    std::optional<Partition> next = fit_program(program, uses, bytes, whole_bytes, costs);
    if (!next) continue;
    if (!best || next->seconds < best->seconds) best = std::move(next);
    if (++found == kPartitionsCompared) break;
  }
  return best;
}

void append_loop(const Group& group, const Fit& fit, std::vector<Buffer>& buffers,
                 std::vector<Step>& steps, const Target& target) {
  std::vector<Statement> statements;
  std::vector<Step> after;
  for (int member = 0; member < group.size(); ++member) {
    Statement& statement = statements.emplace_back(group.statement(member));
    if (const auto accumulator = fit.accumulators[member])
      accumulate(statement, *accumulator, buffers, steps, after);
  }
  steps.emplace_back(make_loop(group, fit.cuts, std::move(statements), target));
  std::ranges::move(after, std::back_inserter(steps));
}

}  // namespace

bool slice_to_fit(Program& program, double bytes, const Target& target) {
  const double peak = unsliced_peak(program);
  if (peak <= bytes) return false;
  const BufferUses uses(program);
  const std::optional<Partition> partition = fastest_partition(program, uses, bytes, target.costs);
  if (!partition) {
    throw MemoryError(concat("memory_limit is too small: the intermediates take ",
                             format_bytes(peak), ", and no slicing fits them in the ",
                             format_bytes(bytes), " that it leaves for them"));
  }
  std::vector<Step> steps;
  for (const Part& part : partition->parts) {
    if (part.group && !part.fit.cuts.empty()) {
      append_loop(*part.group, part.fit, program.buffers, steps, target);
    } else {
      for (const int member : part.members) steps.push_back(program.steps[member]);
    }
  }
  program.steps = std::move(steps);
  return true;
}

}  // namespace einjit::jit
