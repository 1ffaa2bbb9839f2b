#include "python/bindings/dlpack.h"

#include <algorithm>

#include "core/error.h"
#include "jit/runtime/buffer_pool.h"
#include "python/bindings/calls.h"
#include "python/bindings/dlpack_structs.h"

namespace einjit::python {
namespace {

constexpr const char* kCapsuleName = "dltensor";
constexpr int32_t kCpuDevice = 1;

constexpr TypeCode code_of(DType dtype) {
  if (dtype == DType::kBool) return kBool;
  if (is_integer(dtype)) return dtype >= DType::kUInt8 ? kUInt : kInt;
  if (is_complex(dtype)) return kComplex;
  return dtype == DType::kBFloat16 ? kBFloat : kFloat;
}

DType dtype_of(const PlainTensor& tensor) {
  for (int index = kDTypeCount - 1; index >= 0 && tensor.type_lanes == 1; --index) {
    const auto dtype = static_cast<DType>(index);
    if (8 * item_size(dtype) == tensor.type_bits && code_of(dtype) == tensor.type_code)
      return dtype;
  }
  throw TypeError(concat("a tensor's dtype is not supported (DLPack type code ", tensor.type_code,
                         ", ", tensor.type_bits, " bits)"));
}

// Its deleter may run on any thread, without the GIL.
template <class Managed>
struct OwnedTensor {
  explicit OwnedTensor(const Layout& layout)
      : block(std::max<int64_t>(checked_mul(element_count(layout.shape), item_size(layout.dtype)),
                                1)),
        dims(2 * layout.shape.size()) {
    const size_t rank = layout.shape.size();
    for (size_t axis = 0; axis < rank; ++axis) {
      dims[axis] = layout.shape[axis];
      dims[rank + axis] = layout.strides[axis] / item_size(layout.dtype);
    }
    managed.tensor = {.data = block.data(),
                      .device_type = kCpuDevice,
                      .ndim = static_cast<int32_t>(rank),
                      .type_code = code_of(layout.dtype),
                      .type_bits = static_cast<uint8_t>(8 * item_size(layout.dtype)),
                      .type_lanes = 1,
                      .shape = dims.data(),
                      .strides = dims.data() + rank};
    managed.owner = this;
    managed.deleter = [](Managed* self) { delete static_cast<OwnedTensor*>(self->owner); };
  }

  jit::Block block;
  ShortArray<int64_t> dims;
  Managed managed{};
};

// A consumer renames the capsule when it takes the tensor over.
void free_unconsumed(PyObject* capsule) {
  if (!PyCapsule_IsValid(capsule, kCapsuleName)) return;
  auto* tensor = static_cast<ManagedTensor*>(PyCapsule_GetPointer(capsule, kCapsuleName));
  tensor->deleter(tensor);
}

const PlainTensor& tensor_in(PyObject* capsule) {
  const auto* managed = static_cast<ManagedTensor*>(PyCapsule_GetPointer(capsule, kCapsuleName));
  if (!managed) throw PythonError();
  return managed->tensor;
}

// Whether each element is in a storage of the CPU's, which starts `offset` items before the first.
bool lies_within(const PlainTensor& tensor, int64_t offset, int64_t storage_bytes) {
  if (tensor.device_type != kCpuDevice) return false;
  if (std::count(tensor.shape, tensor.shape + tensor.ndim, 0) > 0) return true;
  int64_t last = offset;
  int64_t dense_stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    last += (tensor.shape[axis] - 1) * (tensor.strides ? tensor.strides[axis] : dense_stride);
    if (!tensor.strides) dense_stride *= tensor.shape[axis];
  }
  const int64_t item_bytes = tensor.type_bits * tensor.type_lanes / 8;
  const uint64_t first = reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
  const bool is_allocated = tensor.data && first != static_cast<uint64_t>(offset * item_bytes);
  return is_allocated && (last + 1) * item_bytes <= storage_bytes;
}

PyObject* fits_storage(PyObject*, PyObject* const* values, Py_ssize_t count) {
  return entry_point([&] {
    if (count != 3) throw TypeError("expected a capsule, its offset and its storage's bytes");
    const int64_t offset = PyLong_AsLongLong(values[1]);
    const int64_t storage_bytes = PyLong_AsLongLong(values[2]);
    if (PyErr_Occurred()) throw PythonError();
    return Ref(PyBool_FromLong(lies_within(tensor_in(values[0]), offset, storage_bytes)));
  });
}

BorrowedArray borrow(const PlainTensor& tensor) {
  if (tensor.device_type != kCpuDevice) throw ValueError("a tensor is not in the CPU's memory");
  if (tensor.ndim > kMaxRank) {
    throw LimitError(concat("a tensor has ", tensor.ndim, " axes; the limit is ", kMaxRank));
  }
  const DType dtype = dtype_of(tensor);
  char* data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  return {.data = data,
          .shape = tensor.shape,
          .strides = tensor.strides,
          .ndim = tensor.ndim,
          .type_number = kNoTypeNumber,
          .dtype = dtype,
          .strides_in_items = true,
          .swapped = false,
          .aligned = (reinterpret_cast<intptr_t>(data) & (item_size(real_of(dtype)) - 1)) == 0};
}

}  // namespace

BorrowedArray capsule_operand(PyObject* capsule) { return borrow(tensor_in(capsule)); }

Ref new_capsule(const Layout& layout, char*& data) {
  auto owned = std::make_unique<OwnedTensor<ManagedTensor>>(layout);
  Ref capsule(PyCapsule_New(&owned->managed, kCapsuleName, free_unconsumed));
  data = owned.release()->block.data();
  return capsule;
}

struct TensorExchange::Functions {
  Version version;
  const void* earlier_version;
  const void* allocate;
  const void* share;
  int (*adopt)(VersionedTensor* tensor, void** object);
  int (*describe)(void* object, PlainTensor* tensor);
};

TensorExchange::TensorExchange(PyObject* tensor_type) {
  const Ref capsule(PyObject_GetAttrString(tensor_type, "__dlpack_c_exchange_api__"));
  functions_ = static_cast<Functions*>(PyCapsule_GetPointer(capsule.get(), "dlpack_exchange_api"));
  if (!functions_) throw PythonError();
  if (functions_->version.major != Version().major || !functions_->describe)
    throw TypeError(
        concat(repr_of(tensor_type), " does not offer version 1 of DLPack's functions"));
}

BorrowedArray TensorExchange::operand(PyObject* tensor) const {
  PlainTensor plain{};
  if (functions_->describe(tensor, &plain) != 0) throw PythonError();
  return borrow(plain);
}

Ref TensorExchange::new_tensor(const Layout& layout, char*& data) const {
  auto* owned = new OwnedTensor<VersionedTensor>(layout);
  data = owned->block.data();
  void* tensor = nullptr;
  if (functions_->adopt(&owned->managed, &tensor) != 0) throw PythonError();
  return Ref(static_cast<PyObject*>(tensor));
}

PyMethodDef* capsule_functions() {
  static PyMethodDef functions[] = {
      {"fits_storage", as_method(fits_storage), METH_FASTCALL, nullptr}, {}};
  return functions;
}

}  // namespace einjit::python
