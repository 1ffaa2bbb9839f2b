#pragma once

#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "core/shuffle.h"
#include "jit/lines/vector_routines.h"

// This header and those that build on it are templates over a Unit, which each instruction set's
// file defines for itself alone. That file includes their standard headers before it switches the
// instructions on, and they use no lambdas, so none of its code can be shared with other files.
//
// A Unit has these members, for vectors V of elements T:
//
//   kLanes<T>, kNetworkVectors   The second is how many vectors are sorted in registers.
//   load_first(from, count, fill), store_first(to, count, vector)
//   true_lanes(comparison)       A bit for each lane.
//   split(keys, pivot, lows, highs)
//        Writes the keys above the pivot so that they end at `highs`, and the others, in order,
//        from `lows` on. It may spoil a vector's room at both. Gives the count above.
#define EINJIT_INLINE [[gnu::always_inline]] inline
#define EINJIT_UNROLL _Pragma("GCC unroll 16")

namespace einjit::jit::lines {

template <class Unit, class T>
struct Vectors {
  static constexpr int kLanes = Unit::template kLanes<T>;
  static constexpr int kBytes = kLanes * sizeof(T);
  using Vector [[gnu::vector_size(kBytes)]] = T;
  using Lanes = std::make_integer_sequence<int, kLanes>;

  EINJIT_INLINE static Vector load(const void* from) {
    Vector vector;
    std::memcpy(&vector, from, kBytes);
    return vector;
  }
  EINJIT_INLINE static void store(void* to, Vector vector) { std::memcpy(to, &vector, kBytes); }

  // These take any count, and stop at none or at a whole vector.
  EINJIT_INLINE static Vector load(const void* from, int64_t count, Vector fill = Vector{}) {
    return count >= kLanes ? load(from) : Unit::load_first(from, clamped(count), fill);
  }
  EINJIT_INLINE static void store(void* to, int64_t count, Vector vector) {
    count >= kLanes ? store(to, vector) : Unit::store_first(to, clamped(count), vector);
  }
  EINJIT_INLINE static int clamped(int64_t count) {
    return static_cast<int>(count < 0 ? 0 : count > kLanes ? kLanes : count);
  }

  EINJIT_INLINE static Vector all(T value) { return value - Vector{}; }
  EINJIT_INLINE static Vector min(Vector a, Vector b) { return a < b ? a : b; }
  EINJIT_INLINE static Vector max(Vector a, Vector b) { return a > b ? a : b; }

  // 0, 1, 2 and so on.
  template <int... kLane>
  EINJIT_INLINE static Vector counting(std::integer_sequence<int, kLane...> /*lanes*/) {
    return Vector{kLane...};
  }

  // Lane i gets lane i ^ kBits.
  template <int kBits, int... kLane>
  EINJIT_INLINE static Vector swapped(Vector a, std::integer_sequence<int, kLane...> /*lanes*/) {
    return EINJIT_SHUFFLE(a, a, (kLane ^ kBits)...);
  }

  // From `b` the lanes whose number has the bit, and from `a` the others.
  template <int kBit, int... kLane>
  EINJIT_INLINE static Vector blended(Vector a, Vector b,
                                      std::integer_sequence<int, kLane...> /*lanes*/) {
    return EINJIT_SHUFFLE(a, b, ((kLane & kBit) != 0 ? kLanes + kLane : kLane)...);
  }

  // One half of a[0], b[0], a[1], b[1] and so on.
  template <int kHalf, int... kLane>
  EINJIT_INLINE static Vector zipped(Vector a, Vector b,
                                     std::integer_sequence<int, kLane...> /*lanes*/) {
    return EINJIT_SHUFFLE(
        a, b, ((((kHalf * kLanes) + kLane) / 2) + (((kHalf * kLanes) + kLane) % 2 * kLanes))...);
  }

  // The largest lane, in all of them.
  template <int kDistance = kLanes / 2>
  EINJIT_INLINE static Vector largest(Vector a) {
    if constexpr (kDistance == 0) {
      return a;
    } else {
      return largest<kDistance / 2>(max(a, swapped<kDistance>(a, Lanes{})));
    }
  }
};

// For units whose instructions cannot load or store part of a vector.
template <class Unit>
struct LaneByLane {
  template <class V>
  static V load_first(const void* from, int count, V fill) {
    std::memcpy(&fill, from, count * sizeof(fill[0]));
    return fill;
  }
  template <class V>
  static void store_first(void* to, int count, V vector) {
    std::memcpy(to, &vector, count * sizeof(vector[0]));
  }
};

}  // namespace einjit::jit::lines
