#pragma once

#include "jit/kernel/kernel.h"
#include "jit/x64/arguments.h"
#include "jit/x64/assembler.h"

namespace einjit::jit::x64 {

// Makes the image executable. With any arguments, the kernel has open sizes.
KernelPtr install_kernel(const Assembler::Image& image, Arguments arguments);

}  // namespace einjit::jit::x64
