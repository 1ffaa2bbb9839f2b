// Applies the ops' batching rules to a whole graph.
#include <algorithm>

#include "core/error.h"
#include "ops/builder.h"
#include "ops/indexing/index_items.h"
#include "ops/primitives/constant.h"
#include "ops/primitives/input.h"
#include "ops/transform.h"

namespace einjit {
namespace {

GraphBuilder start_with_inputs(const Graph& graph, std::span<const ValueInfo> items,
                               const std::vector<bool>& mapped, int64_t size) {
  Graph whole{.name = "vmap of " + graph.name,
              .dtype = graph.dtype,
              .output_has_grad = graph.output_has_grad};
  std::vector<ValueInfo> infos;
  for (size_t i = 0; i < items.size(); ++i) {
    const std::optional<DType> cast = ops::as<ops::Input>(*graph.nodes[graph.inputs[i]].op)->cast;
    whole.inputs.push_back(whole.add(ops::make(ops::Input{cast}), {}));
    Sizes& shape = infos.emplace_back(ValueInfo{items[i].dtype, items[i].shape}).shape;
    if (mapped[i]) shape.insert(shape.begin(), size);
  }
  return {std::move(whole), infos};
}

ValueId apply_rule(Batching& node) {
  bool has_one_shape = all_known(node.shape);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    has_one_shape = has_one_shape && !(node.is_batched[i] && node.op->is_shape_input(i));
  }
  if (has_one_shape) return node.op->batch(node);
  throw TypeError(concat("vmap cannot map ", to_string(*node.op), " over a batch of shapes"));
}

}  // namespace

Graph batched_graph(const Graph& graph, std::span<const ValueInfo> inputs,
                    const std::vector<bool>& mapped, int64_t size) {
  const std::vector<ValueInfo> items = infer_graph(graph, inputs);
  if (mapped.size() != inputs.size() || size < 0)
    throw ValueError("vmap needs a size, and a flag for each input");
  if (const auto gathering = ops::with_index_items_as_data(graph, items)) {
    return batched_graph(*gathering, inputs, mapped, size);
  }
  GraphBuilder build = start_with_inputs(graph, inputs, mapped, size);
  std::vector<ValueId> values(items.size());
  std::vector<bool> is_batched(items.size());
  for (ValueId i = 0; i < std::ssize(inputs); ++i) {
    values[graph.inputs[i]] = i;
    is_batched[graph.inputs[i]] = mapped[i];
  }
  const auto reading = [&](const std::vector<ValueId>& ids, Batching node) {
    for (const ValueId id : ids) {
      node.inputs.push_back(values[id]);
      node.is_batched.push_back(is_batched[id]);
      node.item_shapes.push_back(items[id].shape);
    }
    return node;
  };

  for (size_t id = 0; id < items.size(); ++id) {
    const auto& [op, arguments, origin] = graph.nodes[id];
    if (op->is_input()) continue;
    Batching node = reading(arguments, {build, size, op, items[id].shape});
    if (const std::optional<Dims> elements = known_elements(items[id])) {
      // What follows from shapes is the same for every item.
      const Tensor value = Tensor::vector_of(*elements).as(items[id].dtype);
      values[id] = build.add(ops::Constant{ops::reshaped(value, node.shape)}, {});
      continue;
    }
    is_batched[id] = std::ranges::count(node.is_batched, true) > 0;
    values[id] = is_batched[id] ? apply_rule(node) : build.add(op, node.inputs);
    build.graph().nodes[values[id]].origin = origin;
  }

  const Batching results = reading(graph.outputs, {build, size});
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const ValueId output = results.spread(i, results.item_rank(i));
    build.graph().outputs.push_back(output);
  }
  return simplify(build.graph());
}

}  // namespace einjit
