#pragma once

#include <cstdint>

namespace einjit::python {

// The binary layouts of DLPack 1: a tensor, and its owners without and with a version. DLPack's own
// header would be one more download in each build: `TensorExchange` needs its release 1.2, Debian
// 12 has 0.6, and no build requirement of ours brings it.
struct PlainTensor {
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t ndim;
  uint8_t type_code;
  uint8_t type_bits;
  uint16_t type_lanes;
  int64_t* shape;
  int64_t* strides;
  uint64_t byte_offset;
};

struct ManagedTensor {
  PlainTensor tensor;
  void* owner;
  void (*deleter)(ManagedTensor*);
};

struct Version {
  uint32_t major = 1;
  uint32_t minor = 2;
};

struct VersionedTensor {
  Version version;
  void* owner;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  PlainTensor tensor;
};

enum TypeCode : uint8_t { kInt = 0, kUInt = 1, kFloat = 2, kBFloat = 4, kComplex = 5, kBool = 6 };

}  // namespace einjit::python
