#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/layout.h"

namespace einjit::python {

inline constexpr int kNoTypeNumber = -1;

// An array as a call finds it. It borrows the shape and strides, so making one allocates nothing.
struct BorrowedArray {
  char* data;
  const int64_t* shape;
  const int64_t* strides;  // Null means C order.
  int ndim;
  int type_number;  // NumPy's, if it is NumPy's array.
  DType dtype;
  bool strides_in_items;
  bool swapped;
  bool aligned;
  bool writable;  // Known only of NumPy's arrays.

  Layout layout() const;
};

std::vector<Layout> layouts_of(std::span<const BorrowedArray> operands);
// The same, as a request holds them.
std::vector<OpenLayout> open_layouts_of(std::span<const BorrowedArray> operands);

struct AddressRange {
  intptr_t first = 0;
  intptr_t end = 0;

  bool meets(const AddressRange& other) const { return first < other.end && other.first < end; }
};

// Of an array that has strides. That of an empty one meets nothing.
AddressRange address_range(const BorrowedArray& operand);

inline bool may_share_memory(const BorrowedArray& a, const BorrowedArray& b) {
  return address_range(a).meets(address_range(b));
}

// A run of plain values whose length is set once, on the stack when it is short.
template <class Value>
class ShortArray {
 public:
  explicit ShortArray(size_t size) : size_(size) {
    if (size > few_.size()) many_.reset(new Value[size]);
  }

  Value* data() { return many_ ? many_.get() : few_.data(); }
  const Value* data() const { return many_ ? many_.get() : few_.data(); }
  Value& operator[](size_t index) { return data()[index]; }
  std::span<const Value> span() const { return {data(), size_}; }

 private:
  std::array<Value, 8> few_;
  std::unique_ptr<Value[]> many_;
  size_t size_;
};

// The cache key of a call's raw arguments, on the stack when it is short.
class CallKey {
 public:
  CallKey() = default;
  CallKey(const CallKey&) = delete;
  CallKey& operator=(const CallKey&) = delete;

  void add(int64_t word) { *extend(1) = word; }
  void add(std::span<const int64_t> words);
  void add(std::string_view text);
  void add(const BorrowedArray& operand);

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words_), size_ * sizeof(int64_t)};
  }

 private:
  int64_t* extend(size_t count) {
    if (size_ + count > capacity_) grow(size_ + count);
    size_ += count;
    return words_ + size_ - count;
  }
  void grow(size_t needed);

  std::array<int64_t, 128> few_;
  std::vector<int64_t> many_;
  int64_t* words_ = few_.data();
  size_t size_ = 0;
  size_t capacity_ = few_.size();
};

}  // namespace einjit::python
