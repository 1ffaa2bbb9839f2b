#pragma once

#include <complex>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "core/dtype.h"
#include "core/error.h"
#include "core/half.h"

// The C++ type of each dtype.
namespace einjit {

template <class T>
concept Complex = std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>;
template <class T>
concept Half = std::same_as<T, Float16> || std::same_as<T, BFloat16>;
template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

// Any byte but 0 is true in a NumPy array, so a bool is never read from memory as one.
template <class T>
using Stored = std::conditional_t<std::same_as<T, bool>, uint8_t, T>;

// Calls visit(T{}) with the type of `dtype`.
template <class Visitor>
auto visit_dtype(DType dtype, Visitor visit) {
  // clang-format off
  switch (dtype) {
    case DType::kBool: return visit(bool{});
    case DType::kInt8: return visit(int8_t{});
    case DType::kInt16: return visit(int16_t{});
    case DType::kInt32: return visit(int32_t{});
    case DType::kInt64: return visit(int64_t{});
    case DType::kUInt8: return visit(uint8_t{});
    case DType::kUInt16: return visit(uint16_t{});
    case DType::kUInt32: return visit(uint32_t{});
    case DType::kUInt64: return visit(uint64_t{});
    case DType::kFloat16: return visit(Float16{});
    case DType::kBFloat16: return visit(BFloat16{});
    case DType::kFloat32: return visit(float{});
    case DType::kFloat64: return visit(double{});
    case DType::kComplex64: return visit(std::complex<float>{});
    case DType::kComplex128: return visit(std::complex<double>{});
  }
  // clang-format on
  throw InternalError("an unknown dtype");
}

}  // namespace einjit
