// The entry points of einsum. A warm call on arrays runs no Python code.
#include "core/error.h"
#include "jit/runtime/threads.h"
#include "python/bindings/arrays.h"
#include "python/bindings/dlpack.h"
#include "python/bindings/einsum_call.h"
#include "python/bindings/fallbacks.h"
#include "python/bindings/numpy_api.h"

namespace einjit::python {
namespace {

// The operands of a call, when all are arrays, lists or numbers of the engine's dtypes.
class NumpyOperands {
 public:
  explicit NumpyOperands(const EinsumArguments& arguments) : inputs_(arguments.operand_count()) {
    operands_.inputs = inputs_.span();
    complete_ = !arguments.has_huge_label() && read_inputs(arguments) && read_out(arguments.out) &&
                read_dtype(arguments.dtype);
  }

  bool complete() const { return complete_; }
  const EinsumOperands& operands() const { return operands_; }
  PyObject* first_array() const { return first_array_; }

 private:
  bool read_inputs(const EinsumArguments& arguments) {
    for (size_t index = 0; index < arguments.operand_count(); ++index) {
      PyObject* array = arguments.operand(index);
      if (!is_plain_array(array)) {
        // A lone list may be all the operands at once, which the package looks into.
        const bool is_list = PyList_CheckExact(array) || PyTuple_CheckExact(array);
        if (is_list ? arguments.operand_count() == 1 : !is_plain_scalar(array)) return false;
        array = converted_.emplace_back(PyArray_FROM_O(array)).get();
      }
      if (!read_array(array, inputs_[index])) return false;
      if (index == 0) first_array_ = array;
    }
    return true;
  }

  bool read_out(PyObject* out) {
    if (!out) return true;
    if (!is_plain_array(out) || !read_array(out, out_)) return false;
    if (PyArray_FailUnlessWriteable(as_array(out), "out") < 0) throw PythonError();
    operands_.set_out(out_);
    return true;
  }

  bool read_dtype(PyObject* dtype) {
    if (!dtype) return true;
    PyArray_Descr* descr = nullptr;
    if (!PyArray_DescrConverter(dtype, &descr)) throw PythonError();
    const Ref owned(as_object(descr));
    const std::optional<DType> known = engine_dtype(owned.get());
    if (!known) return false;
    operands_.requested = typed_scalar(*known, descr->type_num, !PyArray_ISNBO(descr->byteorder));
    return true;
  }

