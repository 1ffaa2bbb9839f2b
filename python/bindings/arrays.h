#pragma once

#include <optional>

#include "python/bindings/borrowed_array.h"
#include "python/bindings/host.h"

// NumPy's arrays, read and made through its C API.
namespace einjit::python {

void import_numpy();

// Nothing for a `numpy.dtype` that the engine lacks.
std::optional<DType> engine_dtype(PyObject* descr);

// For bfloat16 this imports ml_dtypes, unless an array of that type has been seen.
int type_number_of(DType dtype);

// Whether it is an array that leaves `__array_function__` to NumPy.
bool is_plain_array(PyObject* object);

// Whether it is one of Python's or NumPy's numbers.
bool is_plain_scalar(PyObject* object);

// False for a dtype that the engine lacks.
bool read_array(PyObject* object, BorrowedArray& operand);

// Throws TypeError for anything but an array of a dtype that the engine has.
BorrowedArray array_operand(PyObject* object);

// Uninitialised. A large one takes its memory from the engine's pool, and gives it back.
Ref new_array(const Layout& layout, int type_number);

char* data_of(const Ref& array);

}  // namespace einjit::python
