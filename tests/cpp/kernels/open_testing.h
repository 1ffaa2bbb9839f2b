#pragma once

#include "jit/kernel/open_sizes.h"
#include "tests/cpp/kernels/nest_testing.h"

// Nests with open sizes, and a check of their kernels on many sizes.
namespace einjit::jit::testing {

// Adds a table along some axes, and makes the operand move by it.
inline void add_lookup(Random& random, Nest& nest, int number, AxisSet axes) {
  const Layout layout = layout_of(nest, nest.operand(number));
  int64_t stride = item_size(layout.dtype);
  for (size_t i = 0; i < layout.shape.size(); ++i)
    stride = std::max(stride, std::abs(layout.strides[i]) * layout.shape[i]);
  Operand& operand = number < std::ssize(nest.inputs) ? nest.inputs[number] : nest.output;
  operand.lookups.push_back({static_cast<int>(nest.inputs.size()), stride});
  operand.looked_up |= axes;
  std::vector<bool> moves(nest.rank());
  for_each_axis(axes, [&](int axis) { moves[axis] = true; });
  const DType dtype = one_in(random, 2) ? DType::kInt32 : DType::kInt64;
  nest.inputs.push_back(random_operand(random, dtype, nest.extents, moves));
}

inline AxisSet random_axes(Random& random, const Nest& nest) {
  return random() & (only(nest.rank()) - 1);
}

// Strides of one item mostly stay constant, as in a plan.
inline void open_at_random(Random& random, Nest& nest, Tiling& tiling) {
  nest.open_extents = random_axes(random, nest);
  nest.open_extents |= random_axes(random, nest);
  const auto open = [&](Operand& operand) {
    for_each_axis(operand.strided_axes(), [&](int axis) {
      if (one_in(random, operand.strides[axis] == item_size(operand.dtype) ? 10 : 2))
        operand.open_strides |= only(axis);
    });
    for (Operand::Lookup& lookup : operand.lookups) lookup.is_open = one_in(random, 2);
  };
  for (Operand& input : nest.inputs) open(input);
  open(nest.output);
  tiling.open_prefetch = random() & (only(static_cast<int>(tiling.prefetch.size())) - 1);
  if (!has_open_sizes(nest, tiling)) nest.open_extents = only(0);
}

// Each open stride stays, closes the gap below it, or becomes the longest. Any may be reversed.
inline void vary_strides(Random& random, const Dims& extents, Operand& operand) {
  struct Step {
    int64_t* stride;
    int64_t extent;
    bool is_open;
  };
  std::vector<Step> steps;
  for_each_axis(operand.strided_axes(), [&](int axis) {
    steps.push_back({&operand.strides[axis], extents[axis], has(operand.open_strides, axis)});
  });
  for (Operand::Lookup& lookup : operand.lookups)
    steps.push_back({&lookup.stride, kLookedUpRows, lookup.is_open});
  std::ranges::sort(
      steps, {}, [](const Step& step) { return std::pair(std::abs(*step.stride), step.extent); });
  const auto longest = std::stable_partition(steps.begin(), steps.end(), [&](const Step& step) {
    return !step.is_open || !one_in(random, 5);
  });
  int64_t reach = item_size(operand.dtype);
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    if (step->is_open && (step >= longest || one_in(random, 2))) *step->stride = reach;
    if (step->is_open && one_in(random, 5)) *step->stride = -*step->stride;
    reach = std::max(reach, std::abs(*step->stride) * step->extent);
  }
}

// Checks the kernel of an open nest with these extents, and with other strides than the nest's.
inline ::testing::AssertionResult computes_with(const Kernel& open, Nest nest, Tiling tiling,
                                                const Dims& extents, Random& random,
                                                double tolerance = 0, CallOptions options = {}) {
  nest.extents = extents;
  for (Operand& input : nest.inputs) vary_strides(random, extents, input);
  vary_strides(random, extents, nest.output);
  if (options.in_place) nest.inputs.front() = nest.output;
  const KernelPtr kernel = open.with_sizes(open_sizes_of(nest, tiling));
  if (kernel->scratch_bytes() > open.scratch_bytes())
    return ::testing::AssertionFailure() << "it needs more scratch memory: " << describe(nest);
  options.lookahead_entries = tiling.lookahead_entries;
  return computes(*kernel, nest, random, tolerance, Values::kSmall, options)
         << "\nopen extents " << nest.open_extents << ", vector axis " << tiling.vector_axis
         << " of " << tiling.vector_bytes << " bytes";
}

// On the largest extents, on the smallest, and on a few between them.
inline ::testing::AssertionResult computes_many_sizes(const Kernel& open, const Nest& nest,
                                                      const Tiling& tiling, Random& random,
                                                      double tolerance = 0,
                                                      CallOptions options = {}) {
  for (int round = 0; round < 5; ++round) {
    Dims extents = nest.extents;
    for_each_axis(round == 0 ? 0 : nest.open_extents, [&](int axis) {
      extents[axis] = round == 1 ? 1 : between(random, 1, extents[axis]);
    });
    auto result = computes_with(open, nest, tiling, extents, random, tolerance, options);
    if (!result) return result;
  }
  return ::testing::AssertionSuccess();
}

}  // namespace einjit::jit::testing