  ShortArray<BorrowedArray> inputs_;
  BorrowedArray out_;
  std::vector<Ref> converted_;
  PyObject* first_array_ = nullptr;
  EinsumOperands operands_;
  bool complete_ = false;
};

Ref scalar_if_no_axes(Ref array) { return Ref(PyArray_Return(as_array(array.release()))); }

Ref view_of(PyObject* base, const Layout& layout) {
  PyArrayObject* array = as_array(base);
  Py_INCREF(PyArray_DESCR(array));
  Ref view(PyArray_NewFromDescr(
      &PyArray_Type, PyArray_DESCR(array), static_cast<int>(layout.shape.size()),
      reinterpret_cast<const npy_intp*>(layout.shape.data()),
      reinterpret_cast<const npy_intp*>(layout.strides.data()), PyArray_DATA(array),
      PyArray_FLAGS(array) & NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(as_array(view.get()), Py_NewRef(base)) < 0) throw PythonError();
  return scalar_if_no_axes(std::move(view));
}

Ref run_to_scalar(const EinsumCall& call, std::span<const BorrowedArray> inputs) {
  alignas(64) char value[item_size(DType::kComplex128)];
  char* const output = value;
  call.launcher.run(inputs, &output);
  const Ref descr(as_object(PyArray_DescrFromType(call.type_number)));
  return Ref(PyArray_Scalar(value, as_descr(descr.get()), nullptr));
}

Ref run_to_array(const EinsumCall& call, std::span<const BorrowedArray> inputs) {
  Ref array = new_array(call.layout, call.type_number);
  char* const output = data_of(array);
  call.launcher.run(inputs, &output);
  return array;
}

Ref in_other_byte_order(const Ref& result) {
  PyArrayObject* array = as_array(result.get());
  const Ref same(PyArray_Byteswap(array, NPY_TRUE));
  return Ref(
      PyArray_View(array, PyArray_DescrNewByteorder(PyArray_DESCR(array), NPY_SWAP), nullptr));
}

Ref run_to_new(const EinsumCall& call, const EinsumOperands& operands) {
  if (call.layout.shape.empty()) {
    // A type from outside NumPy may need an array from which to make its scalar.
    if (call.type_number < NPY_USERDEF) return run_to_scalar(call, operands.inputs);
    return scalar_if_no_axes(run_to_array(call, operands.inputs));
  }
  Ref array = run_to_array(call, operands.inputs);
  if (operands.requested && operands.requested->swapped) return in_other_byte_order(array);
  return array;
}

void warn_of_dropped_imaginary_parts() {
  const Ref exceptions(PyImport_ImportModule("numpy.exceptions"));
  const Ref category(PyObject_GetAttrString(exceptions.get(), "ComplexWarning"));
  constexpr const char* kMessage =
      "einsum casts complex values to real, and drops their imaginary parts";
  if (PyErr_WarnEx(category.get(), kMessage, 1) < 0) throw PythonError();
}

// The package has the rules for every other kind of operand.
Ref hand_to_package(const RawArguments& raw, bool as_numpy) {
  PyObject* function = as_numpy ? fallbacks.einsum_as_numpy : fallbacks.einsum;
  return Ref(PyObject_Vectorcall(function, raw.values, raw.positional, raw.keyword_names));
}

// With `as_numpy`, it has the defaults and the kinds of result of `numpy.einsum`.
Ref einsum(const RawArguments& raw, bool as_numpy) {
  const EinsumArguments arguments(raw, !as_numpy);
  const NumpyOperands found(arguments);
  if (!found.complete() || arguments.optimizer) return hand_to_package(raw, as_numpy);
  const EinsumOperands& operands = found.operands();
  const auto call = einsum_call(arguments, operands);
  if (call->drops_imaginary_parts) warn_of_dropped_imaginary_parts();
  if (call->result == EinsumCall::Result::kNew) return run_to_new(*call, operands);
  if (call->result == EinsumCall::Result::kView) return view_of(found.first_array(), call->layout);
  if (call->result == EinsumCall::Result::kInOut) {
    call->launcher.run(operands.inputs, &operands.out->data);
  } else {
    const Ref result = run_to_array(*call, operands.inputs);
    if (PyArray_CopyInto(as_array(arguments.out), as_array(result.get())) < 0) throw PythonError();
  }
  return Ref::to(arguments.out);
}

Ref einsum_on_capsules(const RawArguments& raw) {
  const EinsumArguments arguments(raw, true);
  if (arguments.out) throw TypeError("out is not supported with tensors");
  ShortArray<BorrowedArray> inputs(arguments.operand_count());
  for (size_t index = 0; index < arguments.operand_count(); ++index) {
    inputs[index] = capsule_operand(arguments.operand(index));
  }
  EinsumOperands operands{.inputs = inputs.span(), .may_be_view = false};
  if (arguments.dtype) operands.requested = typed_scalar(parse_dtype(str_of(arguments.dtype)));
  const auto call = einsum_call(arguments, operands);
  char* output = nullptr;
  Ref result = new_capsule(call->layout, output);
  const jit::OpenMpTeamScope team;
  call->launcher.run(operands.inputs, &output);
  return result;
}

template <bool kAsNumpy>
PyObject* einsum_entry(PyObject*, PyObject* const* values, Py_ssize_t count, PyObject* names) {
  return entry_point([&] { return einsum({values, count, names}, kAsNumpy); });
}

PyObject* capsule_entry(PyObject*, PyObject* const* values, Py_ssize_t count, PyObject* names) {
  return entry_point([&] { return einsum_on_capsules({values, count, names}); });
}

constexpr const char* kEinsumDoc =
    R"(einsum(subscripts, /, *operands, out=None, dtype=None, order='K', casting='safe', optimize=True, gopt_level=2, precision='default', memory_limit=None)
--

Evaluates an Einstein summation, with the rules of `numpy.einsum`.

`subscripts` is an equation such as "ij,jk->ik". NumPy's sublist form works too:
einsum(a, [0, 1], b, [1, 2], [0, 2]). The result is of the operands' kind: a NumPy
array, a PyTorch tensor or a Dask array.

out, dtype, order, casting
    As in NumPy. `out` may overlap an operand.
optimize
    An explicit path is followed. With any other value einjit chooses the order. With
    False, a large result also keeps NumPy's memory layout.
gopt_level
    0 runs each op as written, 1 rewrites locally, 2 optimises the whole graph, and 3
    times candidate plans. A negative level checks each result against the interpreter.
precision
    "highest" accumulates single and half precision in double.
memory_limit
    The most bytes that intermediates and scratch memory may take.)";

}  // namespace

PyMethodDef* einsum_functions() {
  constexpr int kFlags = METH_FASTCALL | METH_KEYWORDS;
  static PyMethodDef functions[] = {
      {"einsum", as_method(einsum_entry<false>), kFlags, kEinsumDoc},
      {"einsum_as_numpy", as_method(einsum_entry<true>), kFlags, nullptr},
      {"einsum_dlpack", as_method(capsule_entry), kFlags, nullptr},
      {}};
  return functions;
}

}  // namespace einjit::python
