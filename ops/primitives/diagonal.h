#pragma once

#include <algorithm>
#include <limits>

#include "ops/primitives/broadcast.h"
#include "ops/primitives/concat.h"
#include "ops/primitives/set_subtensor.h"
#include "ops/rules.h"

namespace einjit::ops {

struct DiagonalGeometry {
  std::vector<int> axes;    // Those of the diagonal, counted from the left.
  Dims starts;              // Where the diagonal starts on each of them.
  std::vector<int> others;  // The input's axis for each of the result's but the first.
};

// The diagonal is the result's first axis. With `strict`, unequal extents raise.
struct Diagonal {
  std::vector<int> axes;
  int64_t offset = 0;
  bool strict = false;

  void fields(Fields& field) {
    field("axes", axes);
    field("offset", offset);
    field("strict", strict);
  }

  DiagonalGeometry geometry_for(size_t rank) const {
    if (axes.size() < 2) throw ValueError("a diagonal needs two or more axes");
    if (offset != 0 && axes.size() > 2) throw ValueError("an offset needs exactly two axes");
    DiagonalGeometry geometry{.starts = Dims(axes.size())};
    std::vector<bool> claimed(rank);
    for (const int axis : axes) geometry.axes.push_back(claim_axis(axis, claimed));
    geometry.starts[offset < 0 ? 0 : 1] =
        std::abs(std::max(offset, -std::numeric_limits<int64_t>::max()));
    geometry.others = all_axes(rank);
    std::erase_if(geometry.others, [&claimed](int axis) { return claimed[axis]; });
    return geometry;
  }

  ValueInfo infer(Infos inputs) const {
    expect_inputs(inputs, 1);
    const Sizes& from = inputs[0]->shape;
    const DiagonalGeometry geometry = geometry_for(from.size());
    ValueInfo result{inputs[0]->dtype, {diagonal_length(geometry, from)}};
    for (const int axis : geometry.others) result.shape.push_back(from[axis]);
    return result;
  }

  Tensor evaluate(Tensors inputs, const ValueInfo& result) const {
    if (element_count(result.shape) == 0) return Tensor::zeros(inputs[0].dtype, result.shape);
    const View source = inputs[0].view();
    const Dims& strides = source.layout.strides;
    const DiagonalGeometry geometry = geometry_for(strides.size());
    View diagonal{source.data, {source.layout.dtype, result.shape, {0}}};
    for (size_t i = 0; i < geometry.axes.size(); ++i) {
      diagonal.data += geometry.starts[i] * strides[geometry.axes[i]];
      diagonal.layout.strides[0] += strides[geometry.axes[i]];
    }
    for (const int axis : geometry.others) diagonal.layout.strides.push_back(strides[axis]);
    return Tensor::copy_of(diagonal, inputs[0].dtype);
  }

  ValueId vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
    GraphBuilder& build = node.builder;
    const ValueId x = node.inputs[0];
    const DiagonalGeometry geometry = geometry_for(build.rank(x));
    const int first = geometry.axes[0];
    const Size length = build.info(node.result).shape[0];
    const bool spans_first_axis = (strict && geometry.starts == Dims(geometry.axes.size())) ||
                                  (length >= 0 && length == build.info(x).shape[first]);
    std::vector<int> pattern(build.rank(x), -1);
    pattern[first] = 0;
    for (int i = 0; i < std::ssize(geometry.others); ++i) pattern[geometry.others[i]] = i + 1;
    ValueId gradient = build.shuffle(
        spans_first_axis ? cotangent : pad_diagonal(geometry, node, cotangent), pattern);
    for (const int axis : std::span(geometry.axes).subspan(1)) {
      gradient = build.keep_diagonal(gradient, x, first, axis, offset);
    }
    return gradient;
  }

  static ValueId jvp(Derivation& node, Tangents tangents) { return node.reapply(tangents[0]); }

  ValueId batch(Batching& node) const {
    Diagonal whole = *this;
    for (int& axis : whole.axes) axis = past_batch(axis);
    std::vector<int> pattern = all_axes(node.shape.size() + 1);
    std::swap(pattern[0], pattern[1]);
    return node.builder.shuffle(node.builder.add(whole, node.inputs), pattern);
  }

 private:
  Size diagonal_length(const DiagonalGeometry& geometry, const Sizes& shape) const {
    Size length = shape[geometry.axes[0]];
    if (strict) {
      for (const int axis : geometry.axes) {
        const std::optional<Size> common = unify(length, shape[axis]);
        if (!common) {
          throw ValueError(
              concat("the diagonal's sizes ", length, " and ", shape[axis], " differ"));
        }
        length = *common;
      }
    }
    const Size common = length;
    for (size_t i = 0; i < geometry.axes.size(); ++i) {
      const Size extent = strict ? common : shape[geometry.axes[i]];
      if (extent < 0) return kUnknown;
      length = smaller(larger(extent - geometry.starts[i], 0), length);
    }
    return length;
  }

  // The cotangent, padded with zeros to the length of the diagonal's first axis.
  static ValueId pad_diagonal(const DiagonalGeometry& geometry, Derivation& node,
                              ValueId cotangent) {
    GraphBuilder& build = node.builder;
    std::vector<ValueId> extents = {build.extent_of(node.inputs[0], geometry.axes[0])};
    for (const int axis : geometry.others) extents.push_back(build.extent_of(node.inputs[0], axis));
    const ValueId zero = build.zero(build.dtype(cotangent));
    const ValueId zeros = build.add(Broadcast{}, {zero, build.add(Concat{}, extents)});
    const ValueId begin = build.integers({geometry.starts[0]});
    const ValueId end = build.sum(begin, build.extent_of(cotangent, 0));
    return build.add(SetSubtensor{{range_on(0)}}, {zeros, cotangent, begin, end});
  }
};

}  // namespace einjit::ops
