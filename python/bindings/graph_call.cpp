// Runs a graph on NumPy arrays or on DLPack capsules.
#include "python/bindings/graph_call.h"

#include <cstring>

#include "core/error.h"
#include "jit/engine.h"
#include "jit/runtime/threads.h"
#include "ops/ops.h"
#include "ops/transform.h"
#include "python/bindings/arrays.h"
#include "python/bindings/dlpack.h"
#include "python/bindings/einsum_arguments.h"
#include "python/bindings/in_place.h"

namespace einjit::python {
namespace {

struct GraphCall {
  GraphPtr graph;  // Keeps the address in the key from being another graph's.
  // Inputs whose values decide a shape. With any, there is no plan until they are in the key too.
  std::vector<int> shape_inputs;
  Launcher launcher;
};

void check_count(const Graph& graph, size_t count) {
  if (count == graph.inputs.size()) return;
  throw ValueError(concat("subgraph '", graph.name, "' takes ", graph.inputs.size(),
                          " inputs, but was given ", count));
}

Tensor value_of(const BorrowedArray& operand) {
  if (!operand.data) throw ValueError("an input that gives a shape or an index must be an array");
  return Tensor::copy_of({operand.data, operand.layout()}, operand.dtype);
}

std::shared_ptr<const GraphCall> graph_call(const GraphPtr& graph,
                                            std::span<const BorrowedArray> operands, int gopt_level,
                                            std::span<const int> written) {
  CallKey key;
  key.add(kGraphCall | (gopt_level + 3) << 8 | jit::num_threads() << 16);
  key.add(reinterpret_cast<intptr_t>(graph.get()));
  for (const BorrowedArray& operand : operands) key.add(operand);
  key.add(std::ssize(written));
  for (const int place : written) key.add(place);
  const auto compile = [&] {
    const jit::PlanPtr plan = plan_in_place(graph, operands, written, {.gopt_level = gopt_level});
    return GraphCall{graph, {}, plan ? Launcher(plan, gopt_level) : Launcher()};
  };
  auto call = cached_call<GraphCall>(key, [&] {
    std::vector<int> deciding = shape_inputs(*graph);
    return deciding.empty() ? compile() : GraphCall{graph, std::move(deciding)};
  });
  if (call->shape_inputs.empty()) return call;
  add_values(key, operands, call->shape_inputs);
  return cached_call<GraphCall>(key, compile);
}

Ref run_interpreter(const Graph& graph, std::span<const BorrowedArray> operands,
                    NewOutput new_output) {
  std::vector<View> views;
  for (const BorrowedArray& operand : operands) views.push_back({operand.data, operand.layout()});
  const std::vector<Tensor> tensors = without_gil([&] { return interpret(graph, views); });
  Ref results(PyTuple_New(std::ssize(tensors)));
  for (size_t index = 0; index < tensors.size(); ++index) {
    const View from = tensors[index].view();
    View to = from;
    PyTuple_SET_ITEM(results.get(), index, new_output(to.layout, to.data).release());
    copy_view(from, to);
  }
  return results;
}

// `values` are the graph, the operands, the gopt level and perhaps the places to write in.
Ref run(std::span<PyObject* const> values, std::span<const BorrowedArray> operands,
        NewOutput new_output) {
  const GraphPtr& graph = graph_of(values[0]);
  check_count(*graph, operands.size());
  const std::vector<int> written =
      values.size() > 3 ? read_places(values[3], operands.size()) : std::vector<int>();
  if (values[2] == Py_None) {
    return written.empty() ? run_interpreter(*graph, operands, new_output) : Ref::to(Py_None);
  }
  const auto call = graph_call(graph, operands, read_gopt_level(values[2]), written);
  if (!call->launcher.plan()) return Ref::to(Py_None);
  ShortArray<char*> inputs(operands.size());
  for (size_t index = 0; index < operands.size(); ++index) inputs[index] = operands[index].data;
  return run_into_new(call->launcher, inputs.data(), written, new_output);
}

Ref operand_tuple(PyObject* const* values, Py_ssize_t count) {
  if (count != 3 && count != 4) throw TypeError("expected a graph, its operands and a gopt level");
  return Ref(PySequence_Tuple(values[1]));
}

PyObject* run_on_arrays(PyObject*, PyObject* const* values, Py_ssize_t count) {
  return entry_point([&] {
    const Ref arrays = operand_tuple(values, count);
    ShortArray<BorrowedArray> operands(PyTuple_GET_SIZE(arrays.get()));
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(arrays.get()); ++index) {
      PyObject* array = PyTuple_GET_ITEM(arrays.get(), index);
      if (!is_plain_array(array)) return Ref::to(Py_NotImplemented);
      operands[index] = array_operand(array);
    }
    return run(std::span(values, count), operands.span(), new_output_array);
  });
}

PyObject* run_on_capsules(PyObject*, PyObject* const* values, Py_ssize_t count) {
  return entry_point([&] {
    const Ref capsules = operand_tuple(values, count);
    ShortArray<BorrowedArray> operands(PyTuple_GET_SIZE(capsules.get()));
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(capsules.get()); ++index) {
      operands[index] = capsule_operand(PyTuple_GET_ITEM(capsules.get(), index));
    }
    const jit::OpenMpTeamScope team;
    return run(std::span(values, count), operands.span(), new_capsule);
  });
}

}  // namespace

