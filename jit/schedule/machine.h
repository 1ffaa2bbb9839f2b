#pragma once

#include <cmath>
#include <cstdint>

// The figures behind the cost model. Costs are in cycles of one core.
namespace einjit::jit {

inline constexpr double kCyclesPerSecond = 4e9;
inline constexpr int64_t kLineBytes = 64;

// The vector unit that a back end's kernels use.
struct VectorUnit {
  bool generated = false;
  int bytes = 16;
  int registers = 16;
  double operations_per_cycle = 2;
  double operations_per_product = 1;  // 2 without fused multiply-adds.
};
VectorUnit generated_unit();
VectorUnit portable_unit();
// Whether the configuration allows generated code at all.
bool generates_code();

struct Memory {
  double l1_bytes = 0;
  double l2_bytes = 0;
  double l3_bytes = 0;
  double l2_bytes_per_cycle = 28;
  // Beyond the second-level cache: the speed of a long run, and what starting a run costs.
  double far_bytes_per_cycle = 4.6;
  double far_cycles_per_run = 21;
};
Memory memory_model();

inline constexpr double kCallCycles = 50;
inline constexpr double kForkCycles = 6000;

// The threads worth waking for this much work.
int threads_worth(double cycles, int available);

// The time of two activities that the processor overlaps, though never perfectly.
inline double overlap(double a, double b) {
  return a + b - (0.8 * a * b / (std::fmax(a, b) + 1e-9));
}

// Planning is paid on every new size, so searches stop when they have cost their share of the
// run time at stake. They count work, never the clock: the same call must give the same plan.
class Effort {
 public:
  explicit Effort(double cycles) : left_(cycles) {}

  void spend(double cycles) { left_ -= cycles; }
  double left() const { return left_; }

 private:
  double left_;
};

}  // namespace einjit::jit
