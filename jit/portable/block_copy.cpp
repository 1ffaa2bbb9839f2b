#include "jit/portable/block_copy.h"

#include <array>
#include <cstring>
#include <utility>

#include "core/shuffle.h"

namespace einjit::jit::portable {
namespace {

constexpr int64_t kVectorBytes = 16;
// A strided loop along the other axis beats a dense one that is shorter than this.
constexpr int64_t kShortRun = 8;

template <class Item>
using Vector [[gnu::vector_size(kVectorBytes)]] = Item;

template <int kBytes>
void copy_strided(BlockView from, BlockView to, BlockShape shape) {
  for (int64_t row = 0; row < shape.rows; ++row) {
#pragma GCC unroll 4
    for (int64_t column = 0; column < shape.columns; ++column) {
      std::memmove(to.at(row, column), from.at(row, column), kBytes);
    }
  }
}

template <int kBytes>
void fill_rows(BlockView from, BlockView to, BlockShape shape) {
  for (int64_t row = 0; row < shape.rows; ++row) {
    std::array<char, kBytes> item{};
    std::memcpy(item.data(), from.at(row, 0), kBytes);
    char* target = to.at(row, 0);
    for (int64_t column = 0; column < shape.columns; ++column) {
      std::memcpy(target + column * kBytes, item.data(), kBytes);
    }
  }
}

void copy_rows(BlockView from, BlockView to, int64_t rows, int64_t bytes) {
  if (from.data == to.data) return;
  if (bytes < kVectorBytes || bytes > 8 * kVectorBytes) {
    for (int64_t row = 0; row < rows; ++row) std::memcpy(to.at(row, 0), from.at(row, 0), bytes);
    return;
  }
  const int64_t last = bytes - kVectorBytes;
  for (int64_t row = 0; row < rows; ++row) {
    const char* source = from.at(row, 0);
    char* target = to.at(row, 0);
    for (int64_t at = 0; at < last; at += kVectorBytes) {
      std::memcpy(target + at, source + at, kVectorBytes);
    }
    std::memcpy(target + last, source + last, kVectorBytes);
  }
}

template <int kHalf, class Lanes, int... kLane>
Lanes interleave(Lanes a, Lanes b, std::integer_sequence<int, kLane...> /*lanes*/) {
  constexpr int kCount = sizeof...(kLane);
  return EINJIT_SHUFFLE(a, b, (kHalf * kCount / 2 + kLane / 2 + kLane % 2 * kCount)...);
}

// Interleaving the two halves of the rows, once per bit of the lane number, transposes them.
template <class Item>
void transpose_square(const char* from, int64_t from_stride, char* to, int64_t to_stride) {
  constexpr int kLanes = kVectorBytes / sizeof(Item);
  constexpr auto kEachLane = std::make_integer_sequence<int, kLanes>();
  Vector<Item> rows[kLanes];
  for (int i = 0; i < kLanes; ++i) std::memcpy(&rows[i], from + i * from_stride, kVectorBytes);
#pragma GCC unroll 4
  for (int bit = 1; bit < kLanes; bit *= 2) {
    Vector<Item> mixed[kLanes];
    for (int i = 0; i < kLanes / 2; ++i) {
      mixed[2 * i] = interleave<0>(rows[i], rows[i + kLanes / 2], kEachLane);
      mixed[2 * i + 1] = interleave<1>(rows[i], rows[i + kLanes / 2], kEachLane);
    }
    for (int i = 0; i < kLanes; ++i) rows[i] = mixed[i];
  }
  for (int i = 0; i < kLanes; ++i) std::memcpy(to + i * to_stride, &rows[i], kVectorBytes);
}

// `from` is dense down its columns and `to` along its rows. The last squares overlap the others.
template <class Item>
void transpose(BlockView from, BlockView to, BlockShape shape) {
  constexpr int64_t kLanes = kVectorBytes / sizeof(Item);
  for (int64_t i = 0; i < shape.rows; i += kLanes) {
    const int64_t row = std::min(i, shape.rows - kLanes);
    for (int64_t j = 0; j < shape.columns; j += kLanes) {
      const int64_t column = std::min(j, shape.columns - kLanes);
      transpose_square<Item>(from.at(row, column), from.column_stride, to.at(row, column),
                             to.row_stride);
    }
  }
}

void flip(BlockView& from, BlockView& to, BlockShape& shape) {
  from = from.transposed();
  to = to.transposed();
  std::swap(shape.rows, shape.columns);
}

void prefer_long_rows(BlockView& from, BlockView& to, BlockShape& shape) {
  if (shape.columns < kShortRun && shape.rows > shape.columns) flip(from, to, shape);
}

template <class Item>
void copy_items(BlockView from, BlockView to, BlockShape shape) {
  constexpr int64_t kBytes = sizeof(Item);
  constexpr int64_t kLanes = kVectorBytes / kBytes;
  if (to.row_stride == kBytes && shape.rows > 1) flip(from, to, shape);
  if (to.column_stride == kBytes && shape.columns >= kLanes) {
    if (from.column_stride == kBytes)
      return copy_rows(from, to, shape.rows, shape.columns * kBytes);
    if (from.column_stride == 0) return fill_rows<kBytes>(from, to, shape);
    if constexpr (kLanes > 1) {
      if (from.row_stride == kBytes && shape.rows >= kLanes)
        return transpose<Item>(from, to, shape);
    }
  }
  prefer_long_rows(from, to, shape);
  copy_strided<kBytes>(from, to, shape);
}

}  // namespace

BlockCopy::BlockCopy(DType from, DType to)
    : convert_(from == to ? nullptr : convert_loop(from, to)),
      from_bytes_(item_size(from)),
      to_bytes_(item_size(to)) {}

void BlockCopy::operator()(BlockView from, BlockView to, BlockShape shape) const {
  if (from.is_dense(shape, from_bytes_) && to.is_dense(shape, to_bytes_)) {
    shape = {1, shape.size()};
    from.column_stride = from_bytes_;
    to.column_stride = to_bytes_;
  }
  if (convert_) {
    prefer_long_rows(from, to, shape);
    for (int64_t row = 0; row < shape.rows; ++row) {
      convert_(from.at(row, 0), from.column_stride, to.at(row, 0), to.column_stride, shape.columns);
    }
    return;
  }
  switch (to_bytes_) {
    case 1:
      return copy_items<uint8_t>(from, to, shape);
    case 2:
      return copy_items<uint16_t>(from, to, shape);
    case 4:
      return copy_items<uint32_t>(from, to, shape);
    case 8:
      return copy_items<uint64_t>(from, to, shape);
    default:
      return copy_items<std::array<uint64_t, 2>>(from, to, shape);
  }
}

}  // namespace einjit::jit::portable
