#pragma once

#include "jit/kernel/kernel.h"

namespace einjit::jit {

// The kernel from the first back end that takes the nest: oneDNN if asked for, Xbyak, portable.
KernelPtr kernel_for(const Nest& nest, const Tiling& tiling, const Target& target, bool try_onednn);

// The kernel of `compile_with_epilogue`, or null.
KernelPtr kernel_with_epilogue(const Nest& nest, const Expr& epilogue, const Tiling& tiling,
                               const Target& target);

// For a nest of constant sizes: a kernel that is compiled with the large ones open, and given them.
KernelPtr shared_kernel_for(Nest nest, Tiling tiling, const Target& target);

}  // namespace einjit::jit
