#include "jit/portable/portable.h"

namespace einjit::jit {

KernelPtr compile_portable(const Nest& nest, const Tiling& tiling) {
  if (KernelPtr kernel = portable::compile_product(nest, tiling.vector_axis)) return kernel;
  return portable::compile_interpreted(nest);
}

}  // namespace einjit::jit
