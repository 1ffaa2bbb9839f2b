#include "ops/derivatives/builder.h"

#include <algorithm>

#include "ops/transform.h"

namespace einjit {

GraphBuilder::GraphBuilder(Graph graph, std::span<const ValueInfo> inputs)
    : graph_(std::move(graph)), infos_(infer_graph(graph_, inputs)) {}

void GraphBuilder::infer_new_nodes() {
  while (infos_.size() < graph_.nodes.size()) {
    const Node& node = graph_.nodes[infos_.size()];
    std::vector<const ValueInfo*> arguments;
    arguments.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) arguments.push_back(&infos_[input]);
    infos_.push_back(node.op->infer(arguments));
  }
}

ValueId GraphBuilder::add(OpPtr op, std::vector<ValueId> inputs) {
  const ValueId value = graph_.add(std::move(op), std::move(inputs));
  infer_new_nodes();
  return value;
}

std::vector<ValueId> GraphBuilder::call(const Graph& callee, std::span<const ValueId> arguments) {
  std::vector<ValueInfo> given;
  for (const ValueId argument : arguments) given.push_back(infos_[argument]);
  infer_graph(callee, given);  // A mistake is then told in the callee's terms.
  std::vector<ValueId> outputs = inline_graph(graph_, callee, arguments);
  infer_new_nodes();
  return outputs;
}

ValueId GraphBuilder::add_input(ValueId like) {
  graph_.inputs.push_back(graph_.add(ops::make(ops::Input{dtype(like), rank(like)}), {}));
  infos_.push_back({dtype(like), infos_[like].shape});
  return graph_.inputs.back();
}

ValueId GraphBuilder::number(double value, ValueId like) {
  return add(ops::Constant{Tensor::scalar(value, carrier_of(real_of(dtype(like))))}, {});
}

ValueId GraphBuilder::integers(const Dims& values) {
  return add(ops::Constant{Tensor::vector_of(values)}, {});
}

ValueId GraphBuilder::shape_of(ValueId value) {
  const Dims& shape = infos_[value].shape;
  return all_known(shape) ? integers(shape) : add(ops::GetVarShape{}, {value});
}

ValueId GraphBuilder::extent_of(ValueId value, int axis) {
  const int64_t extent = infos_[value].shape[axis];
  return extent >= 0 ? integers({extent}) : add(ops::GetVarShape{axis}, {value});
}

ValueId GraphBuilder::zeros_like(ValueId like) {
  return broadcast_like(add(ops::Constant{Tensor::zeros(dtype(like), {})}, {}), like);
}

ValueId GraphBuilder::sum(ValueId a, ValueId b) {
  if (a == kNoValue) return b;
  return b == kNoValue ? a : apply(Pointwise::kAdd, a, b);
}

ValueId GraphBuilder::conj(ValueId value) {
  return is_complex(dtype(value)) ? apply(Pointwise::kConj, value) : value;
}

ValueId GraphBuilder::cast(ValueId value, DType dtype) {
  if (value == kNoValue) return value;
  if (is_complex(this->dtype(value)) && !is_complex(dtype)) value = apply(Pointwise::kReal, value);
  return this->dtype(value) == dtype ? value : add(ops::TypeCvt{dtype}, {value});
}

ValueId GraphBuilder::shuffle(ValueId value, const std::vector<int>& pattern) {
  const bool identity = std::ssize(pattern) == rank(value) && std::ranges::is_sorted(pattern) &&
                        (pattern.empty() || pattern[0] == 0);
  return identity ? value : add(ops::Dimshuffle{pattern}, {value});
}

bool GraphBuilder::same_shape(ValueId a, ValueId b) const {
  return all_known(infos_[a].shape) && infos_[a].shape == infos_[b].shape;
}

ValueId GraphBuilder::broadcast_like(ValueId value, ValueId like) {
  if (value == kNoValue || same_shape(value, like)) return value;
  return add(ops::Broadcast{}, {value, shape_of(like)});
}

ValueId GraphBuilder::sum_like(ValueId value, ValueId like) {
  if (value == kNoValue || same_shape(value, like)) return value;
  return add(ops::Reduce{}, {value, shape_of(like)});
}

ValueId GraphBuilder::keep_diagonal(ValueId value, ValueId like, int first, int second,
                                    int64_t offset) {
  const auto indices = [&](int axis) {
    std::vector<int> pattern(rank(like), -1);
    pattern[axis] = 0;
    return shuffle(add(ops::Iota{}, {extent_of(like, axis)}), pattern);
  };
  ValueId rows = indices(first);
  if (offset != 0) rows = apply(Pointwise::kAdd, rows, integers({offset}));
  const ValueId mask = apply(Pointwise::kEq, rows, indices(second));
  // A product with the mask would turn an infinity into NaNs off the diagonal.
  return apply(Pointwise::kWhere, mask, value,
               add(ops::Constant{Tensor::zeros(dtype(value), {})}, {}));
}

ValueId Derivation::reapply(ValueId first) const {
  if (first == kNoValue) return kNoValue;
  std::vector<ValueId> arguments = inputs;
  arguments[0] = first;
  return builder.add(builder.graph().nodes[result].op, std::move(arguments));
}

}  // namespace einjit
