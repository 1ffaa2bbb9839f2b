#pragma once

#include <map>

#include "core/size_class.h"
#include "jit/ir/program.h"
#include "jit/target/costs.h"

// How much arithmetic a program does, and what that is worth beside storing its results.
namespace einjit::jit {

// A complex product and sum are eight real operations.
constexpr double flops_per_operation(DType dtype) { return is_complex(dtype) ? 4 : 1; }
double flops_of(const Statement& statement);
double flops_of(const Step& step);
double flops_of(const Program& program);

// The same count, for any sizes of the class.
class OpenFlops {
 public:
  explicit OpenFlops(const Program& program);

  double estimate() const;
  double operator()(const SizeValues& values) const;

 private:
  std::map<Sizes, double> weights_;  // Of each product of open extents.
};

// Rough costs per element, in units of one vector addition.
inline constexpr double kLoadWeight = 1;
double weight_of(Pointwise mode, const Costs& costs);

// Whether computing `size` values of the given weight `evaluations` times beats storing them.
inline bool is_cheaper_to_repeat(double weight, double size, double evaluations,
                                 const Costs& costs) {
  return (evaluations - size) * weight <= (costs.store_weight * size) + costs.launch_weight;
}

}  // namespace einjit::jit
