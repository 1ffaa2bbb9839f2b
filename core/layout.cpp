#include "core/layout.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "core/error.h"

namespace einjit {

int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    throw LimitError(concat("a size is too large: ", a, " x ", b, " overflows 64 bits"));
  }
  return product;
}

int64_t element_count(std::span<const int64_t> shape) {
  if (std::ranges::find(shape, 0) != shape.end()) return 0;
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(count, extent, &count)) {
      throw LimitError(
          concat("the shape ", format_shape(shape), " is too large: its size overflows 64 bits"));
    }
  }
  return count;
}

Dims dense_strides(const Dims& shape, int64_t item_bytes, std::span<const int> order) {
  Dims strides(shape.size());
  int64_t stride = item_bytes;
  for (size_t place = shape.size(); place-- > 0;) {
    const size_t axis = order.empty() ? place : order[place];
    strides[axis] = stride;
    stride = checked_mul(stride, std::max<int64_t>(shape[axis], 1));
  }
  return strides;
}

Layout dense_layout(DType dtype, const Dims& shape) {
  return {dtype, shape, dense_strides(shape, item_size(dtype))};
}

std::string format_shape(std::span<const int64_t> shape) {
  std::string text = "(";
  for (const int64_t extent : shape) {
    if (text.size() > 1) text += ", ";
    text += extent < 0 ? "?" : std::to_string(extent);
  }
  return text + (shape.size() == 1 ? ",)" : ")");
}

std::string format_bytes(double bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  const char* format = unit == 0 ? "%.0f %s" : "%.1f %s";
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), bytes < 1e6 ? format : "%.3g %s", bytes, kUnits[unit]);
  return text.data();
}

}  // namespace einjit
