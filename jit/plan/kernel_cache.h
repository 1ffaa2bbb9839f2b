#pragma once

#include "jit/kernel/kernel.h"

namespace einjit::jit {

// The kernel from the first back end that takes the nest: oneDNN if asked for, Xbyak, portable.
KernelPtr kernel_for(const Nest& nest, const Tiling& tiling, const Target& target, bool try_onednn);

}  // namespace einjit::jit
