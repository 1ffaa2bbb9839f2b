#include "ops/rules.h"

#include <cstring>
#include <utility>

#include "core/strided.h"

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

std::vector<std::optional<Size>> shape_elements(const ValueInfo& value) {
  if (!is_integer(value.dtype)) {
    throw TypeError(concat("a shape must be of an integer dtype, not ", name_of(value.dtype)));
  }
  const int64_t length = value.shape.empty() ? Size(1) : value.shape[0];
  if (value.shape.size() > 1 || length < 0) {
    throw ValueError(concat("a shape must be a vector of known length, not an array of shape ",
                            format_shape(value.shape)));
  }
  if (length > kMaxRank) {
    throw LimitError(concat("rank ", length, " is above the limit of ", kMaxRank));
  }
  return value.elements ? *value.elements : std::vector<std::optional<Size>>(length);
}

Sizes shape_from(const ValueInfo& value) {
  const std::vector<std::optional<Size>> elements = shape_elements(value);
  Sizes shape;
  shape.reserve(elements.size());
  for (const std::optional<Size>& extent : elements) {
    if (extent && *extent < 0) throw ValueError(concat("a shape cannot hold the size ", *extent));
    shape.push_back(extent.value_or(kUnknown));
  }
  return shape;
}

std::optional<Size> unify(Size a, Size b) {
  if (a < 0) return b;
  if (b < 0 || agree(a, b)) return a;
  return std::nullopt;
}

bool broadcasts_to(const Sizes& from, const Sizes& to) {
  bool fits = from.size() <= to.size();
  for (size_t back = 1; fits && back <= from.size(); ++back) {
    const Size extent = from[from.size() - back];
    fits = extent == 1 || unify(extent, to[to.size() - back]);
  }
  return fits;
}

void expect_broadcast(const Sizes& from, const Sizes& to) {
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

ValueInfo rearranged(const ValueInfo& input, Sizes shape) {
  ValueInfo result{input.dtype, std::move(shape)};
  if (input.elements && may_have_elements(result.dtype, result.shape) &&
      element_count(result.shape) == std::ssize(*input.elements)) {
    result.elements = input.elements;
  }
  return result;
}

void slice_fields(Fields& field, std::vector<SliceItem>& items) {
  constexpr size_t kItemLength = 5;
  Dims flat;
  for (const SliceItem& item : items) {
    flat.insert(flat.end(),
                {item.axis, item.has_begin, item.has_end, item.has_step, item.has_index});
  }
  field("items", flat);
  if (flat.size() % kItemLength != 0) field.refuse("items", "an item is an axis and four flags");
  items.clear();
  for (auto at = flat.begin(); at != flat.end(); at += kItemLength) {
    if (!std::in_range<int>(at[0])) field.refuse("items", concat(at[0], " is out of range"));
    items.push_back({static_cast<int>(at[0]), at[1] != 0, at[2] != 0, at[3] != 0, at[4] != 0});
  }
}

std::vector<ValueId> followed_by(std::vector<ValueId> values, const std::vector<ValueId>& more,
                                 int first) {
  values.insert(values.end(), more.begin() + first, more.end());
  return values;
}

DType accumulator_of(DType dtype) {
  if (!is_integer(dtype)) return widened(dtype);
  return dtype == DType::kUInt64 ? dtype : DType::kInt64;
}

Tensor apply_mode(Pointwise mode, Tensors inputs) {
  std::vector<DType> dtypes;
  Sizes shape;
  for (const Tensor& input : inputs) {
    dtypes.push_back(input.dtype);
    broadcast_with(shape, input.shape);
  }
  const PointwiseTypes types = resolve_types(mode, dtypes);
  const DType argument = carrier_of(types.argument);
  Tensor output = Tensor::zeros(carrier_of(types.result), shape);

  // Each run of each input is gathered into a dense buffer of the argument type.
  std::array<Dims, kMaxArity> strides;
  strides.fill(Dims(shape.size()));
  std::array<Tensor, kMaxArity> buffers;
  std::array<const void*, kMaxArity> arguments{};
  for (size_t i = 0; i < inputs.size(); ++i) {
    strides[i] = broadcast_view(inputs[i], shape).layout.strides;
    buffers[i] = Tensor::zeros(is_condition(mode, i) ? DType::kBool : argument,
                               {std::min(kMaxRun, output.size())});
    arguments[i] = buffers[i].data.get();
  }
  const PointwiseLoop loop = pointwise_loop(mode, argument);
  char* next = output.data.get();
  for_each_run(shape, strides, [&](const auto& at, const auto& run) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      convert_loop(inputs[i].dtype, buffers[i].dtype)(inputs[i].data.get() + at[i], run.strides[i],
                                                      buffers[i].data.get(),
                                                      item_size(buffers[i].dtype), run.extent);
    }
    loop(arguments.data(), next, run.extent);
    next += run.extent * item_size(output.dtype);
  });
  return output;
}

void fold_into(Pointwise fold, const Tensor& input, const Tensor& totals) {
  const int64_t bytes = item_size(input.dtype);
  const PointwiseLoop loop = pointwise_loop(fold, input.dtype);
  const auto combine = [loop](char* into, const char* more, int64_t count) {
    loop(std::array<const void*, 2>{into, more}.data(), into, count);
  };
  const Tensor spare = Tensor::zeros(input.dtype, {std::min(kMaxRun, input.size())});
  const std::array strides = {input.view().layout.strides,
                              broadcast_view(totals, input.shape).layout.strides};
  for_each_run(input.shape, strides, [&](const auto& at, const auto& run) {
    const char* values = input.data.get() + at[0];
    char* total = totals.data.get() + at[1];
    if (run.strides[1] != 0) return combine(total, values, run.extent);
    // A run that goes into one total is folded in pairs first, which keeps long sums accurate.
    char* partial = spare.data.get();
    std::memcpy(partial, values, run.extent * bytes);
    for (int64_t count = run.extent; count > 1; count -= count / 2) {
      combine(partial, partial + (count - count / 2) * bytes, count / 2);
    }
    combine(total, partial, 1);
  });
}

}  // namespace einjit::ops
