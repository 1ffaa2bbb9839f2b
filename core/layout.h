#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/dtype.h"
#include "core/size.h"

namespace einjit {

inline constexpr int kMaxRank = 64;

// Where an array's elements lie, relative to its first. Strides are in bytes, and may be
// negative, zero or no multiple of the item size.
template <class List>
struct LayoutOf {
  DType dtype = DType::kFloat32;
  List shape;
  List strides;
  bool swapped = false;  // Not in the machine's byte order.
  bool aligned = true;   // The address and strides are multiples of the dtype's alignment.

  template <class Other>
  operator LayoutOf<Other>() const {  // NOLINT(*-explicit-*)
    return {dtype, shape, strides, swapped, aligned};
  }
  bool operator==(const LayoutOf&) const = default;
};
using Layout = LayoutOf<Dims>;
using OpenLayout = LayoutOf<Sizes>;

struct View {
  char* data = nullptr;
  Layout layout;
};

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// These throw LimitError when the result overflows 64 bits.
int64_t checked_mul(int64_t a, int64_t b);
int64_t element_count(std::span<const int64_t> shape);
Size element_count(std::span<const Size> shape);
template <class A, class B>
  requires SizeOperands<A, B>
Size checked_mul(A a, B b) {
  checked_mul(Size(a).estimate(), Size(b).estimate());
  return a * b;
}

// Dense strides with the axes in `order`, outermost first. An empty order means C order.
template <class List = Dims>
List dense_strides(const List& shape, int64_t item_bytes, std::span<const int> order = {});
template <class List = Dims>
LayoutOf<List> dense_layout(DType dtype, const List& shape) {
  return {dtype, shape, dense_strides(shape, item_size(dtype))};
}

// "(2, 3)", with "?" for an unknown (negative) extent.
std::string format_shape(std::span<const int64_t> shape);
std::string format_shape(std::span<const Size> shape);
// "1.5 MiB".
std::string format_bytes(double bytes);

}  // namespace einjit
