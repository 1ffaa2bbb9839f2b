#include "ops/windows/convolution.h"

#include <algorithm>

#include "core/error.h"
#include "ops/ops.h"

namespace einjit::ops {
namespace {

constexpr size_t kMostSpatialAxes = 3;

size_t number_of(ConvolutionPart part) { return static_cast<size_t>(part); }

// The part that one of an op's two inputs is.
ConvolutionPart part_of_input(ConvolutionPart result, size_t input) {
  return static_cast<ConvolutionPart>(input < number_of(result) ? input : input + 1);
}

Size times_groups(Size extent, int64_t groups) {
  return extent < 0 || groups < 0 ? Size(kUnknown) : checked_mul(extent, groups);
}

Size per_group(const char* part, Size channels, int64_t groups) {
  if (channels < 0 || groups < 0) return kUnknown;
  if (channels % groups == 0) return channels / groups;
  throw ValueError(
      concat("the ", part, "'s ", channels, " channels do not divide into ", groups, " groups"));
}

Size agreed_size(const char* what, const char* first, Size a, const char* second, Size b) {
  if (const std::optional<Size> size = unify(a, b)) return *size;
  throw ValueError(
      concat("the ", what, " is ", a, " in the ", first, ", but ", b, " in the ", second));
}

Sizes shape_of_part(const Convolving& op, const ConvolutionSizes& sizes, ConvolutionPart part) {
  Sizes shape = sizes.grouped_shape(part);
  const bool is_filter = part == ConvolutionPart::kFilter;
  if (is_filter && op.sparse == Convolving::Sparse::kGroup) return shape;
  const auto groups = shape.begin() + (is_filter ? 0 : 1);
  groups[1] = times_groups(groups[1], groups[0]);
  shape.erase(groups);
  return shape;
}

// Of `parts`, only the two that are not `result` are read.
ValueId add_convolution(GraphBuilder& build, const Convolving& op, ConvolutionPart result,
                        const std::array<ValueId, 3>& parts, ValueId shape) {
  const auto [image, filter, response] = parts;
  if (result == ConvolutionPart::kResponse) return build.add(Convolution{op}, {image, filter});
  if (result == ConvolutionPart::kImage)
    return build.add(ConvolutionBackwardData{op}, {filter, response, shape});
  return build.add(ConvolutionBackwardFilter{op}, {image, response, shape});
}

// Reverses each row of the last axis.
Tensor with_taps_reversed(const Tensor& filter) {
  if (filter.size() == 0) return filter;
  View view = filter.view();
  view.data += (filter.shape.back() - 1) * view.layout.strides.back();
  view.layout.strides.back() *= -1;
  return Tensor::copy_of(view, filter.dtype);
}

// Exchanges the first two axes.
ValueId with_batch_second(GraphBuilder& build, ValueId value) {
  std::vector<int> pattern = all_axes(build.rank(value));
  std::swap(pattern[0], pattern[1]);
  return build.shuffle(value, pattern);
}

}  // namespace

Sizes ConvolutionSizes::grouped_shape(ConvolutionPart part) const {
  Sizes shape = {batch, groups, part == ConvolutionPart::kImage ? channels : kernels};
  if (part == ConvolutionPart::kFilter) shape = {groups, kernels, channels};
  const Sizes rest = std::array<Sizes, 3>{extents, taps, positions}.at(number_of(part));
  shape.insert(shape.end(), rest.begin(), rest.end());
  return shape;
}

void Convolving::fields(Fields& field) {
  constexpr std::string_view kModes[] = {"cross_correlation", "convolution"};
  constexpr std::string_view kSparse[] = {"dense", "group"};
  sliding.fields(field);
  field("groups", groups);
  field("mode", mode, kModes);
  field("sparse", sparse, kSparse);
}

void Convolving::validate() const {
  sliding.validate();
  if (groups < 1) throw ValueError(concat("groups cannot be ", groups));
  if (sparse == Sparse::kGroup && groups != 1)
    throw ValueError("with sparse=\"group\" the filter's first axis counts the groups");
}

ConvolutionSizes Convolving::sizes_of(const std::array<Sizes, 3>& shapes) const {
  const auto& [image, filter, response] = shapes;
  const bool has_group_axis = sparse == Sparse::kGroup;
  if (image.size() < 3 || image.size() > 2 + kMostSpatialAxes) {
    throw ValueError(concat("an image has axes for the batch, the channels and 1 to ",
                            kMostSpatialAxes, " dimensions, and not ", image.size(), " in all"));
  }
  if (response.size() != image.size() || filter.size() != image.size() + (has_group_axis ? 1 : 0)) {
    throw ValueError(concat("the ranks of the image, the filter and the response do not fit: ",
                            image.size(), ", ", filter.size(), " and ", response.size()));
  }
  const size_t rank = image.size() - 2;
  ConvolutionSizes sizes = {
      .batch = agreed_size("batch", "image", image[0], "response", response[0]),
      .groups = has_group_axis ? filter[0] : Size(groups),
      .extents = last_extents(image, rank),
      .taps = last_extents(filter, rank)};
  if (sizes.groups == 0) throw ValueError("the filter has no groups");
  sizes.channels = agreed_size("number of input channels per group", "image",
                               per_group("image", image[1], sizes.groups), "filter",
                               filter[filter.size() - rank - 1]);
  sizes.kernels = agreed_size("number of output channels per group", "filter",
                              has_group_axis ? filter[1] : per_group("filter", filter[0], groups),
                              "response", per_group("response", response[1], sizes.groups));
  const WindowAxes axes = sliding.axes_for(sizes.taps);
  for (size_t i = 0; i < rank; ++i) {
    if (response[2 + i] == 0) throw ValueError("the response has no positions");
    sizes.positions.push_back(agreed_size("number of positions", "image",
                                          axes[i].positions(sizes.extents[i]), "response",
                                          response[2 + i]));
  }
  return sizes;
}

ValueInfo Convolving::infer_part(ConvolutionPart result, Infos inputs) const {
  const bool has_shape = result == ConvolutionPart::kFilter ||
                         (result == ConvolutionPart::kImage && inputs.size() > 2);
  expect_inputs(inputs, has_shape ? 3 : 2);
  const size_t rank = inputs[result == ConvolutionPart::kImage ? 1 : 0]->shape.size();
  const Sizes own = has_shape ? shape_from(*inputs[2]) : Sizes(rank, kUnknown);
  ConvolutionSizes sizes =
      sizes_of(convolution_parts(result, inputs[0]->shape, inputs[1]->shape, own));
  if (result == ConvolutionPart::kImage && !has_shape) {
    const WindowAxes axes = sliding.axes_for(sizes.taps);
    for (size_t i = 0; i < axes.size(); ++i)
      sizes.extents[i] = axes[i].extent_for(sizes.positions[i]);
  }
  return {common_dtype(inputs.first(2)), shape_of_part(*this, sizes, result)};
}

Tensor Convolving::evaluate_part(ConvolutionPart result, Tensors inputs,
                                 const ValueInfo& info) const {
  if (element_count(info.shape) == 0 || inputs[0].size() == 0 || inputs[1].size() == 0)
    return Tensor::zeros(carrier_of(info.dtype), info.shape);
  const ConvolutionSizes sizes =
      sizes_of(convolution_parts<Sizes>(result, inputs[0].shape, inputs[1].shape, info.shape));
  const WindowAxes axes = sliding.axes_for(sizes.taps);
  const DType dtype = accumulator_of(info.dtype);
  const auto in_tap_order = [&](const Tensor& filter) {
    return mode == Mode::kConvolution ? with_taps_reversed(filter) : filter;
  };

  // The image takes part as its windows. All positions are one axis, and so are all taps.
  const int64_t positions = element_count(sizes.positions);
  const int64_t taps = element_count(sizes.taps);
  std::array<Tensor, 2> operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Tensor input = inputs[i].as(carrier_of(info.dtype)).as(dtype);
    switch (part_of_input(result, i)) {
      case ConvolutionPart::kImage:
        operands[i] = reshaped(windows_of(input, axes, sizes.positions, Tensor::zeros(dtype, {})),
                               {sizes.batch, sizes.groups, sizes.channels, positions, taps});
        break;
      case ConvolutionPart::kFilter:
        operands[i] =
            in_tap_order(reshaped(input, {sizes.groups, sizes.kernels, sizes.channels, taps}));
        break;
      case ConvolutionPart::kResponse:
        operands[i] = reshaped(input, {sizes.batch, sizes.groups, sizes.kernels, positions});
        break;
    }
  }
  constexpr std::array kEquations = {"gkct,ngkp->ngcpt", "ngcpt,ngkp->gkct", "ngcpt,gkct->ngkp"};
  Tensor product = Einsum{kEquations.at(number_of(result))}.evaluate(operands, {dtype});
  if (result == ConvolutionPart::kFilter) product = in_tap_order(product);
  if (result == ConvolutionPart::kImage) {
    Dims shape = {sizes.batch, sizes.groups * sizes.channels};
    for (const Dims& more : {Dims(sizes.positions), sizes.taps})
      shape.insert(shape.end(), more.begin(), more.end());
    product = sum_of_windows(reshaped(product, shape), axes, sizes.extents);
  }
  return reshaped(product.as(carrier_of(info.dtype)), info.shape);
}

