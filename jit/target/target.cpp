#include "jit/target/target.h"

#include "core/error.h"

namespace einjit::jit {
namespace {

Target target_of(const Cpu& processor, int cores) {
  const Maker maker = processor.is_amd ? Maker::kAmd : Maker::kIntel;
  return {.name = processor.name,
          .maker = maker,
          .isa = processor.widest_isa,
          .multiplies_bfloat16 = processor.multiplies_bfloat16,
          .multiplies_float16 = processor.multiplies_float16,
          .l1_bytes = static_cast<double>(processor.l1_bytes),
          .l2_bytes = static_cast<double>(processor.l2_bytes),
          .l3_bytes = static_cast<double>(processor.l3_bytes),
          .cores = cores,
          .cores_per_l3 = processor.cores_per_l3 > 0 ? processor.cores_per_l3 : cores,
          .costs = fitted_costs(maker)};
}

}  // namespace

Target host_target(int threads) {
  Target target = target_of(cpu(), threads);
  target.isa = config().isa;
  target.backend = config().backend;
#ifdef __aarch64__
  target.portable_unit = {.registers = 32, .operations_per_cycle = 3};
#endif
  return target;
}

Target named_target(std::string_view name) {
  if (name == "zen3") {
    return target_of({"Zen 3", true, Isa::kAvx2, 32 << 10, 512 << 10, 32 << 20, 8}, 16);
  }
  if (name == "icelake") {
    return target_of({"Ice Lake", false, Isa::kAvx512, 48 << 10, 1280 << 10, 24 << 20, 16}, 16);
  }
  if (name == "server64") {
    return target_of({"Zen 4", true, Isa::kAvx512, 32 << 10, 1 << 20, 32 << 20, 8, true}, 64);
  }
  throw ValueError(concat("the targets are zen3, icelake and server64, not '", name, "'"));
}

}  // namespace einjit::jit
