#include "ops/rolling/runs.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "core/interrupt.h"

namespace einjit::rolling {
namespace {

constexpr int kLeastTurns = 4;

uint64_t scrambled(uint64_t bits) {
  bits = (bits + 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9;
  return (bits ^ (bits >> 29)) * 0x94d049bb133111eb;
}

// A hash of each node's kind, and of those of the nodes that it reads and that read it.
std::vector<uint64_t> neighbourhoods(const Timeline& timeline) {
  std::vector<uint64_t> tokens(timeline.size());
  for (int place = 0; place < timeline.size(); ++place) {
    uint64_t token = scrambled(timeline.kinds[place]);
    for (const ValueId input : timeline.node_at(place).inputs) {
      const int source = timeline.places[input];
      if (source < 0) continue;
      tokens[source] += scrambled(~uint64_t{0} - timeline.kinds[place]);
      token = scrambled(token + timeline.kinds[source]);
    }
    tokens[place] = token;
  }
  for (const ValueId output : timeline.graph.outputs) {
    if (timeline.places[output] >= 0) ++tokens[timeline.places[output]];
  }
  return tokens;
}

// For each position, counted from the run's end, what would pass to a turn that started there.
std::vector<double> passing_bytes(const Timeline& timeline, const Run& run) {
  constexpr double kBytesPerValue = 256;
  const int period = run.period;
  const int first = run.end() - period;
  std::vector<int> reaches(period);
  for (int place = first; place < run.end(); ++place) {
    for (const ValueId input : timeline.node_at(place).inputs) {
      const int source = timeline.places[input];
      if (source < run.start || place - source > kMaxLag * period) continue;
      int& reach = reaches[(source - run.start) % period];
      reach = std::max(reach, place - source);
    }
  }
  std::vector<double> changes(static_cast<size_t>(kMaxLag + 2) * period);
  for (int position = 0; position < period; ++position) {
    const double bytes = timeline.bytes_at(first + position) + kBytesPerValue;
    changes[position + 1] += bytes;
    changes[position + reaches[position] + 1] -= bytes;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  for (size_t i = period; i < changes.size(); ++i) changes[i % period] += changes[i];
  changes.resize(period);
  return changes;
}

// The tokens with the bounds of those slices that come back all along the trace. One that follows
// a counter does not, but a stencil's does, and the two halves of a red-black sweep differ only so.
std::vector<uint64_t> with_lasting_bounds(const Timeline& timeline, std::vector<uint64_t> tokens) {
  struct Span {
    int first = 0;
    int last = 0;
    int count = 0;
  };
  std::vector<uint64_t> bounds(timeline.size());
  std::unordered_map<uint64_t, Span> spans;
  const auto extend = [&](uint64_t key, int place) {
    Span& span = spans.try_emplace(key, Span{place}).first->second;
    span.last = place;
    ++span.count;
  };
  const auto length_of = [&](uint64_t key) { return spans[key].last - spans[key].first; };
  for (int place = 0; place < timeline.size(); ++place) {
    const Node& node = timeline.node_at(place);
    uint64_t& hash = bounds[place] = timeline.kinds[place];
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const auto& elements = timeline.infos[node.inputs[input]].elements;
      if (node.op->is_shape_input(input) && elements && !elements->empty())
        hash = scrambled(hash) + static_cast<int64_t>(elements->front().value_or(0));
    }
    extend(timeline.kinds[place], place);
    extend(hash, place);
  }
  for (int place = 0; place < timeline.size(); ++place) {
    if (spans[bounds[place]].count >= kLeastTurns &&
        2 * length_of(bounds[place]) > length_of(timeline.kinds[place]))
      tokens[place] += bounds[place];
  }
  return tokens;
}

std::vector<Run> runs_in(const std::vector<uint64_t>& tokens, int least_nodes) {
  // A period is the distance to one of a token's next few occurrences.
  constexpr int kOccurrences = 3;
  const auto size = static_cast<int>(tokens.size());
  std::vector<int> next(size + 1, size);
  std::unordered_map<uint64_t, int> latest;
  for (int place = size; place-- > 0;) {
    const auto [entry, is_new] = latest.try_emplace(tokens[place], size);
    next[place] = std::exchange(entry->second, place);
  }
  std::vector<Run> runs;
  std::vector<int> compared(size + 1, 0);  // By period, how far.
  for (int place = 0; place < size; ++place) {
    check_interrupt();
    for (int i = 0, other = next[place]; i < kOccurrences && other < size; ++i) {
      const int period = std::exchange(other, next[other]) - place;
      if (place < compared[period] || period > size / kLeastTurns) continue;
      int start = place;
      int& end = compared[period] = place;
      while (start > 0 && tokens[start - 1] == tokens[start - 1 + period]) --start;
      while (end + period < size && tokens[end] == tokens[end + period]) ++end;
      const int turns = ((end - start) / period) + 1;
      if (turns >= kLeastTurns && turns * period >= least_nodes)
        runs.push_back({start, period, turns});
    }
  }
  return runs;
}

}  // namespace

std::vector<Run> find_runs(const Timeline& timeline, int least_nodes) {
  const std::vector<uint64_t> tokens = neighbourhoods(timeline);
  // A slice that moves is slower to read and write, so a run with none may be somewhat shorter.
  constexpr double kPreference = 1.25;
  std::vector<std::pair<double, Run>> ranked;
  const auto rank = [&](const std::vector<Run>& found, double weight) {
    for (const Run& run : found) ranked.emplace_back(weight * (run.turns - 1) * run.period, run);
  };
  rank(runs_in(with_lasting_bounds(timeline, tokens), least_nodes), kPreference);
  rank(runs_in(tokens, least_nodes), 1);
  std::ranges::stable_sort(ranked, std::greater{}, &std::pair<double, Run>::first);
  std::vector<Run> runs;
  runs.reserve(ranked.size());
  for (const auto& [saving, run] : ranked) runs.push_back(run);
  return runs;
}

Run with_whole_turns(const Timeline& timeline, const Run& run, const std::vector<bool>& is_taken) {
  // The program's own cut is probably where the kinds start to repeat. Another must gain this much.
  constexpr double kGain = 0.875;
  const std::vector<int>& kinds = timeline.kinds;
  const int period = run.period;
  const int middle = run.place(run.turns / 2, 0);
  const int lowest = std::max(run.start - (2 * period), 0);
  const int highest = std::min(run.end() + (2 * period), timeline.size());
  int start = middle;
  int end = middle;
  while (start > lowest && !is_taken[start - 1] && kinds[start - 1] == kinds[start - 1 + period])
    --start;
  while (end < highest && !is_taken[end] && kinds[end] == kinds[end - period]) ++end;
  const std::vector<double> passing = passing_bytes(timeline, run);
  const auto passing_at = [&](int place) {
    return passing[(place - run.start + (2 * period)) % period];
  };
  int best = start;
  for (int cut = start + 1; cut < start + period; ++cut) {
    if (passing_at(cut) < kGain * passing_at(best)) best = cut;
  }
  return {best, period, (end - best) / period};
}

}  // namespace einjit::rolling
