#include "einjit/subgraph.h"

#include <utility>

#include "api/call.h"
#include "core/error.h"
#include "jit/runtime/cache.h"
#include "ops/ops.h"
#include "ops/transform.h"

namespace einjit {

struct Subgraph::Impl {
  explicit Impl(Graph built)
      : graph(std::make_shared<Graph>(std::move(built))),
        shape_inputs(einjit::shape_inputs(*graph)) {}

  GraphPtr graph;
  std::vector<int> shape_inputs;
};

struct SubgraphBuilder::Impl {
  Graph graph;
};

namespace {

// The graph with the values of the inputs that decide shapes. It is cached, because plans are
// found by their graph.
GraphPtr bound_graph(const GraphPtr& graph, const std::vector<int>& shape_inputs,
                     const std::vector<View>& inputs) {
  if (shape_inputs.empty() || inputs.size() != graph->inputs.size()) return graph;
  struct Entry {
    GraphPtr original;  // Keeps the address in the key from being reused.
    Graph bound;
  };
  std::string key = "bound";
  jit::append_key(key, graph.get());
  std::vector<Tensor> values;
  for (const int input : shape_inputs) {
    const Tensor& value =
        values.emplace_back(Tensor::copy_of(inputs[input], inputs[input].layout.dtype));
    jit::append_key(key, value.dtype);
    jit::append_key(key, value.shape);
    key.append(value.data.get(), value.size() * item_size(value.dtype));
  }
  std::shared_ptr<const void> found = jit::cache_find(jit::CacheKind::kGraph, key);
  if (!found) {
    auto entry = std::make_shared<Entry>(Entry{graph, bind_inputs(*graph, shape_inputs, values)});
    const auto bytes = static_cast<int64_t>(key.size() + 2 * sizeof(Node) * graph->nodes.size());
    found = jit::cache_insert(jit::CacheKind::kGraph, std::move(key), std::move(entry), bytes);
  }
  return {found, &static_cast<const Entry*>(found.get())->bound};
}

std::vector<ArrayType> types_of_outputs(const Graph& graph, const std::vector<View>& inputs) {
  std::vector<ValueInfo> given;
  for (const View& input : inputs) given.push_back({input.layout.dtype, input.layout.shape});
  const std::vector<ValueInfo> infos = infer_graph(graph, given);
  std::vector<ArrayType> types;
  for (const ValueId output : graph.outputs) {
    types.push_back({infos[output].dtype, infos[output].shape});
  }
  return types;
}

}  // namespace

Subgraph::Subgraph(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

std::vector<ArrayType> Subgraph::output_types(const std::vector<ConstArrayRef>& inputs) const {
  const std::vector<View> views = api::views_of(inputs);
  return types_of_outputs(*bound_graph(impl_->graph, impl_->shape_inputs, views), views);
}

void Subgraph::run(const std::vector<ConstArrayRef>& inputs, const std::vector<ArrayRef>& outputs,
                   const Options& options) const {
  const std::vector<View> sources = api::views_of(inputs);
  const std::vector<View> targets = api::views_of(outputs);
  const GraphPtr graph = bound_graph(impl_->graph, impl_->shape_inputs, sources);
  const std::vector<ArrayType> types = types_of_outputs(*graph, sources);
  if (types.size() != targets.size()) {
    throw ValueError(concat("subgraph '", graph->name, "' has ", types.size(), " outputs, not ",
                            targets.size()));
  }
  for (size_t i = 0; i < types.size(); ++i) {
    api::check_output(targets[i], types[i].dtype, types[i].shape);
  }
  api::run_graph(graph, sources, targets, options);
}

std::string Subgraph::to_string() const { return einjit::to_string(*impl_->graph); }

std::string Subgraph::to_bytes() const { return serialize(*impl_->graph); }

Subgraph Subgraph::from_bytes(std::string_view bytes) {
  return Subgraph(std::make_shared<Impl>(deserialize(bytes)));
}

SubgraphBuilder::SubgraphBuilder(std::string name, DType dtype)
    : impl_(std::make_unique<Impl>(Impl{{std::move(name), dtype}})) {}
SubgraphBuilder::SubgraphBuilder(SubgraphBuilder&&) noexcept = default;
SubgraphBuilder& SubgraphBuilder::operator=(SubgraphBuilder&&) noexcept = default;
SubgraphBuilder::~SubgraphBuilder() = default;

std::vector<int32_t> SubgraphBuilder::ids_of(const std::vector<Value>& values) const {
  std::vector<ValueId> ids;
  for (const Value& value : values) {
    if (value.builder_ != impl_.get() || value.id_ >= std::ssize(impl_->graph.nodes)) {
      throw ValueError(concat("subgraph '", impl_->graph.name, "' was given another's value"));
    }
    ids.push_back(value.id_);
  }
  return ids;
}

Value SubgraphBuilder::input() {
  Graph& graph = impl_->graph;
  return {impl_.get(), graph.inputs.emplace_back(graph.add(ops::make(ops::Input{}), {}))};
}

Value SubgraphBuilder::scalar(double value) {
  const Tensor tensor = Tensor::scalar(value, impl_->graph.dtype);
  return constant({tensor.data.get(), tensor.dtype, {}});
}

Value SubgraphBuilder::constant(const ConstArrayRef& array) {
  const Tensor copy = Tensor::copy_of(api::view_of(array), array.dtype);
  return {impl_.get(), impl_->graph.add(ops::make(ops::Constant{copy}), {})};
}

Value SubgraphBuilder::apply(std::string_view op, const std::vector<Value>& inputs,
                             const std::vector<OpParameter>& parameters) {
  if (op == name_of(OpKind::kInput)) throw ValueError("an input is added by input()");
  std::vector<Attribute> attributes;
  for (const OpParameter& parameter : parameters) {
    std::visit([&](const auto& value) { attributes.push_back({parameter.name, value}); },
               parameter.value);
  }
  return {impl_.get(), impl_->graph.add(ops::make_op(op, attributes), ids_of(inputs))};
}

Value SubgraphBuilder::elemwise(std::string_view mode, const std::vector<Value>& inputs) {
  return apply("Elemwise", inputs, {{"mode", std::string(mode)}});
}

Value SubgraphBuilder::einsum(std::string_view equation, const std::vector<Value>& operands) {
  return apply("Einsum", operands, {{"equation", std::string(equation)}});
}

std::vector<Value> SubgraphBuilder::call(const Subgraph& callee, const std::vector<Value>& inputs) {
  std::vector<Value> outputs;
  for (const ValueId id : inline_graph(impl_->graph, *callee.impl_->graph, ids_of(inputs))) {
    outputs.push_back({impl_.get(), id});
  }
  return outputs;
}

Subgraph SubgraphBuilder::build(const std::vector<Value>& outputs) const {
  Graph graph = impl_->graph;
  graph.outputs = ids_of(outputs);
  graph.output_has_grad.assign(outputs.size(), true);
  return Subgraph(std::make_shared<Subgraph::Impl>(std::move(graph)));
}

}  // namespace einjit
