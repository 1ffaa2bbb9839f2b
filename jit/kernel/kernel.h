#pragma once

#include <memory>
#include <span>
#include <string>

#include "jit/kernel/nest.h"
#include "jit/target/target.h"

namespace einjit::jit {

// A compiled nest. Immutable: any number of threads may call it at once. A call never throws.
class Kernel {
 public:
  // `pointers` has the inputs, then the output, then `scratch_bytes` of 64-byte aligned memory.
  // With a lookahead, two numbers follow: the table's address in entries, and how far to advance
  // per iteration, both in fixed point.
  using Entry = void (*)(char* const* pointers, int64_t accumulate, const Kernel* self);

  virtual ~Kernel() = default;

  void operator()(char* const* pointers, bool accumulate) const {
    entry_(pointers, accumulate ? 1 : 0, this);
  }
  // A kernel with open sizes cannot be called; this one can, and needs no more scratch memory. The
  // sizes are the open extents; for each input and then the output, its open strides and those of
  // its look-ups; and the open distances of prefetches.
  virtual std::shared_ptr<const Kernel> with_sizes(std::span<const int64_t> /*sizes*/) const {
    return nullptr;
  }
  // Of a kernel that was given its sizes: how often its innermost loop looks ahead in one call.
  int64_t iterations() const { return iterations_; }
  Backend backend() const { return backend_; }
  int64_t scratch_bytes() const { return scratch_bytes_; }
  int64_t cached_bytes() const { return cached_bytes_; }

 protected:
  Entry entry_ = nullptr;
  Backend backend_ = Backend::kPortable;
  int64_t iterations_ = 1;
  int64_t scratch_bytes_ = 0;
  int64_t cached_bytes_ = 0;
};

using KernelPtr = std::shared_ptr<const Kernel>;

// Runs every nest. A sum of a product of two unconverted loads is fast when each operand's stride
// along the vector axis is one element or 0.
KernelPtr compile_portable(const Nest& nest, const Tiling& tiling);

// These give null, and say why in `declined`, for a nest that they cannot run.
KernelPtr compile_xbyak(const Nest& nest, const Tiling& tiling, Isa isa, std::string& declined);
KernelPtr compile_onednn(const Nest& nest, const Target& target, std::string& declined);

// Whether the nest has the form and types of a oneDNN matmul. Loads nothing.
bool has_onednn_form(const Nest& nest, const Target& target);
// The version of oneDNN in use, or why there is none. Loads it.
std::string onednn_status();
// Whether oneDNN can be used, and may use AMX in this process. Loads it.
bool onednn_has_tiles();

}  // namespace einjit::jit