ValueId Convolving::vjp_of_part(ConvolutionPart result, Derivation& node, ValueId cotangent,
                                int input) const {
  GraphBuilder& build = node.builder;
  const ValueId other = build.conj(node.inputs[1 - input]);
  return add_convolution(build, *this, part_of_input(result, input),
                         convolution_parts(result, other, other, cotangent),
                         build.shape_of(node.inputs[input]));
}

ValueId Convolving::jvp(Derivation& node, Tangents tangents) { return Einsum::jvp(node, tangents); }

// Items that share their filter are a larger batch of images. Any others are further groups.
ValueId Convolving::batch_part(ConvolutionPart result, Batching& node) const {
  GraphBuilder& build = node.builder;
  if (node.size == 0) {
    const ValueId zero =
        build.zero(promote(build.dtype(node.inputs[0]), build.dtype(node.inputs[1])));
    return build.add(Broadcast{}, {zero, node.shape_of_batch(node.shape)});
  }
  const bool shares_filter =
      !convolution_parts<bool>(result, node.is_batched[0], node.is_batched[1], true)[1];
  const auto joined_axis = [&](ConvolutionPart part) {
    return shares_filter || part == ConvolutionPart::kFilter ? 0 : 1;
  };
  const auto joined_shape = [&](ConvolutionPart part, Dims item) {
    item[joined_axis(part)] = checked_mul(item[joined_axis(part)], node.size);
    return build.integers(item);
  };
  std::array<ValueId, 2> inputs = {node.inputs[0], node.inputs[1]};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ConvolutionPart part = part_of_input(result, i);
    if (shares_filter && part == ConvolutionPart::kFilter) continue;
    ValueId batch = node.spread(i, node.item_rank(i));
    if (joined_axis(part) == 1) batch = with_batch_second(build, batch);
    inputs[i] = build.add(Reshape{}, {batch, joined_shape(part, node.item_shapes[i])});
  }
  Convolving whole = *this;
  if (!shares_filter && sparse == Sparse::kDense) whole.groups = checked_mul(groups, node.size);
  const ValueId joined = add_convolution(build, whole, result,
                                         convolution_parts(result, inputs[0], inputs[1], kNoValue),
                                         joined_shape(result, node.shape));
  Dims shape = node.shape;
  shape.insert(shape.begin() + joined_axis(result), node.size);
  const ValueId parted = build.add(Reshape{}, {joined, build.integers(shape)});
  return joined_axis(result) == 1 ? with_batch_second(build, parted) : parted;
}

}  // namespace einjit::ops
