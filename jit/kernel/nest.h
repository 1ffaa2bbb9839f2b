#pragma once

#include <bit>
#include <cstdlib>
#include <optional>
#include <vector>

#include "core/layout.h"
#include "jit/ir/expr.h"
#include "jit/target/target.h"

namespace einjit::jit {

// Bit i stands for axis i. Extents are at least 2 and their product fits 64 bits, so they fit.
using AxisSet = uint64_t;
constexpr AxisSet only(int axis) { return AxisSet{1} << axis; }
constexpr bool has(AxisSet axes, int axis) { return (axes >> axis & 1U) != 0; }

template <class Visitor>
void for_each_axis(AxisSet axes, Visitor visit) {
  for (; axes != 0; axes &= axes - 1) visit(std::countr_zero(axes));
}

// An index operand has no memory. Element i lies i items past this address, and its value is i.
inline constexpr uintptr_t kIndexOrigin = uintptr_t{1} << 62;

// Strides in bytes, one per loop axis. Nothing is promised about alignment.
struct Operand {
  // The operand also moves by `stride` times an element of another input, a table of aligned int32
  // or int64 that has no look-ups of its own.
  struct Lookup {
    int table = 0;
    int64_t stride = 0;
    bool is_open = false;

    bool operator==(const Lookup&) const = default;
  };

  DType dtype = DType::kFloat32;
  bool swapped = false;
  Dims strides;
  bool is_index = false;  // Only an input, of int32 or int64, with no look-ups.
  std::vector<Lookup> lookups;
  AxisSet looked_up = 0;  // The axes that move its tables.
  AxisSet open_strides = 0;
  bool starts_at_zero = false;  // Of an index operand: in every call.

  // Whether its strides alone lead to its elements, as the machine holds them.
  bool is_plain() const { return !swapped && !is_index && lookups.empty(); }
  AxisSet strided_axes() const {
    AxisSet set = 0;
    for (int axis = 0; axis < std::ssize(strides); ++axis)
      set |= strides[axis] != 0 ? only(axis) : 0;
    return set;
  }
  AxisSet axes() const { return strided_axes() | looked_up; }
  // The axes along which it may come to the same element again.
  AxisSet repeating_axes() const { return looked_up == 0 ? 0 : looked_up & ~strided_axes(); }
  // For estimates: how many bytes a step along the axis leads away.
  int64_t distance(int axis) const {
    constexpr int64_t kAnywhere = (int64_t{1} << 40) + 64;
    return std::abs(strides[axis]) + (has(looked_up, axis) ? kAnywhere : 0);
  }
  bool operator==(const Operand&) const = default;
};

inline constexpr int64_t kWordBytes = 4;
// AMX multiplies square tiles of words.
inline constexpr int64_t kTileSide = 16;

// A product of two 4-byte words, each of which holds several narrow elements: the sum of the
// products of those in the same place. The types are both bfloat16, or each int8 or uint8.
struct Dot {
  DType left = DType::kInt8;
  DType right = DType::kInt8;

  int64_t terms() const { return kWordBytes / item_size(left); }
  DType sum() const { return left == DType::kBFloat16 ? DType::kFloat32 : DType::kInt32; }
  // No processor multiplies two bytes of one signedness.
  bool is_instruction_of(const Target& target) const {
    return target.generates_dots_of(left) && (left == DType::kBFloat16 || left != right);
  }
  bool operator==(const Dot&) const = default;
};

// What one kernel computes, on one thread: output = fold of body(inputs), over the axes that
// do not move the output. The fold runs in the body's dtype and in any order, and the
// store converts. There may be no axes; every extent is at least 1.
//
// A kernel reads and writes no byte outside the elements that the nest names. When nothing is
// folded, an input may be the output itself. Along the output's repeating axes, the points take
// effect one after the other, in C order; such a nest folds along no axis.
//
// An open extent or stride is given only once the kernel is compiled, so that one kernel serves
// many sizes. Until then an open extent holds its largest value, and may become any from 1 on. An
// open stride holds a typical value, and may become any but 0.
struct Nest {
  Dims extents;
  std::vector<Operand> inputs;
  Operand output;
  Expr body;
  Fold fold = Fold::kSum;
  // Whether a call may ask to fold into what the output holds. The output then has the body's
  // dtype, in native byte order, and if it has look-ups it is aligned.
  bool may_accumulate = false;
  AxisSet open_extents = 0;
  // What the body's last product means instead. The fold is then a sum, and the inputs are words
  // of its type, which the body only loads, or combines with constants byte by byte.
  std::optional<Dot> dot;

  int rank() const { return static_cast<int>(extents.size()); }
  // The inputs, and then the output.
  const Operand& operand(int index) const {
    return index < std::ssize(inputs) ? inputs[index] : output;
  }
  bool folds(int axis) const { return output.distance(axis) == 0; }
  bool operator==(const Nest&) const = default;
};

// How to run a nest. It never changes the meaning, so a back end may ignore any of it.
// The loops run in the nest's order, outermost first, with the folded ones innermost.
struct Tiling {
  int vector_axis = -1;  // -1 for scalar code.
  int vector_bytes = 16;
  std::vector<int> unroll;  // Per axis; along the vector axis, in vectors.
  int partial_sums = 1;     // Independent accumulators for each output element.
  int interleave = 1;       // How many vectors' instructions take turns, to hide their latency.
  // Per input and then the output: how many bytes ahead to prefetch, or 0.
  Dims prefetch;
  uint64_t open_prefetch = 0;  // Bit i says that operand i's distance is open, as a stride may be.
  // Each innermost iteration also prefetches from a table of addresses: this many entries, and
  // this many cache lines from each.
  int lookahead_entries = 0;
  int lookahead_lines = 1;
  // Short axes along which the points are variants of the same loads, and so follow each other.
  AxisSet variants = 0;
  bool has_dot_instruction = false;
  bool stream_output = false;  // Store whole aligned vectors around the cache.

  bool operator==(const Tiling&) const = default;
};

// A place in a lookahead table, counted in fractions of an entry so that it can advance slowly.
inline constexpr int kLookaheadFractionBits = 14;

}  // namespace einjit::jit
