#pragma once

#include <cstdint>
#include <string_view>

#include "einjit/dtype.h"

namespace einjit {

inline constexpr int kDTypeCount = 15;

constexpr int64_t item_size(DType dtype) {
  constexpr int64_t kSizes[kDTypeCount] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
  return kSizes[static_cast<int>(dtype)];
}
constexpr bool is_integer(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kUInt64; }
constexpr bool is_byte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }
constexpr bool is_half(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16;
}
constexpr bool is_complex(DType dtype) { return dtype >= DType::kComplex64; }
constexpr bool is_inexact(DType dtype) { return dtype >= DType::kFloat16; }

// The type in which values of `dtype` are held between ops: float32 for the half types.
constexpr DType carrier_of(DType dtype) { return is_half(dtype) ? DType::kFloat32 : dtype; }

// The double-precision type of the same kind. Exact types stay as they are.
constexpr DType widened(DType dtype) {
  if (!is_inexact(dtype)) return dtype;
  return is_complex(dtype) ? DType::kComplex128 : DType::kFloat64;
}

// The type of a complex type's parts. Other types stay as they are.
constexpr DType real_of(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

// NumPy's promotion; float16 with bfloat16 gives float32.
DType promote(DType a, DType b);

// NumPy's names. `parse_dtype` throws TypeError for any other.
std::string_view name_of(DType dtype);
DType parse_dtype(std::string_view name);

}  // namespace einjit
