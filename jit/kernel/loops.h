#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "jit/kernel/nest.h"

namespace einjit::jit {

// Drops the axes of extent 1 and merges those that are contiguous in all of `strides`. Gives each
// old axis's new number, or -1. What follows the axes' entries in a list of strides stays.
template <class List>
std::vector<int> merge_axes(List& extents, const std::vector<List*>& strides);

// The axes that no register tile may span. Scalar code accumulates one point at a time, so it keeps
// their order when the innermost of the output's repeating axes is unrolled.
AxisSet sequential_axes(const Nest& nest, int vector_axis);

// A nest seen by axis: for back ends that run some loops themselves, around a fixed routine.
struct NestLoop {
  int64_t extent = 1;
  Dims strides;  // Of the inputs, then the output.
  bool hinted = false;
  bool scatters = false;  // It moves a table of the output.

  bool folds() const { return strides.back() == 0 && !scatters; }
  bool repeats() const { return strides.back() == 0 && scatters; }
};

// The loops in order, without those of extent 1, and with those merged that step as one. The loop
// that holds `hinted_axis` is marked.
std::vector<NestLoop> merged_loops(const Nest& nest, int hinted_axis = -1);

// Removes and gives the loop of the highest score above 0, the innermost of equals. Without one,
// it gives a loop of extent 1 that moves nothing.
template <class Score>
NestLoop take_best_loop(std::vector<NestLoop>& loops, size_t operands, const Score& score) {
  auto best = loops.end();
  double best_score = 0;
  for (auto loop = loops.begin(); loop != loops.end(); ++loop) {
    const auto value = static_cast<double>(score(*loop));
    if (value <= 0 || value < best_score) continue;
    best = loop;
    best_score = value;
  }
  if (best == loops.end()) return {.strides = Dims(operands)};
  NestLoop taken = std::move(*best);
  loops.erase(best);
  return taken;
}

// A nest with a dot, as one without: the elements of a word are along a new last axis.
Nest in_elements(Nest nest);

// For a nest that sums the product of two loads, the operands that they read.
std::optional<std::pair<int, int>> factors_of(const Nest& nest);

// The loops of such a nest, with the strides of just the two factors and the output.
std::vector<NestLoop> product_loops(const Nest& nest, int hinted_axis = -1);

// Calls `visit(left, right, output, accumulate)` at each point of loops from `product_loops`.
template <class Visit>
void walk_product(std::span<const NestLoop> loops, const char* left, const char* right,
                  char* output, bool accumulate, const Visit& visit) {
  if (loops.empty()) {
    visit(left, right, output, accumulate);
    return;
  }
  const NestLoop& loop = loops.front();
  for (int64_t i = 0; i < loop.extent; ++i) {
    walk_product(loops.subspan(1), left + i * loop.strides[0], right + i * loop.strides[1],
                 output + i * loop.strides[2], accumulate || (i > 0 && loop.folds()), visit);
  }
}

}  // namespace einjit::jit
