#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "core/dtype.h"
#include "jit/runtime/config.h"
#include "jit/target/costs.h"

namespace einjit::jit {

inline constexpr int64_t kLineBytes = 64;
// On AMX, oneDNN adds all of a sum's terms in one accumulator, and some rows must fit the cache.
inline constexpr double kMostTileTerms = 1 << 14;

// The vector unit that a back end's kernels use.
struct VectorUnit {
  bool generated = false;
  int bytes = 16;
  int registers = 16;
  double operations_per_cycle = 2;
  double operations_per_product = 1;  // 2 without fused multiply-adds.
};

// All that planning and code generation know of the machine. It need not be this one.
struct Target {
  std::string name;
  bool is_host = false;
  Maker maker = Maker::kIntel;

  Isa isa = Isa::kPortable;
  std::optional<Backend> backend;  // The one to prefer.
  Multipliers multipliers;
  VectorUnit portable_unit = {.operations_per_cycle = 2.5, .operations_per_product = 2};

  double l1_bytes = 0;  // Per core, data.
  double l2_bytes = 0;  // Per core.
  double l3_bytes = 0;
  int cores = 1;
  int cores_per_l3 = 1;

  Costs costs;

  bool generates_code() const { return isa != Isa::kPortable && backend != Backend::kPortable; }
  // Whether generated code takes the dot-product instruction for words of this narrow type.
  bool generates_dots_of(DType dtype) const;
  // Whether matrices of this narrow type are oneDNN's to multiply, where they repay its calls.
  bool leaves_to_onednn(DType dtype) const;
  bool multiplies_words_of(DType dtype) const {
    return generates_dots_of(dtype) || leaves_to_onednn(dtype);
  }
  VectorUnit generated_unit() const {
    const bool is_wide = isa == Isa::kAvx512;
    return {true, is_wide ? 64 : 32, is_wide ? 32 : 16, costs.vector_operations_per_cycle};
  }
  // What each of so many threads has of the third-level cache.
  double l3_share(int threads) const { return l3_bytes / std::min(threads, cores_per_l3); }
  // The threads worth waking for this much work.
  int threads_worth(double cycles, int available) const {
    return static_cast<int>(
        std::clamp<double>(cycles / (costs.forks_per_thread * costs.fork_cycles), 1, available));
  }
  // The time of two activities that the processor overlaps, though never perfectly.
  double overlap(double a, double b) const {
    return a + b - (costs.overlapped_share * std::min(a, b));
  }
};

// This machine, within the EINJIT_* variables, for a call that may use `threads`.
Target host_target(int threads);

// "zen3", "icelake", "sapphirerapids" or "server64". Throws ValueError for another name.
Target named_target(std::string_view name);

}  // namespace einjit::jit
