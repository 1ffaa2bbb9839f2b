#pragma once

#include <Python.h>

#include <string>
#include <utility>

// Living inside the interpreter: references, exceptions, the GIL, signals and warnings.
namespace einjit::python {

// The thread's Python exception is already set.
struct PythonError {};

inline PyObject* checked(PyObject* result) {
  if (!result) throw PythonError();
  return result;
}

// An owned reference.
class Ref {
 public:
  Ref() = default;
  // Takes the result of a call to the C API, where null means an exception.
  explicit Ref(PyObject* result) : object_(checked(result)) {}
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  Ref& operator=(Ref&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() { Py_XDECREF(object_); }

  static Ref to(PyObject* borrowed) { return Ref(Py_NewRef(borrowed)); }

  PyObject* get() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  PyObject* object_ = nullptr;
};

std::string repr_of(PyObject* object);
std::string str_of(PyObject* object);

// Sets the Python exception for the einjit or standard one being handled; rethrows any other.
void raise_current_exception();

// The engine may warn on any thread, so its warnings wait until the call is about to return.
void issue_pending_warnings();

// Runs the body of a function of the C API's convention.
template <class Body>
PyObject* entry_point(const Body& body) {
  try {
    Ref result = body();
    issue_pending_warnings();
    return result.release();
  } catch (const PythonError&) {
    return nullptr;
  } catch (const std::exception&) {
    raise_current_exception();
    return nullptr;
  }
}

class GilRelease {
 public:
  GilRelease();
  ~GilRelease();
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
};

// For the engine's callbacks: takes the GIL back for a while, if this thread has released it.
class GilRetake {
 public:
  GilRetake();
  ~GilRetake();
  GilRetake(const GilRetake&) = delete;
  GilRetake& operator=(const GilRetake&) = delete;

 private:
  PyThreadState* state_;
};

template <class Work>
auto without_gil(const Work& work) {
  const GilRelease release;
  return work();
}

// While one lives, this thread's signals wait, so that the engine's work runs to its end.
class SignalDelay {
 public:
  SignalDelay();
  ~SignalDelay();
  SignalDelay(const SignalDelay&) = delete;
  SignalDelay& operator=(const SignalDelay&) = delete;
};

// Connects the engine's interrupts and warnings to the interpreter.
void install_host_hooks();

}  // namespace einjit::python
