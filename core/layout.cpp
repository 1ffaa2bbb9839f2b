#include "core/layout.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "core/error.h"

namespace einjit {
namespace {

[[noreturn]] void refuse_shape(const std::string& shape) {
  throw LimitError(concat("the shape ", shape, " is too large: its size overflows 64 bits"));
}

}  // namespace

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
    if (__builtin_mul_overflow(count, extent, &count)) refuse_shape(format_shape(shape));
  }
  return count;
}

Size element_count(std::span<const Size> shape) {
  if (std::ranges::find(shape, Size(0)) != shape.end()) return 0;
  Size count = 1;
  for (const Size extent : shape) {
    if (int64_t most = 0; __builtin_mul_overflow(count.most(), extent.most(), &most))
      refuse_shape(format_shape(shape));
    count *= extent;
  }
  return count;
}

template <class List>
List dense_strides(const List& shape, int64_t item_bytes, std::span<const int> order) {
  List strides(shape.size());
  typename List::value_type stride = item_bytes;
  for (size_t place = shape.size(); place-- > 0;) {
    const size_t axis = order.empty() ? place : order[place];
    strides[axis] = stride;
    if (shape[axis] > 0) stride = checked_mul(stride, shape[axis]);
  }
  return strides;
}
template Dims dense_strides(const Dims&, int64_t, std::span<const int>);
template Sizes dense_strides(const Sizes&, int64_t, std::span<const int>);

std::string format_shape(std::span<const Size> shape) {
  std::string text = "(";
  for (const Size extent : shape) {
    if (text.size() > 1) text += ", ";
    text += extent.most() < 0 ? "?" : to_string(extent);
  }
  return text + (shape.size() == 1 ? ",)" : ")");
}

std::string format_shape(std::span<const int64_t> shape) {
  return format_shape(Sizes(shape.begin(), shape.end()));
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
