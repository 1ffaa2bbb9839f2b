#include "core/op.h"

#include <algorithm>

namespace einjit {

bool all_known(const Sizes& shape) {
  return std::ranges::all_of(shape, [](Size extent) { return extent >= 0; });
}

bool may_have_elements(DType dtype, const Sizes& shape) {
  if (is_inexact(dtype) || shape.size() > 1) return false;
  return shape.empty() || (!shape[0].is_open() && shape[0] >= 0 && shape[0] <= kMaxElements);
}

ValueInfo info_of(const Tensor& value) {
  ValueInfo info{value.dtype, value.shape};
  if (!may_have_elements(value.dtype, value.shape)) return info;
  const Tensor wide = value.as(DType::kInt64);
  info.elements.emplace(wide.elements<int64_t>(), wide.elements<int64_t>() + wide.size());
  return info;
}

std::optional<Sizes> known_elements(const ValueInfo& info) {
  if (!info.elements) return std::nullopt;
  Sizes values;
  values.reserve(info.elements->size());
  for (const auto& element : *info.elements) {
    if (!element) return std::nullopt;
    values.push_back(*element);
  }
  return values;
}

}  // namespace einjit
