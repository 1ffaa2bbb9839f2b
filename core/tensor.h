#pragma once

#include <memory>

#include "core/layout.h"

namespace einjit {

// A dense, C-ordered, native-endian array that shares ownership of its memory: the values of the
// reference interpreter, and the graph's constants.
struct Tensor {
  DType dtype = DType::kFloat32;
  Dims shape;
  std::shared_ptr<char[]> data;

  // Zero-filled. Throws MemoryError, with the size, when it cannot be allocated.
  static Tensor zeros(DType dtype, Dims shape);
  static Tensor copy_of(const View& view, DType dtype);
  static Tensor scalar(double value, DType dtype);
  static Tensor vector_of(const Dims& values);

  // The same tensor when it has that dtype already, else a converted copy.
  Tensor as(DType other) const;

  template <class Element>
  Element* elements() const {
    return reinterpret_cast<Element*>(data.get());
  }
  int64_t size() const { return element_count(shape); }
  View view() const { return {data.get(), dense_layout(dtype, shape)}; }
};

// Copies between views of equal shape, converting the dtype and byte order.
void copy_view(const View& from, const View& to);

}  // namespace einjit
