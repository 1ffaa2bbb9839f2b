#include "ops/windows/sliding_window.h"

#include <algorithm>

#include "core/error.h"

namespace einjit::ops {

void SlidingWindow::fields(Fields& field) {
  field("window", window);
  sliding.fields(field);
}

ValueInfo SlidingWindow::infer(Infos inputs) const {
  expect_inputs(inputs, 1);
  ValueInfo result{inputs[0]->dtype, inputs[0]->shape};
  const Sizes extents = last_extents(result.shape, window.size());
  result.shape.resize(result.shape.size() - window.size());
  const WindowAxes along = axes();
  for (size_t i = 0; i < along.size(); ++i) result.shape.push_back(along[i].positions(extents[i]));
  result.shape.insert(result.shape.end(), window.begin(), window.end());
  if (result.shape.size() > kMaxRank)
    throw LimitError(concat("rank ", result.shape.size(), " is above the limit of ", kMaxRank));
  return result;
}

Tensor SlidingWindow::evaluate(Tensors inputs, const ValueInfo& result) const {
  Dims positions = last_extents(result.shape, 2 * window.size());
  positions.resize(window.size());
  return windows_of(inputs[0], axes(), positions, Tensor::zeros(inputs[0].dtype, {}));
}

ValueId SlidingWindow::vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
  return node.builder.add(SlidingWindowTranspose{window, sliding},
                          {cotangent, node.builder.shape_of(node.inputs[0])});
}

void SlidingWindowTranspose::fields(Fields& field) {
  field("window", window);
  sliding.fields(field);
  field("extents", extents);
}

void SlidingWindowTranspose::validate() const {
  validate_window(window, sliding);
  if (!extents.empty() && (extents.size() != window.size() || !all_known(extents)))
    throw ValueError("extents must hold a size for each axis of the window");
}

ValueInfo SlidingWindowTranspose::infer(Infos inputs) const {
  expect_inputs(inputs, extents.empty() ? 2 : 1);
  const size_t rank = window.size();
  const Sizes given = last_extents(inputs[0]->shape, 2 * rank);
  const Sizes wanted =
      extents.empty() ? last_extents(shape_from(*inputs[1]), rank) : Sizes(extents);
  const WindowAxes along = axes();
  for (size_t i = 0; i < rank; ++i) {
    const Size most = along[i].overhanging().positions(wanted[i]);
    const bool fits =
        given[i] == most || given[i] < 0 || unify(given[i], along[i].positions(wanted[i]));
    if (fits && unify(given[rank + i], window[i])) continue;
    throw ValueError(concat("the shape ", format_shape(inputs[0]->shape),
                            " is not that of windows of ", format_shape(window), " over ",
                            format_shape(wanted)));
  }
  ValueInfo result{inputs[0]->dtype, inputs[0]->shape};
  result.shape.resize(result.shape.size() - rank);
  std::ranges::copy_backward(wanted, result.shape.end());
  return result;
}

Tensor SlidingWindowTranspose::evaluate(Tensors inputs, const ValueInfo& result) const {
  return sum_of_windows(inputs[0], axes(), last_extents(result.shape, window.size()))
      .as(inputs[0].dtype);
}

ValueId SlidingWindowTranspose::vjp(Derivation& node, ValueId cotangent, int /*input*/) const {
  const int first = node.builder.rank(cotangent) - static_cast<int>(window.size());
  return windows_like(node.builder, cotangent, axes(), node.inputs[0], first);
}

ValueId windows_like(GraphBuilder& build, ValueId input, WindowAxes axes, ValueId like, int first) {
  const int rank = static_cast<int>(axes.size());
  const Dims extents = last_extents(build.info(input).shape, rank);
  Dims window;
  std::vector<SliceItem> items;
  std::vector<ValueId> arguments = {kNoValue};
  for (int i = 0; i < rank; ++i) {
    WindowAxis& axis = axes[i];
    window.push_back(axis.taps);
    const int64_t wanted = build.info(like).shape[first + i];
    const bool is_known = wanted > 0 && extents[i] >= 0;
    if (axis.stride == 1 ||
        (is_known &&
         (wanted - 1) * axis.stride + axis.span() - axis.before - axis.after <= extents[i]))
      continue;
    axis = axis.overhanging();
    items.push_back({.axis = build.rank(input) - rank + i, .has_end = true});
    arguments.push_back(build.extent_of(like, first + i));
  }
  arguments[0] = build.add(SlidingWindow{window, Sliding::of(axes)}, {input});
  return items.empty() ? arguments[0] : build.slice(items, arguments);
}

}  // namespace einjit::ops
