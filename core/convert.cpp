#include <algorithm>
#include <cstring>
#include <limits>

#include "core/element.h"
#include "core/pointwise.h"

namespace einjit {
namespace {

// C++ leaves a value out of range undefined. This gives what NumPy does on x86-64: the lowest
// value of a 32- or 64-bit register, then wrapped.
template <class To, class From>
To truncate(From value) {
  if constexpr (std::same_as<To, uint64_t>) {
    if (value >= From{0x1p63}) return value < From{0x1p64} ? static_cast<To>(value) : 0;
  }
  using Register = std::conditional_t<(std::numeric_limits<To>::digits < 32), int32_t, int64_t>;
  constexpr Register kLowest = std::numeric_limits<Register>::min();
  const bool fits = std::abs(value) < -static_cast<From>(kLowest);
  return static_cast<To>(fits ? static_cast<Register>(value) : kLowest);
}

template <class To, class From>
To cast(From value) {
  if constexpr (Half<From>) {
    return cast<To>(value.value());
  } else if constexpr (std::same_as<To, bool>) {
    return value != From{};
  } else if constexpr (Complex<From> && !Complex<To>) {
    return cast<To>(value.real());
  } else if constexpr (Complex<To> && !Complex<From>) {
    return static_cast<typename To::value_type>(value);
  } else if constexpr (Half<To> && (std::same_as<From, float> || sizeof(From) <= 2)) {
    return To::nearest(value);
  } else if constexpr (Half<To>) {
    return To::nearest(round_to_odd(static_cast<double>(value)));
  } else if constexpr (Integer<To> && std::floating_point<From>) {
    return truncate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class From, class To>
void convert_one(const char* from, char* to) {
  if constexpr (std::same_as<From, To> && !std::same_as<From, bool>) {
    std::memmove(to, from, sizeof(From));
  } else {
    Stored<From> stored;
    std::memcpy(&stored, from, sizeof(From));
    const To result = cast<To>(static_cast<From>(stored));
    std::memcpy(to, &result, sizeof(To));
  }
}

template <class From, class To>
void convert(const char* from, int64_t from_stride, char* to, int64_t to_stride, int64_t count) {
  if (from_stride == sizeof(From) && to_stride == sizeof(To)) {
    // Constant strides let the compiler vectorise.
    for (int64_t i = 0; i < count; ++i) {
      convert_one<From, To>(from + i * sizeof(From), to + i * sizeof(To));
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    convert_one<From, To>(from + i * from_stride, to + i * to_stride);
  }
}

}  // namespace

ConvertLoop convert_loop(DType from, DType to) {
  return visit_dtype(from, [to]<class From>(From) {
    return visit_dtype(to, []<class To>(To) -> ConvertLoop { return convert<From, To>; });
  });
}

void swap_bytes(DType dtype, char* data, int64_t count) {
  const int64_t part = item_size(real_of(dtype));
  for (const char* end = data + count * item_size(dtype); data != end; data += part) {
    std::reverse(data, data + part);
  }
}

}  // namespace einjit
