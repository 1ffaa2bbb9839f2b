#pragma once

#include <cstdint>

#include "core/pointwise.h"

namespace einjit::jit::portable {

struct BlockShape {
  int64_t rows = 1;
  int64_t columns = 1;

  int64_t size() const { return rows * columns; }
};

// A two-dimensional block in memory. Strides are in bytes.
struct BlockView {
  char* data;
  int64_t row_stride;
  int64_t column_stride;

  static BlockView dense(char* data, BlockShape shape, int64_t item_bytes) {
    return {data, shape.columns * item_bytes, item_bytes};
  }
  bool is_dense(BlockShape shape, int64_t item_bytes) const {
    return (shape.columns == 1 || column_stride == item_bytes) &&
           (shape.rows == 1 || row_stride == shape.columns * item_bytes);
  }
  BlockView transposed() const { return {data, column_stride, row_stride}; }
  char* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
};

// Copies blocks between two types, in native byte order and at any alignment. The two blocks are
// the same or apart.
class BlockCopy {
 public:
  BlockCopy() = default;
  BlockCopy(DType from, DType to);

  void operator()(BlockView from, BlockView to, BlockShape shape) const;

 private:
  ConvertLoop convert_ = nullptr;  // Null when the bytes stay as they are.
  int64_t from_bytes_ = 0;
  int64_t to_bytes_ = 0;
};

}  // namespace einjit::jit::portable
