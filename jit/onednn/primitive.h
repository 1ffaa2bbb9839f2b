#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "jit/onednn/library.h"

namespace einjit::jit::onednn {

// oneDNN does not tell a primitive's size. Each maps several code buffers of 256 KiB.
inline constexpr int64_t kPrimitiveBytes = int64_t{1} << 20;

template <class Object>
using Owned = std::unique_ptr<Object, dnnl_status_t (*)(Object*)>;

// Calls one of oneDNN's constructors. Null if it fails.
template <class Object, class... Parameters, class... Arguments>
Owned<Object> make(dnnl_status_t (*destroy)(Object*),
                   dnnl_status_t (*create)(Object**, Parameters...), Arguments... arguments) {
  Object* object = nullptr;
  return {create(&object, arguments...) == dnnl_success ? object : nullptr, destroy};
}

Owned<dnnl_primitive_attr> make_attributes(const Library& api, bool accumulate);

// Its arguments are numbered: the source, the weights, the destination and scratch memory.
struct Primitive {
  Owned<dnnl_primitive_desc> description{nullptr, nullptr};
  Owned<dnnl_primitive> code{nullptr, nullptr};

  // Makes the code for the description, which may be null. Gives why it failed, or nothing.
  std::string generate(const Library& api, std::string_view what);
  std::string_view implementation(const Library& api) const;
  const_dnnl_memory_desc_t layout(const Library& api, int argument) const;
  int64_t bytes_of(const Library& api, int argument) const;
  int64_t scratch_bytes(const Library& api) const { return bytes_of(api, 3); }
};

// One call's use of a primitive. oneDNN's streams and memory objects are not shared by threads.
class Execution {
 public:
  Execution(const Library& api, const Primitive& primitive, char* scratch);

  // A primitive that has no weights is given null for them.
  bool run(const std::array<char*, 3>& operands) const;

 private:
  Owned<dnnl_memory> wrap(const Primitive& primitive, int argument, void* data) const;

  const Library& api_;
  dnnl_primitive_t code_;
  Owned<dnnl_stream> stream_;
  std::array<Owned<dnnl_memory>, 4> memories_;
};

}  // namespace einjit::jit::onednn
