#include "jit/target/target.h"

#include <utility>

#include "core/error.h"

namespace einjit::jit {
namespace {

Target target_of(const Cpu& processor, int cores) {
  const Maker maker = processor.is_amd ? Maker::kAmd : Maker::kIntel;
  return {.name = processor.name,
          .maker = maker,
          .isa = processor.widest_isa,
          .multipliers = processor.multipliers,
          .l1_bytes = static_cast<double>(processor.l1_bytes),
          .l2_bytes = static_cast<double>(processor.l2_bytes),
          .l3_bytes = static_cast<double>(processor.l3_bytes),
          .cores = cores,
          .cores_per_l3 = processor.cores_per_l3 > 0 ? processor.cores_per_l3 : cores,
          .costs = fitted_costs(maker)};
}

}  // namespace

// On Intel's processors, the instruction for bfloat16 is no faster than two multiply-adds.
bool Target::generates_dots_of(DType dtype) const {
  if (!generates_code()) return false;
  if (dtype == DType::kBFloat16) return multipliers.bfloat16 && maker == Maker::kAmd;
  return is_byte(dtype) && multipliers.bytes;
}

// oneDNN has AMX, which our generator lacks. With vectors alone it is no faster than our kernels.
bool Target::leaves_to_onednn(DType dtype) const {
  return multipliers.tiles && generates_code() && backend != Backend::kXbyak &&
         (dtype == DType::kBFloat16 || is_byte(dtype));
}

Target host_target(int threads) {
  Target target = target_of(cpu(), threads);
  if (std::exchange(target.isa, config().isa) != config().isa) target.multipliers = {};
  target.is_host = true;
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
    return target_of({"Ice Lake", false, Isa::kAvx512, 48 << 10, 1280 << 10, 24 << 20, 16, {true}},
                     16);
  }
  if (name == "sapphirerapids") {
    const Multipliers all = {true, true, true, true};
    return target_of({"Sapphire Rapids", false, Isa::kAvx512, 48 << 10, 2 << 20, 30 << 20, 16, all},
                     16);
  }
  if (name == "server64") {
    return target_of({"Zen 4", true, Isa::kAvx512, 32 << 10, 1 << 20, 32 << 20, 8, {true, true}},
                     64);
  }
  throw ValueError(
      concat("the targets are zen3, icelake, sapphirerapids and server64, not '", name, "'"));
}

}  // namespace einjit::jit
