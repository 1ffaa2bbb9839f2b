#pragma once

#include <algorithm>
#include <limits>

#include "ops/primitives/subtensor.h"
#include "ops/rules.h"

namespace einjit::ops {

struct Concat {
  int axis = 0;

  void fields(Fields& field) { field("axis", axis); }

  ValueInfo infer(Infos inputs) const {
    expect_at_least(inputs, 1);
    ValueInfo result{common_dtype(inputs), shape_as_part(inputs[0]->shape)};
    const int joined = normalize_axis(axis, result.shape.size());
    for (const ValueInfo* part : inputs.subspan(1)) {
      append_part(result.shape, shape_as_part(part->shape), joined);
    }
    if (!may_have_elements(result.dtype, result.shape)) return result;
    auto next = result.elements.emplace(result.shape[0]).begin();
    for (const ValueInfo* part : inputs) {
      if (part->elements) std::ranges::copy(*part->elements, next);
      next += shape_as_part(part->shape)[0];
    }
    return result;
  }

  Tensor evaluate(Tensors inputs, const ValueInfo& result) const {
    Tensor whole = Tensor::zeros(carrier_of(result.dtype), result.shape);
    if (whole.size() == 0) return whole;
    const int joined = normalize_axis(axis, result.shape.size());
    View place = whole.view();
    for (const Tensor& part : inputs) {
      place.layout.shape = shape_as_part(part.shape);
      copy_view(reshaped(part, place.layout.shape).view(), place);
      place.data += place.layout.shape[joined] * place.layout.strides[joined];
    }
    return whole;
  }

  ValueId vjp(Derivation& node, ValueId cotangent, int input) const {
    GraphBuilder& build = node.builder;
    const int joined = normalize_axis(axis, build.rank(node.result));
    std::vector<ValueId>& bounds = node.shared;
    if (bounds.empty()) {
      bounds.push_back(build.integers({0}));
      for (const ValueId part : node.inputs) {
        const ValueId length =
            build.rank(part) == 0 ? build.integers({1}) : build.extent_of(part, joined);
        bounds.push_back(build.sum(bounds.back(), length));
      }
    }
    if (build.rank(node.inputs[input]) == 0) {
      return build.add(Subtensor{{{.has_index = true}}}, {cotangent, bounds[input]});
    }
    return build.add(Subtensor{{range_on(joined)}}, {cotangent, bounds[input], bounds[input + 1]});
  }

  ValueId jvp(Derivation& node, Tangents tangents) const {
    std::vector<ValueId> parts(tangents.size());
    for (size_t i = 0; i < parts.size(); ++i) parts[i] = node.or_zeros(tangents, i);
    return node.builder.add(*this, parts);
  }

  ValueId batch(Batching& node) const {
    std::vector<ValueId> parts(node.inputs.size());
    for (size_t i = 0; i < parts.size(); ++i) parts[i] = node.spread(i, node.shape.size());
    return node.builder.add(Concat{past_batch(axis)}, parts);
  }

 private:
  // A 0-d value counts as one element.
  static Sizes shape_as_part(const Sizes& shape) { return shape.empty() ? Sizes{1} : shape; }

  static void append_part(Sizes& whole, const Sizes& part, size_t joined) {
    if (part.size() != whole.size()) {
      throw ValueError(concat("the ranks ", whole.size(), " and ", part.size(), " differ"));
    }
    for (size_t axis = 0; axis < whole.size(); ++axis) {
      if (axis == joined) continue;
      const std::optional<Size> extent = unify(whole[axis], part[axis]);
      if (!extent) {
        throw ValueError(
            concat("the sizes ", whole[axis], " and ", part[axis], " differ on axis ", axis));
      }
      whole[axis] = *extent;
    }
    if (whole[joined] < 0 || part[joined] < 0) {
      whole[joined] = kUnknown;
    } else if (whole[joined].most() > std::numeric_limits<int64_t>::max() - part[joined].most()) {
      throw LimitError("the joined size overflows 64 bits");
    } else {
      whole[joined] += part[joined];
    }
  }
};

}  // namespace einjit::ops
