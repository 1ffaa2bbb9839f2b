// The module einjit._core, with its functions on equations and on the runtime.
#include "core/error.h"
#include "jit/engine.h"
#include "jit/kernel/kernel.h"
#include "jit/runtime/config.h"
#include "jit/runtime/threads.h"
#include "python/bindings/arrays.h"
#include "python/bindings/bind.h"
#include "python/bindings/calls.h"
#include "python/bindings/fallbacks.h"
#include "python/bindings/path_report.h"

namespace einjit::python {
namespace {

using namespace py::literals;
using Ranks = std::optional<std::vector<int>>;
using Shapes = std::vector<Dims>;

Equation bind_text(const std::string& text, const Ranks& ndims) {
  return bind_ranks(parse_equation(text), ndims);
}

std::vector<SymbolicExtent> symbolic_shape(const std::string& text,
                                           const std::vector<std::vector<SymbolicExtent>>& shapes) {
  std::vector<int> ndims;
  for (const auto& shape : shapes) ndims.push_back(static_cast<int>(shape.size()));
  return einsum_shape(bind_text(text, ndims), shapes);
}

void bind_equations(py::module_& module) {
  module.def("einsum_graph", [](const std::string& text, const Ranks& ndims, DType dtype,
                                const std::string& strategy) {
    return GraphHandle{jit::einsum_graph(bind_text(text, ndims), dtype, parse_strategy(strategy))};
  });
  module.def("bind_equation", [](const std::string& text, const Ranks& ndims) {
    const Equation equation = bind_text(text, ndims);
    return std::pair(equation.operands, equation.output);
  });
  module.def("label_extents", [](const std::string& text, const Shapes& shapes) {
    return label_extents(bind_shapes(text, shapes), shapes);
  });
  module.def(
      "contraction_path",
      [](const std::string& text, const Shapes& shapes, DType dtype) {
        const jit::PathProblem problem = path_problem(bind_shapes(text, shapes), shapes, dtype);
        return without_gil([&] { return jit::find_path(problem); });
      },
      "equation"_a, "shapes"_a, "dtype"_a = DType::kFloat64);
  module.def("einsum_shape", &symbolic_shape);
  module.def("normalize", &normalize);
  module.def("has_dtype", [](py::handle descr) { return engine_dtype(descr.ptr()).has_value(); });
  module.def("promote", [](const std::vector<DType>& dtypes) {
    DType common = DType::kBool;
    for (const DType dtype : dtypes) common = promote(common, dtype);
    return common;
  });
}

py::dict cache_counts() {
  const jit::CacheInfo info = jit::cache_info();
  return py::dict("graphs"_a = info.graphs, "plans"_a = info.plans, "kernels"_a = info.kernels,
                  "bytes"_a = info.bytes, "hits"_a = info.hits, "misses"_a = info.misses);
}

py::dict configuration() {
  const std::string onednn = without_gil(jit::onednn_status);
  const jit::Config& config = jit::config();
  const jit::Cpu& cpu = jit::cpu();
  issue_pending_warnings();
  return py::dict("cpu"_a = cpu.name, "widest_isa"_a = name_of(cpu.widest_isa),
                  "l1_bytes"_a = cpu.l1_bytes, "l2_bytes"_a = cpu.l2_bytes,
                  "l3_bytes"_a = cpu.l3_bytes, "isa"_a = name_of(config.isa),
                  "backend"_a = config.backend ? name_of(*config.backend) : "auto",
                  "onednn"_a = onednn, "cache_bytes"_a = config.cache_bytes,
                  "cache_dir"_a = py::bytes(config.cache_dir), "debug"_a = config.debug);
}

void bind_runtime(py::module_& module) {
  module.def("format_bytes", &format_bytes);
  module.def("cache_info", &cache_counts);
  module.def("cache_clear", &jit::cache_clear);
  module.def("get_num_threads", &jit::num_threads);
  module.def("set_num_threads", &jit::set_num_threads);
  module.def("exchange_thread_limit", &jit::exchange_thread_limit);
  module.def("configuration", &configuration);
}

// The references are never dropped: a call on another thread may be using them.
void set_fallbacks(py::function einsum, py::function einsum_as_numpy, py::function shape_of,
                   py::function path_by) {
  fallbacks = {einsum.release().ptr(), einsum_as_numpy.release().ptr(), shape_of.release().ptr(),
               path_by.release().ptr()};
}

void translate_exception(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const PythonError&) {
    return;
  } catch (const Error&) {
    raise_current_exception();
  }
}

void initialise(py::module_& module) {
  import_numpy();
  install_host_hooks();
  const py::object prefix = py::module_::import("sys").attr("prefix");
  jit::add_library_folder(py::module_::import("os").attr("fsencode")(prefix).cast<std::string>() +
                          "/lib");
  py::register_local_exception_translator(translate_exception);
  for (PyMethodDef* functions : {einsum_functions(), path_functions(), graph_functions(),
                                 jitted_functions(), capsule_functions()}) {
    if (PyModule_AddFunctions(module.ptr(), functions) != 0) throw PythonError();
  }
  module.attr("version") = EINJIT_VERSION;
  module.def("set_fallbacks", &set_fallbacks);
  bind_graphs(module);
  bind_freeze(module);
  bind_equations(module);
  bind_plans(module);
  bind_tensor_function(module);
  bind_tensor_watch(module);
  bind_tracing(module);
  bind_runtime(module);
}

}  // namespace

Strategy parse_strategy(std::string_view name) {
  if (name == "matmul") return Strategy::kMatmul;
  if (name == "multiply") return Strategy::kMultiply;
  throw ValueError(concat("strategy must be 'matmul' or 'multiply', not '", name, "'"));
}

}  // namespace einjit::python

PYBIND11_MODULE(_core, module) {
  try {
    einjit::python::initialise(module);
  } catch (const einjit::python::PythonError&) {
    throw pybind11::error_already_set();
  }
}
