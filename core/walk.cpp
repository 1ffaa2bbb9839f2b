// The two walks over a graph: inference, and the reference interpreter.
#include "core/walk.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/interrupt.h"

namespace einjit {
namespace {

using Arguments = std::vector<const ValueInfo*>;

std::string describe_failure(const Graph& graph, const Node& node, const Arguments& arguments,
                             const Error& error) {
  constexpr size_t kMaxShown = 8;
  std::string text = concat("in subgraph '", graph.name, "', ", to_string(*node.op));
  for (size_t i = 0; i < std::min(arguments.size(), kMaxShown); ++i) {
    text += concat(i == 0 ? " of " : ", ", name_of(arguments[i]->dtype), ' ',
                   format_shape(arguments[i]->shape));
  }
  text += concat(arguments.size() > kMaxShown ? ", ...: " : ": ", error.what());
  return node.origin.empty() ? text : concat(text, "\n  added at ", node.origin);
}

// Whether the result's elements owe nothing to the graph's inputs, though its shape may.
bool is_made_of_constants(const Graph& graph, const Op& op, std::span<const ValueId> inputs) {
  std::vector<bool> is_read(graph.nodes.size());
  const auto note_reads = [&](const Op& reader, std::span<const ValueId> values) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (!reader.is_shape_input(i)) is_read[values[i]] = true;
    }
  };
  note_reads(op, inputs);
  for (size_t id = is_read.size(); id-- > 0;) {
    if (!is_read[id]) continue;
    if (graph.nodes[id].op->is_input()) return false;
    note_reads(*graph.nodes[id].op, graph.nodes[id].inputs);
  }
  return true;
}

ValueInfo infer_node(const Graph& graph, const Node& node, const Arguments& arguments) {
  try {
    ValueInfo info = infer_op(graph, *node.op, node.inputs, arguments);
    if (info.shape.size() > kMaxRank) {
      throw LimitError(concat("rank ", info.shape.size(), " is above the limit of ", kMaxRank));
    }
    // Extents of 0 and 1 have meanings of their own, so no open one may reach them.
    for (const Size extent : info.shape) {
      if (extent.is_open() && extent < 2) extent.fix();
    }
    return info;
  } catch (const LimitError& error) {
    throw LimitError(describe_failure(graph, node, arguments, error));
  } catch (const ValueError& error) {
    throw ValueError(describe_failure(graph, node, arguments, error));
  } catch (const TypeError& error) {
    throw TypeError(describe_failure(graph, node, arguments, error));
  } catch (const IndexError& error) {
    throw IndexError(describe_failure(graph, node, arguments, error));
  }
}

// A place for what is known of each value, with the inputs' filled in.
std::vector<ValueInfo> infer_inputs(const Graph& graph, std::span<const ValueInfo> inputs) {
  if (inputs.size() != graph.inputs.size()) {
    throw ValueError(concat("subgraph '", graph.name, "' takes ", graph.inputs.size(),
                            " inputs, not ", inputs.size()));
  }
  Arguments arguments;
  if (graph.einsum) {
    for (const ValueInfo& input : inputs) arguments.push_back(&input);
    graph.einsum->infer(arguments);
  }
  std::vector<ValueInfo> infos(graph.nodes.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    arguments.assign(1, &inputs[i]);
    infos[graph.inputs[i]] = infer_node(graph, graph.nodes[graph.inputs[i]], arguments);
  }
  return infos;
}

void point_at_inputs(const Node& node, const std::vector<ValueInfo>& infos, Arguments& arguments) {
  arguments.clear();
  for (const ValueId input : node.inputs) arguments.push_back(&infos[input]);
}

// Ops fold the common integer arithmetic themselves. This evaluates whatever else a small value
// may owe to shapes and constants alone, such as a size halved in floating point and cast back.
class SmallValues {
 public:
  void fold(const Node& node, ValueId id, std::vector<ValueInfo>& infos) {
    ValueInfo& info = infos[id];
    const auto is_known = [&](ValueId input) {
      return (!values_.empty() && values_[input].data) || has_constant_elements(infos[input]);
    };
    if (has_all_elements(info) || !is_small(info.shape) ||
        !std::ranges::all_of(node.inputs, is_known)) {
      return;
    }
    values_.resize(infos.size());
    std::vector<Tensor> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) inputs.push_back(value_of(input, infos[input]));
    values_[id] = node.op->evaluate(inputs, info);
    info.elements = info_of(values_[id]).elements;
  }

 private:
  static bool has_all_elements(const ValueInfo& info) {
    return info.elements && std::ranges::all_of(*info.elements, [](const auto& element) {
             return element.has_value();
           });
  }

  static bool has_constant_elements(const ValueInfo& info) {
    return has_all_elements(info) && !known_elements(info)->is_open();
  }

  static bool is_small(const Sizes& shape) { return may_have_elements(DType::kInt64, shape); }

  Tensor value_of(ValueId id, const ValueInfo& info) const {
    if (values_[id].data) return values_[id];
    Tensor value = Tensor::vector_of(known_elements(info).value_or(Dims{})).as(info.dtype);
    value.shape = info.shape;
    return value;
  }

  std::vector<Tensor> values_;
};

