// Ops, graphs and their transformations.
#include "core/error.h"
#include "jit/classes/relative_sizes.h"
#include "jit/order/path.h"
#include "ops/rolling/roll.h"
#include "ops/transform.h"
#include "python/bindings/arrays.h"
#include "python/bindings/bind.h"
#include "python/bindings/graph_builder.h"
#include "python/bindings/graph_call.h"

namespace einjit::python {
namespace {

using namespace py::literals;
using Extents = std::vector<std::optional<int64_t>>;
using Infos = std::vector<ValueInfo>;
using Values = std::vector<ValueId>;

struct OpHandle {
  OpPtr op;
};

GraphHandle handle_of(Graph graph) { return {std::make_shared<const Graph>(std::move(graph))}; }

Attribute read_attribute(const std::string& name, py::handle value) {
  if (value.is_none()) return {name, std::monostate()};
  if (py::isinstance<py::bool_>(value)) return {name, value.cast<bool>()};
  if (py::isinstance<py::str>(value)) return {name, value.cast<std::string>()};
  try {
    if (PyIndex_Check(value.ptr())) return {name, value.cast<int64_t>()};
    return {name, value.cast<Dims>()};
  } catch (const py::cast_error&) {
    throw TypeError(concat("an op's ", name, " cannot be ", repr_of(value.ptr())));
  }
}

OpHandle make_op(const std::string& name, const py::dict& parameters) {
  std::vector<Attribute> attributes;
  for (const auto& [key, value] : parameters) {
    attributes.push_back(read_attribute(key.cast<std::string>(), value));
  }
  return {ops::make_op(name, attributes)};
}

OpHandle make_constant(py::handle value, DType dtype) {
  const BorrowedArray operand = array_operand(value.ptr());
  return {ops::make(ops::Constant{Tensor::copy_of({operand.data, operand.layout()}, dtype)})};
}

py::object array_of(const Tensor& tensor) {
  const DType dtype = tensor.dtype == DType::kBFloat16 ? DType::kFloat32 : tensor.dtype;
  const Layout layout = dense_layout(dtype, tensor.shape);
  Ref array = new_array(layout, type_number_of(dtype));
  copy_view(tensor.view(), {data_of(array), layout});
  return py::reinterpret_steal<py::object>(array.release());
}

py::dict attributes_of(const OpHandle& self) {
  py::dict parameters;
  for (const Attribute& attribute : self.op->attributes()) {
    std::visit(
        [&]<class Value>(const Value& value) {
          if constexpr (std::is_same_v<Value, Tensor>) {
            parameters[attribute.name.c_str()] = array_of(value);
            parameters["dtype"] = value.dtype;
          } else {
            parameters[attribute.name.c_str()] = value;
          }
        },
        attribute.value);
  }
  return parameters;
}

std::optional<GraphHandle> decomposition_of(const OpHandle& self, const Infos& inputs) {
  std::vector<const ValueInfo*> arguments;
  for (const ValueInfo& input : inputs) arguments.push_back(&input);
  const DType dtype = carrier_of(self.op->infer(arguments).dtype);
  GraphPtr graph = self.op->decomposition(arguments);
  const auto* elemwise = ops::as<ops::Elemwise>(*self.op);
  if (!graph && elemwise != nullptr) graph = elemwise->formula(dtype);
  return graph ? std::optional(GraphHandle{graph}) : std::nullopt;
}

ValueInfo make_info(DType dtype, const Extents& extents) {
  ValueInfo info{dtype};
  for (const std::optional<int64_t>& extent : extents) {
    if (extent && *extent < 0)
      throw ValueError(concat("a shape has the negative extent ", *extent));
    info.shape.push_back(extent.value_or(kUnknown));
  }
  return info;
}

std::optional<std::vector<std::optional<int64_t>>> elements_of(const ValueInfo& info) {
  if (!info.elements) return std::nullopt;
  return {{info.elements->begin(), info.elements->end()}};
}

py::tuple shape_of(const ValueInfo& info) {
  Extents extents;
  for (const int64_t extent : info.shape) {
    extents.push_back(extent < 0 ? std::nullopt : std::optional(extent));
  }
  return py::tuple(py::cast(extents));
}

py::list nodes_of(const GraphHandle& self) {
  py::list nodes;
  for (const Node& node : self.graph->nodes) {
    nodes.append(py::make_tuple(OpHandle{node.op}, node.inputs, node.origin));
  }
  return nodes;
}

GraphHandle interned(const GraphHandle& self) {
  std::string key = "interned " + serialize(*self.graph);
  auto entry = jit::cache_find(jit::CacheKind::kGraph, key);
  if (!entry) {
    const auto bytes = std::ssize(key) + 256 * std::ssize(self.graph->nodes);
    entry = jit::cache_insert(jit::CacheKind::kGraph, std::move(key), self.graph, bytes);
  }
  return {std::static_pointer_cast<const Graph>(entry)};
}

ContractionPath search_path(const Equation& equation, const Dims& extents) {
  return jit::find_path({equation.operands, equation.output, extents});
}

template <auto kMember>
auto member_of(const GraphHandle& self) {
  return (*self.graph).*kMember;
}

void bind_values_and_ops(py::module_& module) {
  py::class_<ValueInfo>(module, "ValueInfo")
      .def(py::init(&make_info), "dtype"_a, "shape"_a)
      .def_readonly("dtype", &ValueInfo::dtype)
      .def_property_readonly("shape", &shape_of)
      .def_property_readonly("elements", &elements_of);
  py::class_<OpHandle>(module, "Op")
      .def(py::init(&make_op), "name"_a, "attributes"_a)
      .def_static("constant", &make_constant, "value"_a, "dtype"_a)
      .def_property_readonly("name", [](const OpHandle& self) { return self.op->name(); })
      .def("attributes", &attributes_of)
      .def("decomposition", &decomposition_of, "inputs"_a)
      .def("custom_backward", [](const OpHandle& self) -> std::optional<GraphHandle> {
        const auto* custom = ops::as<ops::CustomGrad>(*self.op);
        return custom ? std::optional(GraphHandle{custom->backward}) : std::nullopt;
      });
  module.def("op_names", [] {
    py::list names;
    for (const OpKind kind : op_kinds()) names.append(name_of(kind));
    return names;
  });
  module.def("mode_arities", [] {
    py::dict arities;
    for (const Pointwise mode : pointwise_modes())
      arities[py::cast(name_of(mode))] = arity_of(mode);
    return arities;
  });
}

void bind_graph(py::module_& module) {
  using Self = const GraphHandle&;
  py::class_<GraphHandle>(module, "Graph")
      .def_property_readonly("name", &member_of<&Graph::name>)
      .def_property_readonly("dtype", &member_of<&Graph::dtype>)
      .def_property_readonly("equation", &member_of<&Graph::equation>)
      .def_property_readonly("inputs", &member_of<&Graph::inputs>)
      .def_property_readonly("outputs", &member_of<&Graph::outputs>)
      .def_property_readonly("output_has_grad", &member_of<&Graph::output_has_grad>)
      .def_property_readonly(
          "address", [](Self self) { return reinterpret_cast<uintptr_t>(self.graph.get()); })
      .def_property_readonly("nbytes", [](Self self) { return bytes_of(*self.graph); })
      .def("__str__", [](Self self) { return to_string(*self.graph); })
      .def("nodes", &nodes_of)
      .def("infer", [](Self self, const Infos& inputs) { return infer_graph(*self.graph, inputs); })
      .def("simplify", [](Self self) { return handle_of(simplify(*self.graph)); })
      .def("shape_inputs", [](Self self) { return shape_inputs(*self.graph); })
      .def("splits_einsums", [](Self self) { return splits_einsums(*self.graph); })
      .def("expand_einsums",
           [](Self self, const Infos& inputs) {
             return handle_of(expand_einsums(*self.graph, inputs));
           })
      .def("with_custom_grad",
           [](Self self, Self backward) {
             return handle_of(with_custom_grad(*self.graph, backward.graph));
           })
      .def("vjp",
           [](Self self, const Infos& inputs, const Values& wanted, const Values& outputs) {
             return handle_of(vjp_graph(*self.graph, inputs, wanted, outputs, search_path));
           })
      .def("jvp",
           [](Self self, const Infos& inputs, const Values& moved) {
             return handle_of(jvp_graph(*self.graph, inputs, moved, search_path));
           })
      .def("batched",
           [](Self self, const Infos& inputs, const std::vector<bool>& mapped, int64_t size) {
             return handle_of(batched_graph(*self.graph, inputs, mapped, size));
           })
      .def("with_relative_sizes",
           [](Self self, const Infos& inputs) {
             return handle_of(jit::with_relative_sizes(*self.graph, inputs));
           })
      .def("rolled",
           [](Self self, const Infos& inputs, int least_nodes) {
             auto rolled =
                 without_gil([&] { return roll_loops(*self.graph, inputs, least_nodes); });
             return rolled ? std::optional(handle_of(std::move(*rolled))) : std::nullopt;
           })
      .def("calls_numpy",
           [](Self self) {
             return std::ranges::any_of(self.graph->nodes, [](const Node& node) {
               return node.op->kind() == OpKind::kExternal;
             });
           })
      .def("interned", &interned)
      .def("serialize", [](Self self) { return py::bytes(serialize(*self.graph)); })
      .def_static("deserialize",
                  [](const py::bytes& data) { return handle_of(deserialize(data)); });
}

// Adds a node, and gives its value, dtype and shape. A long trace spends much of its time here.
py::tuple record(GraphBuilder& self, const OpHandle& op, Values arguments, std::string origin) {
  const ValueId value = self.add(op.op, std::move(arguments), std::move(origin));
  const ValueInfo& info = self.info(value).value();
  return py::make_tuple(value, info.dtype, shape_of(info));
}

void bind_builder(py::module_& module) {
  py::class_<GraphBuilder>(module, "GraphBuilder")
      .def(py::init<std::string, DType>(), "name"_a, "dtype"_a)
      .def(
          "add_input",
          [](GraphBuilder& self, const std::optional<ValueInfo>& info, std::optional<DType> cast,
             std::optional<int> ndim) { return self.add_input({cast, ndim}, info); },
          "info"_a = py::none(), py::kw_only(), "cast"_a = py::none(), "ndim"_a = py::none())
      .def(
          "add",
          [](GraphBuilder& self, const OpHandle& op, Values arguments, std::string origin) {
            return self.add(op.op, std::move(arguments), std::move(origin));
          },
          "op"_a, "arguments"_a, "origin"_a = "")
      .def("record", &record)
      .def("add_number",
           [](GraphBuilder& self, double number, DType dtype) {
             return self.add(ops::make(ops::Constant{Tensor::scalar(number, dtype)}), {}, {});
           })
      .def("are_computed_alike",
           [](const GraphBuilder& self, ValueId first, ValueId second) {
             return are_computed_alike(self.graph(), first, second);
           })
      .def("inline",
           [](GraphBuilder& self, const GraphHandle& callee, const Values& arguments) {
             return self.add_graph(*callee.graph, arguments);
           })
      .def(
          "add_einsum",
          [](GraphBuilder& self, const std::string& equation, const std::vector<int>& ndims,
             const Values& operands, const std::string& strategy,
             const std::optional<ContractionPath>& path) {
            return self.add_einsum(bind_ranks(parse_equation(equation), ndims), operands,
                                   parse_strategy(strategy), path ? &*path : nullptr);
          },
          "equation"_a, "ndims"_a, "operands"_a, "strategy"_a = "matmul", "path"_a = py::none())
      .def("info", [](const GraphBuilder& self, ValueId value) { return self.info(value); })
      .def(
          "finish",
          [](const GraphBuilder& self, const Values& outputs,
             const std::optional<std::vector<bool>>& has_grad) {
            return handle_of(
                self.finish(outputs, has_grad.value_or(std::vector(outputs.size(), true))));
          },
          "outputs"_a, "has_grad"_a = py::none());
}

}  // namespace

const GraphPtr& graph_of(PyObject* object) { return py::cast<const GraphHandle&>(object).graph; }

void bind_graphs(py::module_& module) {
  bind_values_and_ops(module);
  bind_graph(module);
  bind_builder(module);
}

}  // namespace einjit::python
