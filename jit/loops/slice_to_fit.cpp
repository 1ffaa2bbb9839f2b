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

// A call is alone in its section, and has no group.
struct Section {
  Members members;
  std::optional<Group> group;
  Fit fit;
};

struct Partition {
  std::vector<Section> sections;
  double seconds = 0;
};

// The lives, from section to section, of the temporaries that several sections use.
LiveBytes shared_lives(const Program& program, const std::vector<Members>& sections) {
  std::vector<int> positions(program.steps.size());
  for (int section = 0; section < std::ssize(sections); ++section) {
    for (const int step : sections[section]) positions[step] = section;
  }
  LiveBytes lives = temporary_lives(program, positions);
  for (int buffer = 0; buffer < lives.values(); ++buffer) {
    if (lives.life(buffer).first == lives.life(buffer).last) lives.set_life(buffer, {});
  }
  return lives;
}

// Temporaries of up to `whole_bytes` may be held whole: what computes them moves out of the slices.
std::optional<Partition> fit_program(const Program& program, const BufferUses& uses, double bytes,
                                     double whole_bytes, const Costs& costs) {
  const std::vector<Members> sections = partition_steps(program, whole_bytes);
  const LiveBytes held = shared_lives(program, sections);
  if (held.peak() > bytes) return std::nullopt;
  Partition result;
  for (int index = 0; index < std::ssize(sections); ++index) {
    Section& section = result.sections.emplace_back(Section{sections[index]});
    if (!std::ranges::all_of(section.members,
                             [&](int step) { return program.is_statement(step); })) {
      if (section.members.size() > 1) return std::nullopt;
      continue;
    }
    std::optional<Fit> fit = fit_group(section.group.emplace(program, uses, section.members),
                                       bytes - held.at(index), costs);
    if (!fit) return std::nullopt;
    result.seconds += fit->seconds;
    section.fit = std::move(*fit);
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
  const double peak = temporary_lives(program).peak();
  if (peak <= bytes) return false;
  const BufferUses uses(program);
  const std::optional<Partition> partition = fastest_partition(program, uses, bytes, target.costs);
  if (!partition) {
    throw MemoryError(concat("memory_limit is too small: the intermediates take ",
                             format_bytes(peak), ", and no slicing fits them in the ",
                             format_bytes(bytes), " that it leaves for them"));
  }
  std::vector<Step> steps;
  for (const Section& section : partition->sections) {
    if (section.group && !section.fit.cuts.empty()) {
      append_loop(*section.group, section.fit, program.buffers, steps, target);
    } else {
      for (const int member : section.members) steps.push_back(program.steps[member]);
    }
  }
  program.steps = std::move(steps);
  return true;
}

}  // namespace einjit::jit