// How many nodes and outputs read each value.
std::vector<int> count_readers(const Graph& graph) {
  std::vector<int> readers(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) ++readers[input];
  }
  for (const ValueId output : graph.outputs) ++readers[output];
  return readers;
}

// With the values at hand, a shape may come from anywhere, an input of the graph included.
ValueInfo infer_from_values(const Graph& graph, const Node& node, const std::vector<Tensor>& inputs,
                            const std::vector<ValueInfo>& infos) {
  Arguments arguments;
  point_at_inputs(node, infos, arguments);
  std::vector<ValueInfo> shapes(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!node.op->is_shape_input(i)) continue;
    shapes[i] = info_of(inputs[i]);
    arguments[i] = &shapes[i];
  }
  return infer_node(graph, node, arguments);
}

}  // namespace

ValueInfo infer_op(const Graph& graph, const Op& op, std::span<const ValueId> inputs,
                   std::span<const ValueInfo* const> infos) {
  try {
    return op.infer(infos);
  } catch (const LimitError&) {
    if (op.is_input() || !is_made_of_constants(graph, op, inputs)) throw;
  }
  std::vector<ValueInfo> without_elements(infos.size());
  Arguments as_data(infos.begin(), infos.end());
  for (size_t i = 0; i < infos.size(); ++i) {
    without_elements[i] = {infos[i]->dtype, infos[i]->shape};
    if (!op.is_shape_input(i)) as_data[i] = &without_elements[i];
  }
  return op.infer(as_data);
}

std::vector<ValueInfo> infer_graph(const Graph& graph, std::span<const ValueInfo> inputs) {
  std::vector<ValueInfo> infos = infer_inputs(graph, inputs);
  SmallValues small_values;
  Arguments arguments;
  for (ValueId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    if (node.op->is_input()) continue;
    point_at_inputs(node, infos, arguments);
    infos[id] = infer_node(graph, node, arguments);
    small_values.fold(node, id, infos);
  }
  return infos;
}

std::vector<Tensor> interpret(const Graph& graph, std::span<const View> inputs) {
  return interpret_altered(graph, inputs, [](ValueId, Tensor value) { return value; });
}

std::vector<Tensor> interpret_altered(const Graph& graph, std::span<const View> inputs,
                                      const std::function<Tensor(ValueId, Tensor)>& alter) {
  std::vector<ValueInfo> given;
  for (const View& input : inputs) given.push_back({input.layout.dtype, input.layout.shape});
  std::vector<ValueInfo> infos = infer_inputs(graph, given);
  std::vector<Tensor> values(graph.nodes.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DType dtype = infos[graph.inputs[i]].dtype;
    values[graph.inputs[i]] =
        alter(graph.inputs[i], Tensor::copy_of(inputs[i], dtype).as(carrier_of(dtype)));
  }
  std::vector<int> readers = count_readers(graph);
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.op->is_input()) continue;
    check_interrupt();
    std::vector<Tensor> arguments;
    for (const ValueId input : node.inputs) {
      arguments.push_back(--readers[input] == 0 ? std::move(values[input]) : values[input]);
    }
    infos[id] = infer_from_values(graph, node, arguments, infos);
    values[id] = alter(static_cast<ValueId>(id), node.op->evaluate(arguments, infos[id]));
  }
  std::vector<Tensor> outputs;
  for (const ValueId output : graph.outputs) {
    // Ops share memory with their inputs and constants; the caller may write to what it gets.
    const Tensor& value = values[output];
    const DType dtype = infos[output].dtype;
    outputs.push_back(value.data.use_count() == 1 ? value.as(dtype)
                                                  : Tensor::copy_of(value.view(), dtype));
  }
  return outputs;
}

}  // namespace einjit
