#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace einjit::jit {

// Estimates are made in cycles, and reported at this rate.
inline constexpr double kCyclesPerSecond = 4e9;

// One column of cost_table.inc.
struct Costs {
#define COST(name, base, intel, amd) double name = (base);
#include "jit/target/cost_table.inc"
#undef COST
};

inline constexpr Costs kBaseCosts;

// Processors of other makers take Intel's column.
enum class Maker : uint8_t { kIntel, kAmd };
const Costs& fitted_costs(Maker maker);

// The costs under which saved tuning results rank their options.
Costs tuning_costs(Maker maker);

struct CostField {
  std::string_view name;
  double Costs::* member;
};
std::span<const CostField> cost_fields();

}  // namespace einjit::jit
