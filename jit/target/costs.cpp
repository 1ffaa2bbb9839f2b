#include "jit/target/costs.h"

namespace einjit::jit {

const Costs& fitted_costs(Maker maker) {
  static constexpr Costs kIntel = {
#define COST(name, base, intel, amd) intel,
#include "jit/target/cost_table.inc"
#undef COST
  };
  static constexpr Costs kAmd = {
#define COST(name, base, intel, amd) amd,
#include "jit/target/cost_table.inc"
#undef COST
  };
  return maker == Maker::kAmd ? kAmd : kIntel;
}

Costs tuning_costs(Maker maker) {
  Costs costs;
  if (maker == Maker::kAmd) costs.far_bytes_per_cycle = 8;
  return costs;
}

std::span<const CostField> cost_fields() {
  static constexpr CostField kFields[] = {
#define COST(name, base, intel, amd) {#name, &Costs::name},
#include "jit/target/cost_table.inc"
#undef COST
  };
  return kFields;
}

}  // namespace einjit::jit
