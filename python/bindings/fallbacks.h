#pragma once

#include <Python.h>

namespace einjit::python {

// The package's functions for operands that are not plain arrays. It sets them as it is imported.
struct Fallbacks {
  PyObject* einsum = Py_None;
  PyObject* einsum_as_numpy = Py_None;
  PyObject* shape_of = Py_None;
  PyObject* path_by = Py_None;  // Takes an optimiser, and a tuple of einsum's arguments.
};
inline Fallbacks fallbacks;

}  // namespace einjit::python
