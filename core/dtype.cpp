#include "core/dtype.h"

#include <algorithm>
#include <array>

#include "core/error.h"

namespace einjit {
namespace {

constexpr std::array<std::string_view, kDTypeCount> kNames = {
    "bool",   "int8",    "int16",    "int32",   "int64",   "uint8",     "uint16",    "uint32",
    "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};

bool is_unsigned(DType dtype) { return dtype >= DType::kUInt8 && dtype <= DType::kUInt64; }

DType promote_integers(DType a, DType b) {
  if (is_unsigned(a) == is_unsigned(b)) return std::max(a, b);
  const DType with_sign = std::min(a, b);
  switch (std::max(a, b)) {
    case DType::kUInt8:
      return std::max(with_sign, DType::kInt16);
    case DType::kUInt16:
      return std::max(with_sign, DType::kInt32);
    case DType::kUInt32:
      return DType::kInt64;
    default:
      return DType::kFloat64;
  }
}

// The size of the narrowest real float that holds the type's values.
int64_t float_bytes(DType dtype) {
  if (is_inexact(dtype)) return item_size(real_of(dtype));
  return std::min<int64_t>(2 * item_size(dtype), 8);
}

}  // namespace

DType promote(DType a, DType b) {
  const DType low = std::min(a, b);
  const DType high = std::max(a, b);
  if (low == high || low == DType::kBool) return high;
  if (is_integer(high)) return promote_integers(low, high);
  const int64_t bytes = std::max(float_bytes(low), float_bytes(high));
  if (is_complex(high)) return bytes == 8 ? DType::kComplex128 : DType::kComplex64;
  if (bytes == 2 && !is_half(low)) return high;
  return bytes == 8 ? DType::kFloat64 : DType::kFloat32;
}

std::string_view name_of(DType dtype) { return kNames.at(static_cast<size_t>(dtype)); }

DType parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) throw TypeError(concat("unsupported dtype '", name, "'"));
  return static_cast<DType>(found - kNames.begin());
}

}  // namespace einjit
