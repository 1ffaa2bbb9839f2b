#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/dtype.h"

namespace einjit {

using Dims = std::vector<int64_t>;

inline constexpr int kMaxRank = 64;

// Where an array's elements lie, relative to its first. Strides are in bytes, and may be
// negative, zero or no multiple of the item size.
struct Layout {
  DType dtype = DType::kFloat32;
  Dims shape;
  Dims strides;
  bool swapped = false;  // Not in the machine's byte order.
  bool aligned = true;   // The address and strides are multiples of the dtype's alignment.

  bool operator==(const Layout&) const = default;
};

struct View {
  char* data = nullptr;
  Layout layout;
};

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// These throw LimitError when the result overflows 64 bits.
int64_t checked_mul(int64_t a, int64_t b);
int64_t element_count(std::span<const int64_t> shape);

// Dense strides with the axes in `order`, outermost first. An empty order means C order.
Dims dense_strides(const Dims& shape, int64_t item_bytes, std::span<const int> order = {});
Layout dense_layout(DType dtype, const Dims& shape);

// "(2, 3)", with "?" for an unknown (negative) extent.
std::string format_shape(std::span<const int64_t> shape);
// "1.5 MiB".
std::string format_bytes(double bytes);

}  // namespace einjit
