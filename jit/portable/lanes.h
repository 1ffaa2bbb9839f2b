#pragma once

#include <cstdint>
#include <cstring>

#include "core/shuffle.h"

// The arithmetic of one vector register, per kind of element. Each kind prepares its `left` and
// `right` factors once, for all the multiply-adds that use them.
namespace einjit::jit::portable {

#if defined(__aarch64__)
inline constexpr int kVectorRegisters = 32;
#else
inline constexpr int kVectorRegisters = 16;
#endif

template <class Value>
[[gnu::always_inline]] inline Value read(const char* address) {
  Value value;
  std::memcpy(&value, address, sizeof(value));
  return value;
}

template <class Part>
struct VectorOf {
  using Type [[gnu::vector_size(16)]] = Part;
};
// Neither SSE2 nor NEON multiplies 64-bit lanes.
template <>
struct VectorOf<uint64_t> {
  using Type = uint64_t;
};

// Floats, and unsigned integers, whose wrapped sums are also those of the signed ones.
template <class Number>
struct RealLanes {
  using Part = Number;
  using Vector = typename VectorOf<Part>::Type;
  static constexpr int kItemBytes = sizeof(Part);
  static constexpr int kLanes = sizeof(Vector) / kItemBytes;

  static Vector splat(const char* item) { return read<Part>(item) - Vector{}; }
  static Vector first_lane(const char* item) { return Vector{read<Part>(item)}; }
  static Vector left(Vector value) { return value; }
  static Vector left_splat(const char* item) { return splat(item); }
  static Vector right(Vector value) { return value; }
  static Vector add(Vector a, Vector b) { return a + b; }
  static Vector multiply_add(Vector sum, Vector a, Vector b) { return sum + a * b; }
};

struct BoolLanes : RealLanes<uint8_t> {
  // Any byte but 0 is true.
  static Vector left(Vector value) { return reinterpret_cast<Vector>(value != 0); }
  static Vector left_splat(const char* item) { return left(splat(item)); }
  static Vector right(Vector value) { return left(value) & 1; }
  static Vector add(Vector a, Vector b) { return a | b; }
  static Vector multiply_add(Vector sum, Vector a, Vector b) { return sum | (a & b); }
};

// a * b = a.real * b + a.imag * (i * b), on interleaved parts.
template <class Number>
struct ComplexLanes {
  using Part = Number;
  using Vector = typename VectorOf<Part>::Type;
  static constexpr int kItemBytes = 2 * sizeof(Part);
  static constexpr int kLanes = sizeof(Vector) / kItemBytes;

  struct Left {
    Vector real;
    Vector imag;
  };
  struct Right {
    Vector value;
    Vector times_i;
  };

  // Gives each item the parts numbered kFirst and kSecond of itself.
  template <int kFirst, int kSecond>
  static Vector pick(Vector value) {
    if constexpr (kLanes == 1) {
      return EINJIT_SHUFFLE(value, value, kFirst, kSecond);
    } else {
      return EINJIT_SHUFFLE(value, value, kFirst, kSecond, kFirst + 2, kSecond + 2);
    }
  }
  static Vector repeated(Part real, Part imag) {
    if constexpr (kLanes == 1) {
      return Vector{real, imag};
    } else {
      return Vector{real, imag, real, imag};
    }
  }

  static Vector first_lane(const char* item) {
    return Vector{read<Part>(item), read<Part>(item + sizeof(Part))};
  }
  static Vector splat(const char* item) {
    return repeated(read<Part>(item), read<Part>(item + sizeof(Part)));
  }
  static Left left(Vector value) { return {pick<0, 0>(value), pick<1, 1>(value)}; }
  static Left left_splat(const char* item) {
    return {RealLanes<Part>::splat(item), RealLanes<Part>::splat(item + sizeof(Part))};
  }
  static Right right(Vector value) { return {value, pick<1, 0>(value) * repeated(-1, 1)}; }
  static Vector add(Vector a, Vector b) { return a + b; }
  static Vector multiply_add(Vector sum, const Left& a, const Right& b) {
    const Vector half = sum + a.real * b.value;
    return half + a.imag * b.times_i;
  }
};

}  // namespace einjit::jit::portable
