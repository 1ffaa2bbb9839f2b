#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/layout.h"
#include "core/size_class.h"

namespace einjit::jit {

// A buffer as a step reads or writes it.
struct BufferReport {
  std::string name;    // "in0", "out0", "t3", "const2" or "index4".
  std::string labels;  // One character per loop axis that moves it, outermost in memory first.
  Dims shape;          // Those axes' extents.
};

// One launch. A fused step lists what it runs on each slice as its `parts`.
struct StepReport {
  // "contraction", "reduction", "pointwise", "copy", "gather", "scatter", "check", "call",
  // "fused" or "repeat".
  std::string kind;
  std::string backend;  // "xbyak", "onednn", "portable" or "numpy".
  std::string formula;  // "ab,bc->ac".
  std::string sizes;    // "a=64 b=32 c=8".
  std::string kernel;   // The schedule, in words.
  std::string origin;   // Where the user's code added its main op.
  std::vector<BufferReport> inputs;
  std::vector<BufferReport> outputs;
  double flops = 0;
  double bytes = 0;  // Operands and results, each moved once.
  double estimated_seconds = 0;
  // On paper: the work of all threads, and the part of it that one does while the others wait.
  double work_seconds = 0;
  double serial_seconds = 0;
  std::vector<StepReport> parts;
};

// A graph compiled, and given the sizes of one request. Immutable: any number of threads may run it
// at once.
class Plan {
 public:
  virtual ~Plan() = default;

  // Pointers to the first element of each input and output. Throws MemoryError, IndexError or
  // Interrupted.
  virtual void run(char* const* inputs, char* const* outputs) const = 0;
  // Runs once, and gives the seconds that each step took.
  virtual std::vector<double> profile(char* const* inputs, char* const* outputs) const = 0;
  virtual std::vector<StepReport> steps() const = 0;

  struct Summary {
    std::vector<Layout> outputs;
    double flops = 0;
    double naive_flops = 0;  // Of each contraction as one loop nest.
    double estimated_seconds = 0;
    int64_t peak_bytes = 0;    // Intermediates and scratch memory.
    int64_t cached_bytes = 0;  // What keeping the plan costs, its code included.
  };
  const Summary& summary() const { return summary_; }

 protected:
  Summary summary_;
};

using PlanPtr = std::shared_ptr<const Plan>;

}  // namespace einjit::jit
