#pragma once

#include "ops/rules.h"

namespace einjit::ops {

// To the shape that is the second input, of which one extent may be -1.
struct Reshape {
  static constexpr size_t kFirstShapeInput = 1;

  static ValueInfo infer(Infos inputs) {
    expect_inputs(inputs, 2);
    return rearranged(*inputs[0], resolve_reshape(inputs[0]->shape, shape_elements(*inputs[1])));
  }

  static Tensor evaluate(Tensors inputs, const ValueInfo& result) {
    return reshaped(inputs[0], result.shape);
  }

  static ValueId vjp(Derivation& node, ValueId cotangent, int /*input*/) {
    return node.builder.add(Reshape{}, {cotangent, node.builder.shape_of(node.inputs[0])});
  }

  static ValueId jvp(Derivation& node, Tangents tangents) { return node.reapply(tangents[0]); }

  static ValueId batch(Batching& node) {
    return node.builder.add(Reshape{}, {node.inputs[0], node.shape_of_batch(node.shape)});
  }

 private:
  static std::string format_target(const std::vector<std::optional<Size>>& target) {
    std::string text;
    for (const auto& extent : target) {
      text += concat(text.empty() ? "" : ", ", extent ? to_string(*extent) : "?");
    }
    return concat('(', text, target.size() == 1 ? ",)" : ")");
  }

  static Sizes resolve_reshape(const Sizes& from, const std::vector<std::optional<Size>>& target) {
    const auto refuse = [&](const std::string& why) {
      throw ValueError(
          concat("cannot reshape ", format_shape(from), " to ", format_target(target), ": ", why));
    };
    Sizes shape;
    shape.reserve(target.size());
    std::optional<size_t> free_axis;
    for (const std::optional<Size>& extent : target) {
      if (extent && *extent < 0) {
        if (*extent != -1 || free_axis) refuse("one size may be -1, and no other negative");
        free_axis = shape.size();
      }
      shape.push_back(free_axis == shape.size() ? Size(1) : extent.value_or(kUnknown));
    }
    if (!all_known(from) || !all_known(shape)) {
      if (free_axis) shape[*free_axis] = kUnknown;
      return shape;
    }
    const Size count = element_count(from);
    const Size given = element_count(shape);
    if (free_axis ? given == 0 || count % given != 0 : !agree(given, count)) {
      refuse(concat("it has ", count, " elements"));
    }
    if (free_axis) shape[*free_axis] = count / given;
    return shape;
  }
};

}  // namespace einjit::ops
