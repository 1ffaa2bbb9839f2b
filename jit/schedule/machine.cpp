#include "jit/schedule/machine.h"

#include <algorithm>

#include "jit/runtime/config.h"

namespace einjit::jit {

bool generates_code() {
  return config().isa != Isa::kPortable && config().backend != Backend::kPortable;
}

VectorUnit generated_unit() {
  const bool avx512 = config().isa == Isa::kAvx512;
  return {.generated = true, .bytes = avx512 ? 64 : 32, .registers = avx512 ? 32 : 16};
}

VectorUnit portable_unit() {
#ifdef __aarch64__
  return {.registers = 32, .operations_per_cycle = 3};
#else
  return {.operations_per_cycle = 2.5, .operations_per_product = 2};
#endif
}

Memory memory_model() {
  Memory memory{.l1_bytes = static_cast<double>(cpu().l1_bytes),
                .l2_bytes = static_cast<double>(cpu().l2_bytes),
                .l3_bytes = static_cast<double>(cpu().l3_bytes)};
  // A Zen core has a small second level, and draws more from the levels behind it.
  if (cpu().is_amd) memory.far_bytes_per_cycle = 8;
  return memory;
}

int threads_worth(double cycles, int available) {
  return static_cast<int>(std::clamp<double>(cycles / (2.5 * kForkCycles), 1, available));
}

}  // namespace einjit::jit
