#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "core/graph.h"
#include "jit/plan/plan.h"
#include "ops/einsum/build.h"

// The parts of the module that pybind11 serves: all but the calls that must be fast.
namespace einjit::python {

namespace py = pybind11;

// pybind11 does not hold pointers to const.
struct GraphHandle {
  GraphPtr graph;
};

struct PlanHandle {
  jit::PlanPtr plan;  // Null when the result is a view.
  jit::Plan::Summary summary;
  std::vector<Layout> inputs;
  bool is_for_host = true;
  std::vector<int> written;  // The inputs that take the first outputs.
};

Strategy parse_strategy(std::string_view name);

void bind_freeze(py::module_& module);
void bind_graphs(py::module_& module);
void bind_plans(py::module_& module);
void bind_tensor_function(py::module_& module);
void bind_tensor_watch(py::module_& module);
void bind_tracing(py::module_& module);

}  // namespace einjit::python

// A dtype crosses as its name.
template <>
struct pybind11::detail::type_caster<einjit::DType> {
  PYBIND11_TYPE_CASTER(einjit::DType, const_name("str"));

  bool load(handle source, bool) {
    if (!isinstance<str>(source)) return false;
    value = einjit::parse_dtype(source.cast<std::string>());
    return true;
  }
  static handle cast(einjit::DType dtype, return_value_policy, handle) {
    return str(einjit::name_of(dtype)).release();
  }
};
