// What tracing needs of the C API: steps that call Python, and arrays that change their type.
#include <Python.h>
#include <structmember.h>

#include <array>
#include <cstddef>

#include "core/error.h"
#include "ops/traced/external.h"
#include "python/bindings/arrays.h"
#include "python/bindings/bind.h"
#include "python/bindings/numpy_api.h"

namespace einjit::python {
namespace {

PyObject* step_function = Py_None;

// The function gets copies, since a traceback may keep them long after the plan's memory is gone.
void run_step_in_python(const ops::External& call, ops::Tensors inputs, const Tensor& result) {
  const GilRetake gil;
  try {
    const Ref arrays(PyTuple_New(std::ssize(inputs)));
    for (size_t index = 0; index < inputs.size(); ++index) {
      const View from = inputs[index].view();
      Ref array = new_array(from.layout, type_number_of(from.layout.dtype));
      copy_view(from, {data_of(array), from.layout});
      PyTuple_SET_ITEM(arrays.get(), index, array.release());
    }
    const Ref returned(PyObject_CallFunction(step_function, "ssO", call.function.c_str(),
                                             call.arguments.c_str(), arrays.get()));
    const BorrowedArray operand = array_operand(returned.get());
    const View from = {operand.data, operand.layout()};
    if (from.layout.shape != result.shape) {
      throw ValueError(concat(call.function, " gave the shape ", format_shape(from.layout.shape),
                              ", but was traced with ", format_shape(result.shape)));
    }
    copy_view(from, result.view());
  } catch (const PythonError&) {
    throw Interrupted();  // It passes through the engine, and leaves Python's exception as it is.
  }
}

void set_type(PyObject* object, PyTypeObject* type) {
  PyTypeObject* old = Py_TYPE(object);
  if (PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE)) Py_INCREF(type);
  Py_SET_TYPE(object, type);
  if (PyType_HasFeature(old, Py_TPFLAGS_HEAPTYPE)) Py_DECREF(old);
}

void free_as_array(PyObject* object) {
  set_type(object, &PyArray_Type);
  PyArray_Type.tp_dealloc(object);
}

// Both have just an ndarray's layout. A class statement would add a header for the collector.
py::object array_subtype() {
  static std::array<PyType_Slot, 1> slots = {};
  static PyType_Spec spec = {"einjit._core.LocalArray", 0, 0, Py_TPFLAGS_DEFAULT, slots.data()};
  return py::reinterpret_steal<py::object>(
      checked(PyType_FromSpecWithBases(&spec, reinterpret_cast<PyObject*>(&PyArray_Type))));
}

py::object unrelated_type() {
  static std::array<PyMemberDef, 2> members = {
      {{"__weaklistoffset__", T_PYSSIZET, offsetof(PyArrayObject_fields, weakreflist), READONLY}}};
  static std::array<PyType_Slot, 3> slots = {
      {{Py_tp_dealloc, reinterpret_cast<void*>(free_as_array)}, {Py_tp_members, members.data()}}};
  static PyType_Spec spec = {"einjit._core.PromotedArray",
                             static_cast<int>(PyArray_Type.tp_basicsize), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  return py::reinterpret_steal<py::object>(checked(PyType_FromSpec(&spec)));
}

}  // namespace

void bind_tracing(py::module_& module) {
  ops::External::set_host(run_step_in_python);
  // The reference is never dropped: a call on another thread may be using it.
  module.def("set_step_function", [](py::function run) { step_function = run.release().ptr(); });

  auto* local = reinterpret_cast<PyTypeObject*>(array_subtype().release().ptr());
  auto* promoted = reinterpret_cast<PyTypeObject*>(unrelated_type().release().ptr());
  module.attr("LocalArray") = py::handle(reinterpret_cast<PyObject*>(local));
  module.attr("PromotedArray") = py::handle(reinterpret_cast<PyObject*>(promoted));
  module.def("retype", [local, promoted](py::handle array, py::handle type) {
    auto* from = Py_TYPE(array.ptr());
    auto* to = reinterpret_cast<PyTypeObject*>(type.ptr());
    if ((from != &PyArray_Type && from != local) ||
        (to != &PyArray_Type && to != local && to != promoted))
      throw TypeError("only a plain or a local array can change its type");
    set_type(array.ptr(), to);
  });
}

}  // namespace einjit::python
