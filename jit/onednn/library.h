#pragma once

#include <oneapi/dnnl/dnnl.h>

#include <string>

#include "jit/runtime/openmp.h"

// The functions of oneDNN's C interface that we call, without their prefix.
#define EINJIT_ONEDNN_FUNCTIONS(X)             \
  X(version)                                   \
  X(set_max_cpu_isa)                           \
  X(get_effective_cpu_isa)                     \
  X(set_primitive_cache_capacity)              \
  X(engine_create)                             \
  X(stream_create)                             \
  X(stream_destroy)                            \
  X(memory_desc_create_with_strides)           \
  X(memory_desc_create_with_tag)               \
  X(memory_desc_equal)                         \
  X(memory_desc_get_size)                      \
  X(memory_desc_destroy)                       \
  X(memory_create)                             \
  X(memory_set_data_handle)                    \
  X(memory_destroy)                            \
  X(post_ops_create)                           \
  X(post_ops_append_sum)                       \
  X(post_ops_destroy)                          \
  X(primitive_attr_create)                     \
  X(primitive_attr_set_scratchpad_mode)        \
  X(primitive_attr_set_fpmath_mode)            \
  X(primitive_attr_set_post_ops)               \
  X(primitive_attr_destroy)                    \
  X(matmul_primitive_desc_create)              \
  X(convolution_forward_primitive_desc_create) \
  X(reorder_primitive_desc_create)             \
  X(primitive_desc_query)                      \
  X(primitive_desc_query_md)                   \
  X(primitive_desc_destroy)                    \
  X(primitive_create)                          \
  X(primitive_execute)                         \
  X(primitive_destroy)

namespace einjit::jit::onednn {

struct Library {
  // NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a member's name.
#define EINJIT_DECLARE(name) decltype(&dnnl_##name) name = nullptr;
  EINJIT_ONEDNN_FUNCTIONS(EINJIT_DECLARE)
#undef EINJIT_DECLARE

  OpenMp openmp;
  dnnl_engine_t engine = nullptr;  // Null when oneDNN cannot be used.
  bool has_tiles = false;
  std::string status;  // Its version, or why not.
};

// Loads oneDNN on first use. It stays loaded.
const Library& library();

// Keeps oneDNN on the calling thread. The setting is shared with other users of OpenMP on this
// thread, so it is put back.
class SingleThreaded {
 public:
  explicit SingleThreaded(const OpenMp& openmp)
      : openmp_(openmp), previous_(openmp ? openmp.max_threads() : 1) {
    if (previous_ != 1) openmp_.set_max_threads(1);
  }
  ~SingleThreaded() {
    if (previous_ != 1) openmp_.set_max_threads(previous_);
  }
  SingleThreaded(const SingleThreaded&) = delete;
  SingleThreaded& operator=(const SingleThreaded&) = delete;

 private:
  const OpenMp& openmp_;
  int previous_;
};

}  // namespace einjit::jit::onednn
