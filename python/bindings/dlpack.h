#pragma once

#include "python/bindings/borrowed_array.h"
#include "python/bindings/host.h"

// Arrays in DLPack capsules, which serve PyTorch without building against it.
namespace einjit::python {

// Borrows: the capsule stays unconsumed, and must outlive the operand.
BorrowedArray capsule_operand(PyObject* capsule);

// Uninitialised, on memory from the engine's pool. `data` receives its address.
Ref new_capsule(const Layout& layout, char*& data);

}  // namespace einjit::python
