#pragma once

#include <array>

#include "ops/windows/sliding.h"

// A convolution ties three arrays together, and each of three ops computes one from the other two:
//
//   image     (N, G * C, extents)
//   filter    (G * K, C, taps), or with Sparse::kGroup (G, K, C, taps)
//   response  (N, G * K, positions)
namespace einjit::ops {

enum class ConvolutionPart : uint8_t { kImage, kFilter, kResponse };

// The sizes above. Any may be kUnknown.
struct ConvolutionSizes {
  Size batch = kUnknown;
  int64_t groups = kUnknown;
  Size channels = kUnknown;
  Size kernels = kUnknown;
  Sizes extents;
  Dims taps;
  Sizes positions;

  // A part's shape with an axis for the groups, before that of C or K.
  Sizes grouped_shape(ConvolutionPart part) const;
};

// What the three ops share. `result` is the part that the op computes, and the other two are its
// inputs, in the order above. A third input is the result's shape.
struct Convolving {
  enum class Mode : uint8_t { kCrossCorrelation, kConvolution };
  enum class Sparse : uint8_t { kDense, kGroup };

  Sliding sliding;
  int64_t groups = 1;
  Mode mode = Mode::kCrossCorrelation;  // The other flips the filter.
  Sparse sparse = Sparse::kDense;

  void fields(Fields& field);
  void validate() const;

  // From the shapes of all three parts.
  ConvolutionSizes sizes_of(const std::array<Sizes, 3>& shapes) const;

  ValueInfo infer_part(ConvolutionPart result, Infos inputs) const;
  Tensor evaluate_part(ConvolutionPart result, Tensors inputs, const ValueInfo& info) const;
  ValueId vjp_of_part(ConvolutionPart result, Derivation& node, ValueId cotangent, int input) const;
  ValueId batch_part(ConvolutionPart result, Batching& node) const;
  static ValueId jvp(Derivation& node, Tangents tangents);
};

// The parts in order, from an op's two inputs and its result.
template <class Item>
std::array<Item, 3> convolution_parts(ConvolutionPart result, Item first, Item second, Item own) {
  if (result == ConvolutionPart::kImage) return {own, first, second};
  if (result == ConvolutionPart::kFilter) return {first, own, second};
  return {first, second, own};
}

template <ConvolutionPart kResult>
struct ConvolutionOf : Convolving {
  static constexpr size_t kFirstShapeInput = 2;

  ValueInfo infer(Infos inputs) const { return infer_part(kResult, inputs); }
  Tensor evaluate(Tensors inputs, const ValueInfo& result) const {
    return evaluate_part(kResult, inputs, result);
  }
  ValueId vjp(Derivation& node, ValueId cotangent, int input) const {
    return vjp_of_part(kResult, node, cotangent, input);
  }
  ValueId batch(Batching& node) const { return batch_part(kResult, node); }
};

using Convolution = ConvolutionOf<ConvolutionPart::kResponse>;
using ConvolutionBackwardData = ConvolutionOf<ConvolutionPart::kImage>;
using ConvolutionBackwardFilter = ConvolutionOf<ConvolutionPart::kFilter>;

}  // namespace einjit::ops
