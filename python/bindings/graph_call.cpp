// Runs a graph on NumPy arrays or on DLPack capsules.
#include "python/bindings/graph_call.h"

#include <cstring>

#include "core/error.h"
#include "jit/engine.h"
#include "jit/runtime/threads.h"
#include "ops/transform.h"
#include "python/bindings/arrays.h"
#include "python/bindings/dlpack.h"
#include "python/bindings/einsum_arguments.h"

namespace einjit::python {
namespace {

struct GraphCall {
  GraphPtr graph;  // Keeps the address in the key from being another graph's.
  // Inputs whose values decide a shape. With any, there is no plan until they are in the key too.
  std::vector<int> shape_inputs;
  Launcher launcher;
};

using NewOutput = Ref (*)(const Layout& layout, char*& data);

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
                                            std::span<const BorrowedArray> operands,
                                            int gopt_level) {
  CallKey key;
  key.add(kGraphCall | (gopt_level + 3) << 8 | jit::num_threads() << 16);
  key.add(reinterpret_cast<intptr_t>(graph.get()));
  for (const BorrowedArray& operand : operands) key.add(operand);
  const auto compile = [&] {
    return GraphCall{
        graph, {}, {plan_graph(graph, operands, {.gopt_level = gopt_level}), gopt_level}};
  };
  auto call = cached_call<GraphCall>(key, [&] {
    std::vector<int> deciding = shape_inputs(*graph);
    return deciding.empty() ? compile() : GraphCall{graph, std::move(deciding)};
  });
  if (call->shape_inputs.empty()) return call;
  for (const int index : call->shape_inputs) {
    const Tensor value = value_of(operands[index]);
    key.add(std::string_view(value.data.get(), value.size() * item_size(value.dtype)));
  }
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

// `values` are the graph, the operands and the gopt level.
Ref run(PyObject* const* values, std::span<const BorrowedArray> operands, NewOutput new_output) {
  const GraphPtr& graph = graph_of(values[0]);
  check_count(*graph, operands.size());
  if (values[2] == Py_None) return run_interpreter(*graph, operands, new_output);
  const auto call = graph_call(graph, operands, read_gopt_level(values[2]));
  const std::vector<Layout>& layouts = call->launcher.plan()->summary().outputs;
  Ref results(PyTuple_New(std::ssize(layouts)));
  ShortArray<char*> outputs(layouts.size());
  for (size_t index = 0; index < layouts.size(); ++index) {
    PyTuple_SET_ITEM(results.get(), index, new_output(layouts[index], outputs[index]).release());
  }
  call->launcher.run(operands, outputs.data());
  return results;
}

Ref operand_tuple(PyObject* const* values, Py_ssize_t count) {
  if (count != 3) throw TypeError("expected a graph, its operands and a gopt level");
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
    return run(values, operands.span(), [](const Layout& layout, char*& data) {
      Ref array = new_array(layout, type_number_of(layout.dtype));
      data = data_of(array);
      return array;
    });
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
    return run(values, operands.span(), new_capsule);
  });
}

}  // namespace

jit::PlanPtr plan_graph(const GraphPtr& graph, std::span<const BorrowedArray> operands,
                        jit::PlanRequest request) {
  check_count(*graph, operands.size());
  request.inputs = layouts_of(operands);
  request.threads = jit::num_threads();
  const std::vector<int> deciding = shape_inputs(*graph);
  std::vector<Tensor> values;
  for (const int index : deciding) values.push_back(value_of(operands[index]));
  return without_gil([&] {
    if (deciding.empty()) return jit::plan_for(graph, request);
    return jit::plan_for(std::make_shared<Graph>(bind_inputs(*graph, deciding, values)), request);
  });
}

PyMethodDef* graph_functions() {
  static PyMethodDef functions[] = {
      {"run", as_method(run_on_arrays), METH_FASTCALL, nullptr},
      {"run_dlpack", as_method(run_on_capsules), METH_FASTCALL, nullptr},
      {}};
  return functions;
}

}  // namespace einjit::python
