#include "python/bindings/host.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <new>
#include <vector>

#include "core/error.h"
#include "core/interrupt.h"
#include "jit/runtime/config.h"

namespace einjit::python {
namespace {

std::atomic<unsigned long> main_thread;
thread_local PyThreadState* released_state = nullptr;
thread_local bool delays_signals = false;

// Once the interpreter is finalising, it ends a thread that asks for the GIL by unwinding it, which
// would run our destructors without the GIL. Such a thread stops here instead.
[[gnu::noinline]] void take_gil(PyThreadState* state) {
  struct Parking {
    bool unwinding = true;
    ~Parking() {
      if (!unwinding) return;
      for (;;) pause();
    }
  } parking;
  PyEval_RestoreThread(state);
  parking.unwinding = false;
}

bool signal_handler_raised() {
  if (delays_signals) return false;
  if (PyThread_get_thread_ident() != main_thread.load(std::memory_order_relaxed)) return false;
  const GilRetake gil;
  return PyErr_Occurred() || PyErr_CheckSignals() != 0;
}

// A stack with no lock, which a fork could leave taken.
struct PendingWarning {
  std::string message;
  PendingWarning* earlier;
};
std::atomic<PendingWarning*> pending_warnings = nullptr;

void queue_warning(std::string_view message) {
  auto* warning = new PendingWarning{std::string(message), pending_warnings.load()};
  while (!pending_warnings.compare_exchange_weak(warning->earlier, warning)) {
  }
}

void set_error(PyObject* type, const char* message) {
  PyObject* text = PyUnicode_DecodeUTF8(message, std::string_view(message).size(), "replace");
  if (!text) return;
  PyErr_SetObject(type, text);
  Py_DECREF(text);
}

std::string utf8_of(const Ref& text) {
  const char* characters = PyUnicode_AsUTF8(text.get());
  if (!characters) throw PythonError();
  return characters;
}

}  // namespace

std::string repr_of(PyObject* object) { return utf8_of(Ref(PyObject_Repr(object))); }
std::string str_of(PyObject* object) { return utf8_of(Ref(PyObject_Str(object))); }

void raise_current_exception() {
  try {
    throw;
  } catch (const Interrupted&) {
    if (!PyErr_Occurred()) PyErr_SetNone(PyExc_KeyboardInterrupt);
  } catch (const ValueError& error) {
    set_error(PyExc_ValueError, error.what());
  } catch (const TypeError& error) {
    set_error(PyExc_TypeError, error.what());
  } catch (const IndexError& error) {
    set_error(PyExc_IndexError, error.what());
  } catch (const MemoryError& error) {
    set_error(PyExc_MemoryError, error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    set_error(PyExc_RuntimeError, error.what());
  }
}

void issue_pending_warnings() {
  if (!pending_warnings.load(std::memory_order_relaxed)) return;
  std::vector<std::string> messages;
  for (PendingWarning* warning = pending_warnings.exchange(nullptr); warning;) {
    messages.push_back(std::move(warning->message));
    delete std::exchange(warning, warning->earlier);
  }
  std::ranges::reverse(messages);
  for (const std::string& message : messages) {
    if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%s", message.c_str()) != 0) throw PythonError();
  }
}

GilRelease::GilRelease() { released_state = PyEval_SaveThread(); }
GilRelease::~GilRelease() { take_gil(std::exchange(released_state, nullptr)); }

GilRetake::GilRetake() : state_(std::exchange(released_state, nullptr)) {
  if (state_) take_gil(state_);
}
GilRetake::~GilRetake() {
  if (state_) released_state = PyEval_SaveThread();
}

SignalDelay::SignalDelay() { delays_signals = true; }
SignalDelay::~SignalDelay() { delays_signals = false; }

void install_host_hooks() {
  const Ref threading(PyImport_ImportModule("threading"));
  const Ref thread(PyObject_CallMethod(threading.get(), "main_thread", nullptr));
  main_thread = PyLong_AsUnsignedLong(Ref(PyObject_GetAttrString(thread.get(), "ident")).get());
  pthread_atfork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });
  set_interrupt_hook(signal_handler_raised);
  jit::set_warning_handler(queue_warning);
}

}  // namespace einjit::python
