#include "ops/rules.h"

namespace einjit::ops {

void expect_inputs(Infos inputs, size_t count) {
  if (inputs.size() == count) return;
  throw ValueError(
      concat("it takes ", count, count == 1 ? " input" : " inputs", ", not ", inputs.size()));
}

void expect_at_least(Infos inputs, size_t count) {
  if (inputs.size() >= count) return;
  throw ValueError(concat("it takes ", count, " or more inputs, not ", inputs.size()));
}

DType common_dtype(Infos inputs) {
  std::vector<DType> dtypes;
  dtypes.reserve(inputs.size());
  for (const ValueInfo* input : inputs) dtypes.push_back(input->dtype);
  return promote_all(dtypes);
}

std::vector<std::optional<int64_t>> shape_elements(const ValueInfo& value) {
  if (!is_integer(value.dtype)) {
    throw TypeError(concat("a shape must be of an integer dtype, not ", name_of(value.dtype)));
  }
  const int64_t length = value.shape.empty() ? 1 : value.shape[0];
  if (value.shape.size() > 1 || length < 0) {
    throw ValueError(concat("a shape must be a vector of known length, not an array of shape ",
                            format_shape(value.shape)));
  }
  if (length > kMaxRank) {
    throw LimitError(concat("rank ", length, " is above the limit of ", kMaxRank));
  }
  return value.elements ? *value.elements : std::vector<std::optional<int64_t>>(length);
}

Dims shape_from(const ValueInfo& value) {
  const std::vector<std::optional<int64_t>> elements = shape_elements(value);
  Dims shape;
  shape.reserve(elements.size());
  for (const std::optional<int64_t>& extent : elements) {
    if (extent && *extent < 0) throw ValueError(concat("a shape cannot hold the size ", *extent));
    shape.push_back(extent.value_or(kUnknown));
  }
  return shape;
}

std::optional<int64_t> unify(int64_t a, int64_t b) {
  if (a < 0) return b;
  if (b < 0 || a == b) return a;
  return std::nullopt;
}

bool broadcasts_to(const Dims& from, const Dims& to) {
  bool fits = from.size() <= to.size();
  for (size_t back = 1; fits && back <= from.size(); ++back) {
    const int64_t extent = from[from.size() - back];
    fits = extent == 1 || unify(extent, to[to.size() - back]);
  }
  return fits;
}

void expect_broadcast(const Dims& from, const Dims& to) {
  if (broadcasts_to(from, to)) return;
  throw ValueError(concat("cannot broadcast ", format_shape(from), " to ", format_shape(to)));
}

View broadcast_view(const Tensor& tensor, const Dims& shape) {
  View view = tensor.view();
  Dims& strides = view.layout.strides;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (tensor.shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), shape.size() - strides.size(), 0);
  view.layout.shape = shape;
  return view;
}

}  // namespace einjit::ops
