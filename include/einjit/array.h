#pragma once

#include <bit>
#include <complex>
#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "einjit/dtype.h"

namespace einjit {

using Shape = std::vector<int64_t>;

// The dtype of a C++ type. The half types have none: give their dtype by name.
template <class Element>
constexpr DType dtype_of() {
  using enum DType;
  if constexpr (std::same_as<Element, bool>) {
    return kBool;
  } else if constexpr (std::integral<Element> && sizeof(Element) <= sizeof(int64_t)) {
    constexpr DType kSigned[] = {kInt8, kInt16, kInt32, kInt64};
    constexpr DType kUnsigned[] = {kUInt8, kUInt16, kUInt32, kUInt64};
    return (std::is_signed_v<Element> ? kSigned : kUnsigned)[std::countr_zero(sizeof(Element))];
  } else if constexpr (std::same_as<Element, float>) {
    return kFloat32;
  } else if constexpr (std::same_as<Element, double>) {
    return kFloat64;
  } else if constexpr (std::same_as<Element, std::complex<float>>) {
    return kComplex64;
  } else {
    static_assert(std::same_as<Element, std::complex<double>>, "einjit has no dtype for this type");
    return kComplex128;
  }
}

// An array in the caller's memory, which it does not own. Strides count elements, and may be
// negative or zero; none means C order.
template <class Void>
struct BasicArrayRef {
  BasicArrayRef(Void* data, DType dtype, Shape shape, std::vector<int64_t> strides = {})
      : data(data), dtype(dtype), shape(std::move(shape)), strides(std::move(strides)) {}

  template <class Element>
  BasicArrayRef(Element* data, Shape shape, std::vector<int64_t> strides = {})
      : BasicArrayRef(data, dtype_of<std::remove_const_t<Element>>(), std::move(shape),
                      std::move(strides)) {}

  // An array that may be written may also be read.
  template <class Other>
  BasicArrayRef(const BasicArrayRef<Other>& other)
      : BasicArrayRef(other.data, other.dtype, other.shape, other.strides) {}

  Void* data;  // The element whose indices are all 0.
  DType dtype;
  Shape shape;
  std::vector<int64_t> strides;
};

using ArrayRef = BasicArrayRef<void>;
using ConstArrayRef = BasicArrayRef<const void>;

}  // namespace einjit
