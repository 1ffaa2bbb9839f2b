#include "core/tensor.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/error.h"
#include "core/pointwise.h"
#include "core/strided.h"

namespace einjit {

Tensor Tensor::zeros(DType dtype, Dims shape) {
  const int64_t bytes = checked_mul(element_count(shape), item_size(dtype));
  auto* memory = static_cast<char*>(std::calloc(std::max<int64_t>(bytes, 1), 1));
  if (memory == nullptr) {
    throw MemoryError(concat("unable to allocate ", format_bytes(static_cast<double>(bytes)),
                             " for an array of shape ", format_shape(shape), " and dtype ",
                             name_of(dtype)));
  }
  return {dtype, std::move(shape), std::shared_ptr<char[]>(memory, std::free)};
}

Tensor Tensor::copy_of(const View& view, DType dtype) {
  Tensor copy = zeros(dtype, view.layout.shape);
  copy_view(view, copy.view());
  return copy;
}

Tensor Tensor::scalar(double value, DType dtype) {
  Tensor tensor = zeros(dtype, {});
  convert_loop(DType::kFloat64, dtype)(reinterpret_cast<const char*>(&value), 0, tensor.data.get(),
                                       0, 1);
  return tensor;
}

Tensor Tensor::vector_of(const Dims& values) {
  Tensor tensor = zeros(DType::kInt64, {std::ssize(values)});
  std::ranges::copy(values, tensor.elements<int64_t>());
  return tensor;
}

Tensor Tensor::as(DType other) const { return other == dtype ? *this : copy_of(view(), other); }

namespace {

// Foreign byte order goes through a dense buffer on each side that has it.
void copy_swapping(const View& from, const View& to) {
  const DType source = from.layout.dtype;
  const DType target = to.layout.dtype;
  const int64_t source_size = item_size(source);
  const int64_t target_size = item_size(target);
  std::vector<char> loaded(kMaxRun * source_size);
  std::vector<char> converted(kMaxRun * target_size);
  for_each_run<2>(from.layout.shape, {from.layout.strides, to.layout.strides},
                  [&](const auto& at, const auto& run) {
                    convert_loop(source, source)(from.data + at[0], run.strides[0], loaded.data(),
                                                 source_size, run.extent);
                    if (from.layout.swapped) swap_bytes(source, loaded.data(), run.extent);
                    convert_loop(source, target)(loaded.data(), source_size, converted.data(),
                                                 target_size, run.extent);
                    if (to.layout.swapped) swap_bytes(target, converted.data(), run.extent);
                    convert_loop(target, target)(converted.data(), target_size, to.data + at[1],
                                                 run.strides[1], run.extent);
                  });
}

}  // namespace

void copy_view(const View& from, const View& to) {
  ensure(from.layout.shape == to.layout.shape, "a copy between unequal shapes");
  if (from.layout.swapped || to.layout.swapped) {
    copy_swapping(from, to);
    return;
  }
  const ConvertLoop convert = convert_loop(from.layout.dtype, to.layout.dtype);
  for_each_run<2>(from.layout.shape, {from.layout.strides, to.layout.strides},
                  [&](const auto& at, const auto& run) {
                    convert(from.data + at[0], run.strides[0], to.data + at[1], run.strides[1],
                            run.extent);
                  });
}

}  // namespace einjit
