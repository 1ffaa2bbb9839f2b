#pragma once

#include "jit/lines/vectors.h"

// Only a NaN differs from itself.
// NOLINTBEGIN(misc-redundant-expression)
namespace einjit::jit::lines {

// The two forms of an ExtremeRoutine. `Bits` is the signed integer as wide as T.
template <class Unit, class T, class Bits = T>
class ExtremeSteps : Vectors<Unit, T> {
  using V = Vectors<Unit, T>;
  using B = Vectors<Unit, Bits>;
  using typename V::Vector;
  using BitVector = typename B::Vector;
  using V::kLanes;
  using Limits = std::numeric_limits<T>;
  static constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();

 public:
  // Finds each line's largest value, and looks for its place only if it is a new best.
  static void along(const Block& elements, int64_t start, int64_t flip, char* bests,
                    char* positions) {
    const Block block = elements;
    const BitVector flips = B::all(static_cast<Bits>(flip));
    for (int64_t line = 0; line < block.lines; ++line) {
      T& best = reinterpret_cast<T*>(bests)[line];
      if (start > 0 && (Limits::has_infinity ? best != best : best == Limits::max())) continue;
      const Line values = {block.data + (line * block.pitch), block.length, flips};
      const Peak peak = peak_of(values);
      if (start > 0 && peak.value[0] <= best) continue;
      best = peak.value[0];
      const int64_t position = start + find(values, peak);
      std::memcpy(positions + (line * sizeof(position)), &position, sizeof(position));
    }
  }

  static void across(const Block& elements, int64_t start, int64_t flip, char* bests,
                     char* positions) {
    // Few enough runs of memory at once for the processor to fetch them all ahead.
    constexpr int64_t kRuns = 8;
    const Block block = elements;
    const BitVector flips = B::all(static_cast<Bits>(flip));
    // With few lines, each step waits for the last, unless it is seen to change nothing.
    const bool is_narrow = block.lines <= 2 * kLanes && block.length > 4 * kRuns;
    const int64_t runs = is_narrow ? block.length : kRuns;
    for (int64_t first = 0; first < block.length; first += runs) {
      const int64_t last = first + runs < block.length ? first + runs : block.length;
      for (int64_t line = 0; line < block.lines; line += kLanes) {
        const int64_t left = block.lines - line;
        const int64_t offset = line * sizeof(T);
        const bool is_new = start + first == 0;
        Vector best = is_new ? V::all(kLowest) : V::load(bests + offset, left);
        BitVector position = is_new ? BitVector{} : B::load(positions + offset, left);
        for (int64_t i = first; i < last; ++i) {
          const auto next = Vector(B::load(block.data + (i * block.step) + offset, left) ^ flips);
          if (is_narrow && Unit::true_lanes(next <= best) == (uint64_t{1} << kLanes) - 1) continue;
          const Vector rival = best == best ? next : V::all(kLowest);
          const Vector held = best == best ? best : V::all(kLowest);
          position = rival <= held ? position : B::all(static_cast<Bits>(start + i));
          best = rival <= held ? best : next;
        }
        V::store(bests + offset, left, best);
        B::store(positions + offset, left, position);
      }
    }
  }

 private:
  struct Line {
    const char* data;
    int64_t length;
    BitVector flips;

    EINJIT_INLINE Vector whole(int64_t i) const {
      return Vector(B::load(data + (i * sizeof(T))) ^ flips);
    }
    // The last vector, which overlaps the one before it or is padded.
    EINJIT_INLINE int64_t last() const { return length > kLanes ? length - kLanes : 0; }
    EINJIT_INLINE Vector end() const {
      const BitVector padding = BitVector(V::all(kLowest)) ^ flips;
      return Vector(B::load(data + (last() * sizeof(T)), length, padding) ^ flips);
    }
  };

  // A line's largest value in all lanes, or a NaN, and a position before which it is not.
  struct Peak {
    Vector value;
    int64_t earliest = 0;
  };

  EINJIT_INLINE static Vector with_nans(Vector nans, Vector next) {
    return next != next ? next : nans;
  }

  EINJIT_INLINE static Peak peak_of(const Line& line) {
    constexpr int kVectors = 4;
    constexpr int kRun = kVectors * kLanes;
    const bool is_long = line.length > 2 * kRun;
    Vector top = is_long ? line.whole(0) : V::all(kLowest);
    Vector nans = top;
    BitVector runs = {};  // How many runs had started when each lane last rose, if that fits.
    // The runs of a long line start on a whole vector's address.
    const int64_t first_run =
        is_long ? -reinterpret_cast<uintptr_t>(line.data) % V::kBytes / sizeof(T) : 0;
    int64_t i = first_run;
    for (Bits run = 0; i + kRun <= line.length; i += kRun) {
      Vector own_top = line.whole(i);
      Vector own_nans = own_top;
      EINJIT_UNROLL
      for (int j = 1; j < kVectors; ++j) {
        const Vector next = line.whole(i + (j * kLanes));
        own_top = V::max(own_top, next);
        own_nans = with_nans(own_nans, next);
      }
      run += run < std::numeric_limits<Bits>::max() ? 1 : 0;
      runs = own_top > top ? B::all(run) : runs;
      top = V::max(top, own_top);
      nans = with_nans(nans, own_nans);
    }
    for (; i < line.last(); i += kLanes) {
      top = V::max(top, line.whole(i));
      nans = with_nans(nans, line.whole(i));
    }
    top = V::max(top, line.end());
    nans = with_nans(nans, line.end());
    if (Limits::has_quiet_NaN && Unit::true_lanes(nans != nans) != 0)
      return {V::all(Limits::quiet_NaN())};
    const Vector value = V::largest(top);
    if (!is_long) return {value};
    const int64_t run =
        ~B::largest(top == value ? ~runs : B::all(std::numeric_limits<Bits>::min()))[0];
    return {value, run == 0 ? 0 : first_run + ((run - 1) * kRun)};
  }

  EINJIT_INLINE static uint64_t matches(Vector values, Vector wanted) {
    return wanted[0] != wanted[0] ? Unit::true_lanes(values != values)
                                  : Unit::true_lanes(values == wanted);
  }

  EINJIT_INLINE static int64_t find(const Line& line, const Peak& peak) {
    const Vector wanted = peak.value;
    // A whole run at once spares a branch that would be mispredicted on each line.
    constexpr int kVectors = kLanes <= 16 ? 4 : 64 / kLanes;
    int64_t i = peak.earliest;
    for (; i + (kVectors * kLanes) <= line.length; i += kVectors * kLanes) {
      uint64_t lanes = 0;
      EINJIT_UNROLL
      for (int j = 0; j < kVectors; ++j)
        lanes |= matches(line.whole(i + (j * kLanes)), wanted) << (j * kLanes);
      if (lanes != 0) return i + __builtin_ctzll(lanes);
    }
    for (; i < line.last(); i += kLanes) {
      if (const uint64_t lanes = matches(line.whole(i), wanted)) return i + __builtin_ctzll(lanes);
    }
    // Another thread may have written to the line meanwhile, so that nothing matches.
    const uint64_t final_lane = uint64_t{1} << (line.length - line.last() - 1);
    return line.last() + __builtin_ctzll(matches(line.end(), wanted) | final_lane);
  }
};

}  // namespace einjit::jit::lines
// NOLINTEND(misc-redundant-expression)
