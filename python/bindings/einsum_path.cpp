// The entry point of einsum_path.
#include <numeric>

#include "core/error.h"
#include "python/bindings/arrays.h"
#include "python/bindings/calls.h"
#include "python/bindings/einsum_arguments.h"
#include "python/bindings/fallbacks.h"
#include "python/bindings/numpy_api.h"
#include "python/bindings/path_report.h"

namespace einjit::python {
namespace {

Dims shape_of(PyObject* operand) {
  if (PyArray_Check(operand)) {
    const npy_intp* extents = PyArray_DIMS(as_array(operand));
    return {extents, extents + PyArray_NDIM(as_array(operand))};
  }
  const Ref extents(PyObject_CallOneArg(fallbacks.shape_of, operand));
  Dims shape(PyTuple_GET_SIZE(extents.get()));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(extents.get(), axis));
    if (PyErr_Occurred()) throw PythonError();
  }
  return shape;
}

// It only weighs arithmetic against memory, so other kinds of operand may count as float64.
DType dtype_for_costs(const EinsumArguments& arguments) {
  DType dtype = DType::kBool;
  for (size_t index = 0; index < arguments.operand_count(); ++index) {
    PyObject* object = arguments.operand(index);
    BorrowedArray operand;
    const bool known = PyArray_Check(object) && read_array(object, operand);
    dtype = promote(dtype, known ? operand.dtype : DType::kFloat64);
  }
  return dtype;
}

ContractionPath choose_path(const EinsumArguments& arguments, const jit::PathProblem& problem) {
  if (auto given = arguments.path()) return std::move(*given);
  if (!arguments.optimize || problem.operands.size() <= 2) {
    std::vector<int> all(problem.operands.size());
    std::iota(all.begin(), all.end(), 0);
    return {all};
  }
  ContractionPath path = without_gil([&] { return jit::find_path(problem); });
  if (!arguments.largest_intermediate) return path;
  return limit_intermediates(problem, std::move(path), *arguments.largest_intermediate);
}

template <class Position>
Ref path_list(const std::vector<std::vector<Position>>& steps) {
  Ref list(PyList_New(std::ssize(steps) + 1));
  PyList_SET_ITEM(list.get(), 0, checked(PyUnicode_FromString("einsum_path")));
  for (size_t index = 0; index < steps.size(); ++index) {
    PyObject* step = checked(PyTuple_New(std::ssize(steps[index])));
    PyList_SET_ITEM(list.get(), index + 1, step);
    for (size_t place = 0; place < steps[index].size(); ++place) {
      PyTuple_SET_ITEM(step, place, checked(PyLong_FromLong(steps[index][place])));
    }
  }
  return list;
}

void check_keywords(PyObject* names) {
  for (Py_ssize_t index = 0; names && index < PyTuple_GET_SIZE(names); ++index) {
    PyObject* name = PyTuple_GET_ITEM(names, index);
    if (PyUnicode_CompareWithASCIIString(name, "optimize") == 0) continue;
    throw TypeError(concat("einsum_path() got an unexpected keyword argument ", repr_of(name)));
  }
}

Ref einsum_path(const RawArguments& raw) {
  check_keywords(raw.keyword_names);
  EinsumArguments arguments(raw, true);
  if (arguments.optimizer) arguments.ask_optimizer(raw);
  if (arguments.has_huge_label()) throw LimitError("einsum_path takes labels below 2**63 - 1");
  std::vector<Dims> shapes;
  shapes.reserve(arguments.operand_count());
  for (size_t index = 0; index < arguments.operand_count(); ++index) {
    shapes.push_back(shape_of(arguments.operand(index)));
  }
  const Equation equation = arguments.equation_for(shapes);
  const jit::PathProblem problem = path_problem(equation, shapes, dtype_for_costs(arguments));
  const ContractionPath path = choose_path(arguments, problem);
  const auto given = arguments.written_path();
  const Ref steps =
      given.empty() ? path_list(path_positions(path, shapes.size())) : path_list(given);
  return Ref(Py_BuildValue("(Os)", steps.get(), path_report(equation, problem, path).c_str()));
}

PyObject* path_entry(PyObject*, PyObject* const* values, Py_ssize_t count, PyObject* names) {
  return entry_point([&] { return einsum_path({values, count, names}); });
}

constexpr const char* kDoc = R"(einsum_path(subscripts, /, *operands, optimize=True)
--

The order in which to contract the operands, and a report on its cost.

Both are in the form of `numpy.einsum_path`. The path can be passed as `optimize` to
einjit's einsum or to NumPy's.)";

}  // namespace

PyMethodDef* path_functions() {
  static PyMethodDef functions[] = {
      {"einsum_path", as_method(path_entry), METH_FASTCALL | METH_KEYWORDS, kDoc}, {}};
  return functions;
}

}  // namespace einjit::python