jit::PlanPtr plan_graph(const GraphPtr& graph, std::span<const BorrowedArray> operands,
                        jit::PlanRequest request, Planner planner) {
  return plan_graph(graph, operands, shape_inputs(*graph), std::move(request), planner);
}

jit::PlanPtr plan_graph(const GraphPtr& graph, std::span<const BorrowedArray> operands,
                        std::span<const int> deciding, jit::PlanRequest request, Planner planner) {
  check_count(*graph, operands.size());
  request.inputs = open_layouts_of(operands);
  request.threads = jit::num_threads();
  std::vector<int> others;
  std::vector<Tensor> values;
  for (const int index : deciding) {
    Tensor value = value_of(operands[index]);
    const auto cast = ops::as<ops::Input>(*graph->nodes[graph->inputs[index]].op)->cast;
    const std::optional<Sizes> elements = known_elements(info_of(value));
    if (elements && value.dtype != DType::kUInt64 && cast.value_or(value.dtype) == value.dtype) {
      request.elements[index] = *elements;
    } else {
      others.push_back(index);
      values.push_back(std::move(value));
    }
  }
  return without_gil([&] {
    if (others.empty()) return planner(graph, request);
    return planner(std::make_shared<Graph>(bind_inputs(*graph, others, values)), request);
  });
}

void add_values(CallKey& key, std::span<const BorrowedArray> operands,
                std::span<const int> places) {
  for (const int place : places) {
    const Tensor value = value_of(operands[place]);
    key.add(std::string_view(value.data.get(), value.size() * item_size(value.dtype)));
  }
}

Ref new_output_array(const Layout& layout, char*& data) {
  Ref array = new_array(layout, type_number_of(layout.dtype));
  data = data_of(array);
  return array;
}

Ref run_into_new(const Launcher& launcher, char* const* inputs, std::span<const int> written,
                 NewOutput new_output) {
  const std::vector<Layout>& layouts = launcher.plan()->summary().outputs;
  Ref results(PyTuple_New(std::ssize(layouts)));
  ShortArray<char*> outputs(layouts.size());
  for (size_t index = 0; index < layouts.size(); ++index) {
    const bool is_new = index >= written.size();
    if (!is_new) outputs[index] = inputs[written[index]];
    Ref output = is_new ? new_output(layouts[index], outputs[index]) : Ref::to(Py_None);
    PyTuple_SET_ITEM(results.get(), index, output.release());
  }
  std::optional<SignalDelay> delay;
  if (!written.empty()) delay.emplace();
  launcher.run(inputs, outputs.data());
  return results;
}

PyMethodDef* graph_functions() {
  static PyMethodDef functions[] = {
      {"run", as_method(run_on_arrays), METH_FASTCALL, nullptr},
      {"run_dlpack", as_method(run_on_capsules), METH_FASTCALL, nullptr},
      {}};
  return functions;
}

}  // namespace einjit::python
