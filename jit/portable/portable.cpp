#include "jit/portable/portable.h"

#include <utility>

#include "jit/kernel/loops.h"
#include "jit/kernel/open_sizes.h"

namespace einjit::jit {
namespace {

// Compiling takes only microseconds here, so each size has a kernel of its own.
class OpenPortableKernel final : public Kernel {
 public:
  OpenPortableKernel(Nest nest, Tiling tiling)
      : nest_(std::move(nest)), tiling_(std::move(tiling)) {
    forget_open_sizes(nest_, tiling_);
    scratch_bytes_ = portable::most_scratch_bytes(nest_);
    const size_t operand_bytes = sizeof(Operand) + (nest_.rank() * sizeof(int64_t));
    cached_bytes_ =
        static_cast<int64_t>(sizeof(*this) + ((nest_.inputs.size() + 2) * operand_bytes) +
                             (nest_.body.nodes.size() * sizeof(ExprNode)));
  }

  KernelPtr with_sizes(std::span<const int64_t> sizes) const override {
    Nest nest = nest_;
    Tiling tiling = tiling_;
    close_sizes(nest, tiling, sizes);
    return compile_portable(nest, tiling);
  }

 private:
  Nest nest_;
  Tiling tiling_;
};

}  // namespace

KernelPtr compile_portable(const Nest& nest, const Tiling& tiling) {
  if (nest.dot) return compile_portable(in_elements(nest), tiling);
  if (has_open_sizes(nest, tiling)) return std::make_shared<OpenPortableKernel>(nest, tiling);
  if (KernelPtr kernel = portable::compile_product(nest, tiling.vector_axis)) return kernel;
  return portable::compile_interpreted(nest);
}

}  // namespace einjit::jit
