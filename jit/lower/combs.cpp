#include "jit/lower/combs.h"

#include <algorithm>
#include <numeric>

#include "core/interrupt.h"

namespace einjit::jit {
namespace {

constexpr int64_t kFewPhases = 8;

// A comb for each phase of the stride that some tap reaches, in order.
std::vector<Comb> reached_phases(const ops::WindowAxis& axis, Size extent, Size positions) {
  // The taps outside this range lie in the padding of every window.
  const Size last_start = ((positions - 1) * axis.stride) - axis.before;
  const int64_t begin = ceil_div(std::max<int64_t>(-last_start.most(), 0), axis.dilation);
  const int64_t end = std::min(
      axis.taps, ceil_div(std::max<int64_t>(axis.before + extent.most(), 0), axis.dilation));

  const int64_t common = std::gcd(axis.stride, axis.dilation);
  const int64_t tap_step = axis.stride / common;
  std::vector<Comb> combs;
  for (int64_t tap = std::max(begin, end - tap_step); tap < end; ++tap) {
    check_interrupt();
    const int64_t offset = (tap * axis.dilation) - axis.before;
    const int64_t phase = ((offset % axis.stride) + axis.stride) % axis.stride;
    if (phase >= extent) continue;
    combs.push_back({.first = phase,
                     .count = ceil_div(extent - phase, axis.stride),
                     .taps = ((tap - begin) / tap_step) + 1,
                     .first_tap = tap,
                     .tap_step = tap_step,
                     .first_position = (phase - offset) / axis.stride,
                     .position_step = axis.dilation / common});
  }
  std::ranges::sort(combs, {}, [](const Comb& comb) { return comb.first.most(); });
  return combs;
}

bool continues(const Comb& next, const Comb& comb) {
  return next.first == comb.first + comb.phases && next.count == comb.count &&
         next.taps == comb.taps &&
         (comb.taps == 0 || (next.first_tap == comb.first_tap + comb.phases &&
                             next.first_position == comb.first_position));
}

}  // namespace

std::vector<Comb> combs_of(const ops::WindowAxis& axis, Size extent, Size positions) {
  std::vector<Comb> combs;
  const auto add = [&](const Comb& comb) {
    if (comb.count == Size(0) || comb.phases <= 0) return;
    const auto earlier = std::find_if(combs.rbegin(), combs.rend(),
                                      [&](const Comb& each) { return continues(comb, each); });
    if (earlier == combs.rend()) return combs.push_back(comb);
    earlier->phases += comb.phases;
  };
  // The phases before the remainder have one more element than the others.
  const auto add_unreached_phases = [&](int64_t begin, int64_t end) {
    for (; extent.is_open() && begin < end && end - begin <= kFewPhases; ++begin)
      add({.first = begin, .count = ceil_div(extent - begin, axis.stride)});
    if (begin == end) return;
    const int64_t middle = std::clamp<int64_t>(extent % axis.stride, begin, end);
    add({.first = begin, .count = (extent / axis.stride) + 1, .phases = middle - begin});
    add({.first = middle, .count = extent / axis.stride, .phases = end - middle});
  };

  int64_t next_phase = 0;
  for (const Comb& whole : reached_phases(axis, extent, positions)) {
    check_interrupt();
    add_unreached_phases(next_phase, whole.first);
    next_phase = whole.first + 1;
    if (extent.is_open()) {  // How many elements at its end no window reaches may vary.
      add(whole);
      continue;
    }
    const auto add_part = [&](Size begin, Size end, int64_t taps) {
      Comb part = whole;
      part.first += begin * axis.stride;
      part.count = end - begin;
      part.taps = taps;
      part.first_position += begin;
      add(part);
    };
    const Size begin = smaller(larger(whole.count - 1 - whole.last_position(), 0), whole.count);
    const Size end = smaller(larger(positions - whole.first_position, begin), whole.count);
    add_part(0, begin, 0);
    add_part(begin, end, whole.taps);
    add_part(end, whole.count, 0);
  }
  add_unreached_phases(next_phase, axis.stride);
  return combs;
}

}  // namespace einjit::jit
