#pragma once

#include "jit/lines/sort_vectors.h"

// Between elements and the keys that are sorted in their place.
namespace einjit::jit::lines {

template <class Unit, class Key>
class KeySteps : Vectors<Unit, Key> {
  using V = Vectors<Unit, Key>;
  using typename V::Vector;
  using V::kLanes;
  using Unsigned = typename Vectors<Unit, std::make_unsigned_t<Key>>::Vector;
  static constexpr Key kLargest = std::numeric_limits<Key>::max();

 public:
  static void encode(const Block& elements, const Block& keys, const KeyCode& code) {
    if (code.merges_equals && code.infinity != 0)
      return map(elements, keys, Merging{V::all(code.infinity), V::all(code.flip)});
    map(elements, keys, Encoding{constants_of(code)});
  }

  static void decode(const Block& keys, const Block& elements, const KeyCode& code) {
    map(keys, elements, Decoding{constants_of(code)});
  }

  static void tag_narrow(const Block& keys, const Block& tagged, int64_t start) {
    const typename V::Lanes lanes;
    const Block from = keys;
    const Block to = tagged;
    for (int64_t line = 0; line < from.lines; ++line) {
      for (int64_t i = 0; i < from.length; i += kLanes) {
        const int64_t left = from.length - i;
        const Vector upper = V::load(from.data + (line * from.pitch) + (i * sizeof(Key)), left);
        const Vector lower = sum(V::counting(lanes), V::all(static_cast<Key>(start + i)));
        char* place = to.data + (line * to.pitch) + (2 * i * sizeof(Key));
        V::store(place, 2 * left, V::template zipped<0>(lower, upper, lanes));
        if (2 * left <= kLanes) break;
        V::store(place + V::kBytes, (2 * left) - kLanes,
                 V::template zipped<1>(lower, upper, lanes));
      }
    }
  }

  static void tag_wide(const Block& keys, const Block& tagged, int64_t start,
                       const Tagging& tagging) {
    map(keys, tagged, Tags{tagging, start});
  }

  static void untag(const Block& tagged, const Block& positions, int position_bits) {
    map(tagged, positions, Masking{V::all((Key{1} << position_bits) - 1)});
  }

 private:
  EINJIT_INLINE static Vector sum(Vector a, Vector b) { return Vector(Unsigned(a) + Unsigned(b)); }
  EINJIT_INLINE static Vector difference(Vector a, Vector b) {
    return Vector(Unsigned(a) - Unsigned(b));
  }

  // Negative floats are put in reverse order. Then all keys move down, so that the negative NaNs
  // wrap around to the top.
  struct Constants {
    Vector magnitude;
    Vector negative_nans;
    Vector flip;

    EINJIT_INLINE Vector mirrored(Vector bits) const { return bits < 0 ? bits ^ magnitude : bits; }
  };
  EINJIT_INLINE static Constants constants_of(const KeyCode& code) {
    const Key magnitude = code.infinity != 0 ? kLargest : 0;
    return {V::all(magnitude), V::all(magnitude - code.infinity), V::all(code.flip)};
  }

  struct Encoding : Constants {
    EINJIT_INLINE Vector operator()(Vector bits, int64_t /*position*/) const {
      return difference(this->mirrored(bits), this->negative_nans) ^ this->flip;
    }
  };
  struct Decoding : Constants {
    EINJIT_INLINE Vector operator()(Vector keys, int64_t /*position*/) const {
      return this->mirrored(sum(keys ^ this->flip, this->negative_nans));
    }
  };
  struct Merging {
    Vector infinity;
    Vector flip;

    EINJIT_INLINE Vector operator()(Vector bits, int64_t /*position*/) const {
      const Vector magnitude = bits & kLargest;
      const Vector number = bits < 0 ? -magnitude : magnitude;
      return (magnitude > infinity ? V::all(kLargest) : number) ^ flip;
    }
  };
  struct Tags : Tagging {
    int64_t start;

    EINJIT_INLINE Vector operator()(Vector keys, int64_t position) const {
      const Unsigned upper = Unsigned(difference(keys, V::all(low))) >> dropped << position_bits;
      return (Vector(upper) ^ ~kLargest) | (V::counting(typename V::Lanes{}) + (start + position));
    }
  };
  struct Masking {
    Vector mask;

    EINJIT_INLINE Vector operator()(Vector keys, int64_t /*position*/) const { return keys & mask; }
  };

  template <class Function>
  EINJIT_INLINE static void map(const Block from, const Block to, const Function function) {
    for (int64_t line = 0; line < from.lines; ++line) {
      const char* source = from.data + (line * from.pitch);
      char* target = to.data + (line * to.pitch);
      int64_t i = 0;
      for (; i + kLanes <= from.length; i += kLanes)
        V::store(target + (i * sizeof(Key)), function(V::load(source + (i * sizeof(Key))), i));
      if (const auto left = static_cast<int>(from.length - i)) {
        const Vector last = Unit::load_first(source + (i * sizeof(Key)), left, Vector{});
        Unit::store_first(target + (i * sizeof(Key)), left, function(last, i));
      }
    }
  }
};

// The keys may be sorted on another unit than the one that makes them.
template <class Unit, class SortUnit, class Key>
inline constexpr KeyRoutines<Key> kKeyRoutines = {
    .encode = KeySteps<Unit, Key>::encode,
    .decode = KeySteps<Unit, Key>::decode,
    .short_count = SortSteps<SortUnit, Key>::kShortCount,
    .sort_short = SortSteps<SortUnit, Key>::template sort_short<>,
    .partition = SortSteps<SortUnit, Key>::partition,
    .bounds = SortSteps<SortUnit, Key>::bounds};

}  // namespace einjit::jit::lines
