#include "python/bindings/borrowed_array.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace einjit::python {

AddressRange address_range(const BorrowedArray& operand) {
  auto first = reinterpret_cast<intptr_t>(operand.data);
  intptr_t last = first + item_size(operand.dtype);
  const int64_t unit = operand.strides_in_items ? item_size(operand.dtype) : 1;
  for (int axis = 0; axis < operand.ndim; ++axis) {
    if (operand.shape[axis] == 0) return {0, 0};
    const int64_t reach = (operand.shape[axis] - 1) * operand.strides[axis] * unit;
    (reach < 0 ? first : last) += reach;
  }
  return {first, last};
}

namespace {

template <class List>
LayoutOf<List> layout_of(const BorrowedArray& array) {
  LayoutOf<List> result{
      array.dtype, List(array.shape, array.shape + array.ndim), {}, array.swapped, array.aligned};
  if (!array.strides) {
    result.strides = dense_strides(result.shape, item_size(array.dtype));
    return result;
  }
  result.strides.assign(array.strides, array.strides + array.ndim);
  if (array.strides_in_items) {
    for (auto& stride : result.strides) stride *= item_size(array.dtype);
  }
  return result;
}

}  // namespace

Layout BorrowedArray::layout() const { return layout_of<Dims>(*this); }

std::vector<OpenLayout> open_layouts_of(std::span<const BorrowedArray> operands) {
  std::vector<OpenLayout> layouts;
  layouts.reserve(operands.size());
  for (const BorrowedArray& operand : operands) layouts.push_back(layout_of<Sizes>(operand));
  return layouts;
}

std::vector<Layout> layouts_of(std::span<const BorrowedArray> operands) {
  std::vector<Layout> layouts;
  layouts.reserve(operands.size());
  for (const BorrowedArray& operand : operands) layouts.push_back(operand.layout());
  return layouts;
}

void CallKey::add(std::span<const int64_t> words) {
  int64_t* to = extend(words.size() + 1);
  *to++ = static_cast<int64_t>(words.size());
  for (const int64_t word : words) *to++ = word;
}

void CallKey::add(std::string_view text) {
  const size_t count = ceil_div(text.size(), sizeof(int64_t));
  int64_t* to = extend(count + 1);
  to[count] = 0;
  to[0] = static_cast<int64_t>(text.size());
  if (!text.empty()) std::memcpy(to + 1, text.data(), text.size());
}

void CallKey::add(const BorrowedArray& operand) {
  int64_t* to = extend(1 + operand.ndim * (operand.strides ? 2 : 1));
  *to++ = int64_t{operand.type_number} << 32 | operand.ndim << 16 |
          static_cast<int>(operand.dtype) << 8 | operand.strides_in_items << 3 |
          (operand.strides != nullptr) << 2 | operand.swapped << 1 | int{operand.aligned};
  for (int axis = 0; axis < operand.ndim; ++axis) {
    *to++ = operand.shape[axis];
    if (operand.strides) *to++ = operand.strides[axis];
  }
}

void CallKey::grow(size_t needed) {
  capacity_ = 2 * needed;
  std::vector<int64_t> larger(capacity_);
  std::copy_n(words_, size_, larger.begin());
  many_ = std::move(larger);
  words_ = many_.data();
}

}  // namespace einjit::python
