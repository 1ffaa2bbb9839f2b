// Plans, as `explain` looks at them.
#include <algorithm>
#include <list>
#include <map>

#include "core/error.h"
#include "jit/compile.h"
#include "jit/tuning/stand_ins.h"
#include "python/bindings/arrays.h"
#include "python/bindings/bind.h"
#include "python/bindings/dlpack.h"
#include "python/bindings/einsum_call.h"
#include "python/bindings/in_place.h"

namespace einjit::python {
namespace {

using Summary = jit::Plan::Summary;

struct Operands : std::vector<BorrowedArray> {
  // An array, a DLPack capsule, or a ValueInfo that stands for a dense array.
  void add(py::handle object) {
    if (PyCapsule_CheckExact(object.ptr())) return push_back(capsule_operand(object.ptr()));
    if (!py::isinstance<ValueInfo>(object)) return push_back(array_operand(object.ptr()));
    const auto& info = object.cast<const ValueInfo&>();
    BorrowedArray& operand = emplace_back(typed_scalar(info.dtype));
    operand.shape = shapes.emplace_back(info.shape).data();
    operand.ndim = static_cast<int>(info.shape.size());
  }

  std::list<Dims> shapes;  // That no object holds.
};

Operands read_operands(const py::tuple& objects) {
  Operands operands;
  for (const py::handle object : objects) operands.add(object);
  return operands;
}

PlanHandle plan_subgraph(const GraphHandle& graph, const py::tuple& objects, py::handle gopt_level,
                         py::handle precision, py::handle memory_limit, py::handle places) {
  const Operands operands = read_operands(objects);
  const jit::PlanRequest request = {.gopt_level = read_gopt_level(gopt_level.ptr()),
                                    .highest_precision = read_is_highest_precision(precision.ptr()),
                                    .memory_limit = read_memory_limit(memory_limit.ptr())};
  std::vector<int> written = read_places(places.ptr(), operands.size());
  jit::PlanPtr plan = plan_in_place(graph.graph, operands, written, request);
  if (!plan) {
    written.clear();
    plan = plan_graph(graph.graph, operands, request);
  }
  issue_pending_warnings();
  return {plan, plan->summary(), layouts_of(operands), true, std::move(written)};
}

PlanHandle plan_einsum(const py::args& positional, const py::kwargs& keywords) {
  std::vector<PyObject*> values;
  for (const py::handle value : positional) values.push_back(value.ptr());
  for (const auto& [name, value] : keywords) values.push_back(value.ptr());
  const py::tuple names(keywords);
  const EinsumArguments arguments(
      {values.data(), static_cast<Py_ssize_t>(positional.size()), names.ptr()}, true);

  Operands inputs;
  for (size_t index = 0; index < arguments.operand_count(); ++index) {
    inputs.add(arguments.operand(index));
  }
  EinsumOperands operands{.inputs = inputs};
  if (arguments.dtype) operands.requested = typed_scalar(parse_dtype(str_of(arguments.dtype)));
  BorrowedArray out;
  if (arguments.out) operands.set_out(out = array_operand(arguments.out));
  const auto call = einsum_call(arguments, operands);
  issue_pending_warnings();
  const jit::PlanPtr& plan = call->launcher.plan();
  Summary summary = plan ? plan->summary() : Summary{.outputs = {call->layout}};
  summary.peak_bytes += call->temporary_bytes;
  return {plan, std::move(summary), layouts_of(inputs)};
}

// Plans outside the cache: for a named target or for this machine, with some costs replaced.
PlanHandle plan_for_target(const GraphHandle& graph, const py::tuple& objects,
                           const std::optional<std::string>& name, int cores,
                           const std::map<std::string, double>& costs, bool avx2) {
  if (cores < 1) throw ValueError("a target has at least one core");
  jit::Target target = name ? jit::named_target(*name) : jit::host_target(cores);
  target.cores = cores;
  if (avx2) target.isa = std::min(target.isa, jit::Isa::kAvx2);
  for (const auto& [key, value] : costs) {
    const auto field = std::ranges::find(jit::cost_fields(), key, &jit::CostField::name);
    if (field == jit::cost_fields().end()) throw ValueError(concat("there is no cost '", key, "'"));
    target.costs.*field->member = value;
  }
  jit::PlanRequest request = {.inputs = open_layouts_of(read_operands(objects)), .threads = cores};
  if (!graph.graph->equation.empty()) request.outputs = {{.may_reorder = true}};
  jit::Choices choices;
  const jit::PlanPtr plan = jit::compile(*graph.graph, request, target, choices);
  return {plan, plan->summary(), request.input_layouts(), !name};
}

py::tuple host_costs() {
  const jit::Target target = jit::host_target(1);
  py::dict costs;
  for (const auto& [name, member] : jit::cost_fields()) costs[py::str(name)] = target.costs.*member;
  return py::make_tuple(target.maker == jit::Maker::kAmd ? "amd" : "intel", costs);
}

// Each step's best time of a few runs. It writes to memory of its own, never to `out` or an
// operand.
std::vector<double> profile(const PlanHandle& self, const py::tuple& objects) {
  if (!self.plan) return {};
  if (!self.is_for_host) throw ValueError("the plan is for another machine");
  const Operands operands = read_operands(objects);
  if (layouts_of(operands) != self.inputs) throw ValueError("the plan is for other operands");
  return without_gil([&] {
    std::deque<jit::StandIns> stand_ins;
    std::vector<char*> inputs;
    for (size_t index = 0; index < operands.size(); ++index) {
      char* const data = operands[index].data;
      inputs.push_back(
          data ? data
               : *stand_ins.emplace_back(std::span(self.inputs).subspan(index, 1)).pointers());
    }
    std::vector<Layout> layouts = self.summary.outputs;
    for (size_t output = 0; output < self.written.size(); ++output) {
      layouts[output] = self.inputs[self.written[output]];
    }
    const jit::StandIns outputs(layouts, true);
    const std::vector<char*> originals = inputs;
    constexpr int kMostRuns = 7;
    constexpr double kEnoughSeconds = 0.5;
    std::vector<double> best;
    double spent = 0;
    for (int run = 0; run < kMostRuns && spent < kEnoughSeconds; ++run) {
      for (size_t output = 0; output < self.written.size(); ++output) {
        const int place = self.written[output];
        inputs[place] = outputs.pointers()[output];
        copy_view({originals[place], self.inputs[place]}, {inputs[place], self.inputs[place]});
      }
      const std::vector<double> seconds = self.plan->profile(inputs.data(), outputs.pointers());
      if (run == 0) best = seconds;
      for (size_t step = 0; step < seconds.size(); ++step) {
        best[step] = std::min(best[step], seconds[step]);
        spent += seconds[step];
      }
    }
    return best;
  });
}

std::vector<ValueInfo> outputs_of(const PlanHandle& self) {
  std::vector<ValueInfo> outputs;
  for (const Layout& layout : self.summary.outputs) outputs.push_back({layout.dtype, layout.shape});
  return outputs;
}

template <auto kMember>
auto summary_of(const PlanHandle& self) {
  return self.summary.*kMember;
}

}  // namespace

void bind_plans(py::module_& module) {
  using namespace py::literals;
  using jit::BufferReport;
  using jit::StepReport;
  py::class_<BufferReport>(module, "BufferReport")
      .def_readonly("name", &BufferReport::name)
      .def_readonly("labels", &BufferReport::labels)
      .def_readonly("shape", &BufferReport::shape);
  py::class_<StepReport>(module, "StepReport")
      .def_readonly("kind", &StepReport::kind)
      .def_readonly("backend", &StepReport::backend)
      .def_readonly("formula", &StepReport::formula)
      .def_readonly("sizes", &StepReport::sizes)
      .def_readonly("kernel", &StepReport::kernel)
      .def_readonly("origin", &StepReport::origin)
      .def_readonly("inputs", &StepReport::inputs)
      .def_readonly("outputs", &StepReport::outputs)
      .def_readonly("flops", &StepReport::flops)
      .def_readonly("bytes", &StepReport::bytes)
      .def_readonly("estimated_seconds", &StepReport::estimated_seconds)
      .def_readonly("work_seconds", &StepReport::work_seconds)
      .def_readonly("serial_seconds", &StepReport::serial_seconds)
      .def_readonly("parts", &StepReport::parts);
  py::class_<PlanHandle>(module, "Plan")
      .def_property_readonly("flops", &summary_of<&Summary::flops>)
      .def_property_readonly("naive_flops", &summary_of<&Summary::naive_flops>)
      .def_property_readonly("estimated_seconds", &summary_of<&Summary::estimated_seconds>)
      .def_property_readonly("peak_bytes", &summary_of<&Summary::peak_bytes>)
      .def_property_readonly("cached_bytes", &summary_of<&Summary::cached_bytes>)
      .def_property_readonly("outputs", &outputs_of)
      .def("steps",
           [](const PlanHandle& self) {
             return self.plan ? self.plan->steps() : std::vector<StepReport>();
           })
      .def("profile", &profile);
  module.def("plan_graph", &plan_subgraph, "graph"_a, "operands"_a, "gopt_level"_a,
             "precision"_a = py::none(), "memory_limit"_a = py::none(), "written"_a = py::tuple());
  module.def("plan_einsum", &plan_einsum);
  module.def("plan_for_target", &plan_for_target, "graph"_a, "operands"_a, "target"_a, "cores"_a,
             "costs"_a, "avx2"_a);
  module.def("host_costs", &host_costs);
}

}  // namespace einjit::python
