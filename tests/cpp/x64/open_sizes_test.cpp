#include "jit/kernel/epilogue.h"
#include "jit/kernel/lane_type.h"
#include "tests/cpp/kernels/open_testing.h"
#include "tests/cpp/trials.h"
#include "tests/cpp/x64/generator_testing.h"

#ifdef EINJIT_HAVE_XBYAK

namespace einjit::jit::testing {
namespace {

Expr load_body(DType dtype) {
  Expr body;
  body.load(0, dtype);
  return body;
}

class OpenSizes : public ::testing::TestWithParam<Isa> {
 protected:
  void SetUp() override {
    if (cpu().widest_isa < GetParam()) GTEST_SKIP() << "this CPU lacks " << name_of(GetParam());
  }

  // Its operands are mostly dense along `dense_axis`, so that masks can serve.
  Nest nest_of(const Expr& body, const std::vector<DType>& inputs, DType output,
               int64_t points = 600) {
    const int rank = static_cast<int>(between(random, 1, 4));
    dense_axis = one_in(random, 4) ? -1 : static_cast<int>(between(random, 0, rank - 1));
    return random_nest(random, body, inputs, output, random_extents(random, rank, points),
                       {one_in(random, 3), dense_axis});
  }

  Nest without_folds(Nest nest) {
    nest.output = random_operand(random, nest.output.dtype, nest.extents,
                                 std::vector<bool>(nest.rank(), true), {false, dense_axis});
    nest.may_accumulate = false;
    return nest;
  }

  Tiling tiling_for(const Nest& nest) {
    Tiling tiling = random_tiling(random, nest);
    if (dense_axis >= 0 && !one_in(random, 4)) tiling.vector_axis = dense_axis;
    if (tiling.vector_axis >= 0 && has(nest.output.repeating_axes(), tiling.vector_axis))
      tiling.vector_axis = -1;
    // Several unrolled folds make much code, and show nothing new.
    for (int axis = 0; axis + 2 < nest.rank(); ++axis) {
      if (nest.folds(axis)) tiling.unroll[axis] = std::min(tiling.unroll[axis], 2);
    }
    if (one_in(random, 3)) tiling.lookahead_entries = static_cast<int>(between(random, 1, 2));
    return tiling;
  }

  KernelPtr compile(const Nest& nest, const Tiling& tiling, const Expr* epilogue = nullptr) {
    return epilogue != nullptr
               ? compile_with_epilogue(nest, *epilogue, tiling, GetParam(), declined)
               : compile_xbyak(nest, tiling, GetParam(), declined);
  }

  ::testing::AssertionResult generates(Nest nest, Tiling tiling, double tolerance = 0,
                                       CallOptions options = {}) {
    open_at_random(random, nest, tiling);
    if (options.in_place) {
      nest.inputs.front() = nest.output;
      nest.open_extents |= only(0);
    }
    const KernelPtr kernel = compile(nest, tiling, options.epilogue);
    if (!kernel) return ::testing::AssertionFailure() << declined << ": " << describe(nest);
    return computes_many_sizes(*kernel, nest, tiling, random, tolerance, options);
  }
  ::testing::AssertionResult generates(const Nest& nest, double tolerance = 0) {
    return generates(nest, tiling_for(nest), tolerance);
  }

  // Each axis in turn takes every extent, while the others stay small.
  ::testing::AssertionResult generates_every_extent(Nest nest, const Tiling& tiling) {
    nest.open_extents = only(nest.rank()) - 1;
    const auto open = [&](Operand& operand) {
      for_each_axis(operand.strided_axes(), [&](int axis) {
        if (operand.strides[axis] != item_size(operand.dtype)) operand.open_strides |= only(axis);
      });
    };
    std::ranges::for_each(nest.inputs, open);
    open(nest.output);
    const KernelPtr kernel = compile(nest, tiling);
    if (!kernel) return ::testing::AssertionFailure() << declined;
    for (int axis = 0; axis < nest.rank(); ++axis) {
      for (int64_t extent = 1; extent <= nest.extents[axis]; ++extent) {
        Dims extents;
        for (const int64_t most : nest.extents)
          extents.push_back(between(random, 1, std::min<int64_t>(most, 7)));
        extents[axis] = extent;
        auto result = computes_with(*kernel, nest, tiling, extents, random);
        if (!result) return result;
      }
    }
    return ::testing::AssertionSuccess();
  }

  Random random{static_cast<uint64_t>(GetParam())};
  int dense_axis = -1;
  std::string declined;
};

TEST_P(OpenSizes, EveryRemainderOfAProduct) {
  const int scale = GetParam() == Isa::kAvx512 ? 2 : 1;
  for (const std::vector<int>& unroll : {std::vector{6, 2 * scale, 4}, {6 * scale, 2, 2}}) {
    ASSERT_TRUE(generates_every_extent(
        matrix_product(kFloat32, 26, 70 * scale, 9, false),
        {.vector_axis = 1, .vector_bytes = 64, .unroll = unroll, .lookahead_entries = 1}));
  }
  ASSERT_TRUE(generates_every_extent(
      matrix_product(kFloat32, 9, 5, 70, true),
      {.vector_axis = 2, .vector_bytes = 64, .unroll = {3, 2, 2}, .partial_sums = 2}));
}

TEST_P(OpenSizes, EveryRemainderOfATransposition) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    const int64_t item = item_size(dtype);
    const Nest nest{{20, 70},
                    {{dtype, false, {item, 20 * item}}},
                    {dtype, false, {70 * item, item}},
                    load_body(dtype)};
    ASSERT_TRUE(
        generates_every_extent(nest, {.vector_axis = 1, .vector_bytes = 64, .unroll = {4, 2}}));
    ASSERT_TRUE(
        generates_every_extent(nest, {.vector_axis = 0, .vector_bytes = 32, .unroll = {1, 8}}));
  }
}

TEST_P(OpenSizes, SumsOfProducts) {
  for (int trial = 0; trial < trials(120); ++trial) {
    const DType dtype = any_of(random, kLaneTypes);
    ASSERT_TRUE(generates(nest_of(product_body(dtype), {dtype, dtype}, dtype))) << trial;
  }
}

TEST_P(OpenSizes, EveryFold) {
  for (int trial = 0; trial < trials(120); ++trial) {
    const DType dtype =
        any_of(random, one_in(random, 2) ? std::span<const DType>(kLaneTypes) : kExactTypes);
    const auto fold = static_cast<Fold>(between(random, 0, is_complex(dtype) ? 1 : 3));
    Expr body = load_body(dtype);
    body.cast(body.root(), dtype);
    Nest nest = nest_of(body, {dtype}, dtype, fold == Fold::kProduct ? 40 : 600);
    nest.fold = fold;
    if (!lane_type(nest.body, nest.inputs, nest.output, false)) continue;
    ASSERT_TRUE(generates(nest)) << trial;
  }
}

TEST_P(OpenSizes, MapsBetweenAllTypes) {
  for (int trial = 0; trial < trials(200); ++trial) {
    const bool complex = one_in(random, 6);
    const auto stored = [&] {
      return any_of(random,
                    complex ? std::span(kLaneTypes).last(2) : std::span<const DType>(kRealTypes));
    };
    const DType dtype = carrier_of(stored());
    Expr body = product_body(dtype);
    const bool takes_part = complex && one_in(random, 2);
    if (takes_part) body.apply(Pointwise::kImag, real_of(dtype), body.root());
    const DType output = takes_part ? body.dtype() : stored();
    const Nest nest = without_folds(nest_of(body, {stored(), stored()}, output, 300));
    ASSERT_TRUE(generates(nest)) << trial;
  }
}

TEST_P(OpenSizes, CopiesAndWorksInPlace) {
  for (int trial = 0; trial < trials(100); ++trial) {
    const DType dtype = any_of(random, kLaneTypes);
    const bool in_place = one_in(random, 2);
    const Nest nest = without_folds(
        nest_of(in_place ? product_body(dtype) : load_body(dtype), {dtype, dtype}, dtype));
    ASSERT_TRUE(generates(nest, tiling_for(nest), 0, {.in_place = in_place})) << trial;
  }
}

// With many inputs, pointers live in memory. The remainder of floats is a call, which loses masks.
TEST_P(OpenSizes, ManyInputsAndCalls) {
  for (int trial = 0; trial < trials(25); ++trial) {
    std::vector<DType> inputs(between(random, 2, 15));
    for (DType& input : inputs) input = any_of(random, kRealTypes);
    Expr body = load_body(kFloat32);
    for (int i = 1; i < std::ssize(inputs); ++i) {
      const int sum = body.root();
      body.apply(i == 1 ? Pointwise::kMod : Pointwise::kAdd, kFloat32, sum, body.load(i, kFloat32));
    }
    ASSERT_TRUE(generates(without_folds(nest_of(body, inputs, kFloat32, 150)))) << trial;
  }
}

TEST_P(OpenSizes, IndexOperands) {
  for (int trial = 0; trial < trials(60); ++trial) {
    Nest nest = nest_of(product_body(kInt32), {kInt32, kInt32}, kInt32);
    nest.inputs[0] = random_operand(random, kInt32, nest.extents, std::vector(nest.rank(), true));
    nest.inputs[0].is_index = true;
    ASSERT_TRUE(generates(nest)) << trial;
  }
}

TEST_P(OpenSizes, Gathers) {
  for (int trial = 0; trial < trials(100); ++trial) {
    const DType dtype = any_of(random, kLaneTypes);
    Nest nest = nest_of(product_body(dtype), {dtype, dtype}, dtype, 200);
    if (one_in(random, 2)) nest = without_folds(nest);
    for (int64_t count = between(random, 1, 2); count > 0; --count) {
      const AxisSet spared = dense_axis >= 0 && one_in(random, 2) ? only(dense_axis) : 0;
      add_lookup(random, nest, one_in(random, 3) ? 1 : 0, random_axes(random, nest) & ~spared);
    }
    ASSERT_TRUE(generates(nest)) << trial;
  }
}

TEST_P(OpenSizes, Scatters) {
  for (int trial = 0; trial < trials(100); ++trial) {
    const DType dtype = any_of(random, kLaneTypes);
    Nest nest = nest_of(load_body(dtype), {dtype}, dtype, 200);
    const AxisSet repeating = random_axes(random, nest);
    std::vector<bool> moves(nest.rank(), true);
    for_each_axis(repeating, [&](int axis) { moves[axis] = false; });
    nest.output = random_operand(random, dtype, nest.extents, moves, {false, dense_axis});
    add_lookup(random, nest, 1, repeating);
    ASSERT_TRUE(generates(nest)) << trial;
  }
}

TEST_P(OpenSizes, Epilogues) {
  for (int trial = 0; trial < trials(80); ++trial) {
    const DType dtype = one_in(random, 2) ? kFloat32 : kFloat64;
    Nest nest = nest_of(product_body(dtype), {dtype, dtype}, one_in(random, 3) ? kFloat32 : dtype);
    nest.may_accumulate = false;
    std::vector<bool> moves;
    for (int axis = 0; axis < nest.rank(); ++axis)
      moves.push_back(!nest.folds(axis) && !one_in(random, 3));
    nest.inputs.push_back(random_operand(random, any_of(random, std::array{dtype, kFloat16, kInt8}),
                                         nest.extents, moves, {false, dense_axis}));
    const Tiling tiling = tiling_for(nest);
    if (tiling.vector_axis < 0 || nest.folds(tiling.vector_axis) ||
        std::popcount(nest.output.axes()) == nest.rank())
      continue;
    Expr epilogue;
    const int sum = epilogue.load(3, dtype);
    epilogue.apply(Pointwise::kMax, dtype, sum, epilogue.load(2, dtype));
    ASSERT_TRUE(generates(nest, tiling, 0, {.epilogue = &epilogue})) << trial;
  }
}

// Such stores fault unless they are aligned, and the last vector's must be an ordinary one.
TEST_P(OpenSizes, StreamsWholeVectors) {
  constexpr int64_t kRows = 3;
  constexpr int64_t kRowItems = 96;
  const Operand rows{.dtype = kFloat32, .strides = {4, 4}, .open_strides = only(0)};
  const Nest nest{.extents = {kRows, kRowItems},
                  .inputs = {rows},
                  .output = rows,
                  .body = load_body(kFloat32),
                  .open_extents = only(1)};
  const KernelPtr kernel = compile(
      nest, {.vector_axis = 1, .vector_bytes = 64, .unroll = {2, 2}, .stream_output = true});
  std::vector<float> input(kRows * kRowItems);
  std::iota(input.begin(), input.end(), 1);
  for (int64_t columns = 1; columns <= kRowItems; ++columns) {
    alignas(64) std::array<float, kRows * kRowItems> output{};
    const std::array pointers = {reinterpret_cast<char*>(input.data()),
                                 reinterpret_cast<char*>(output.data())};
    (*kernel->with_sizes(Dims{columns, 4 * kRowItems, 4 * kRowItems}))(pointers.data(), false);
    for (int64_t i = 0; i < std::ssize(output); ++i)
      ASSERT_EQ(output[i], i % kRowItems < columns ? input[i] : 0) << columns;
  }
}

TEST_P(OpenSizes, CountsIterationsExactly) {
  Nest nest = matrix_product(kFloat32, 100, 16, 100, false);
  nest.open_extents = only(0) | only(2);
  const KernelPtr kernel = compile(
      nest, {.vector_axis = 1, .vector_bytes = 32, .unroll = {6, 2, 4}, .lookahead_entries = 1});
  EXPECT_EQ(kernel->with_sizes(Dims{60, 41})->iterations(), 10 * (10 + 1));
}

TEST_P(OpenSizes, SizedKernelKeepsTheCodeAlive) {
  const Nest nest = matrix_product(kFloat32, 7, 19, 5, false);
  Nest open = nest;
  open.open_extents = only(1);
  const KernelPtr kernel = compile(open, {.vector_axis = 1})->with_sizes(Dims{19});
  const KernelPtr other = compile(matrix_product(kFloat64, 3, 3, 3, true), {});
  EXPECT_TRUE(computes(*kernel, nest, random));
}

INSTANTIATE_TEST_SUITE_P(Isas, OpenSizes, ::testing::Values(Isa::kAvx2, Isa::kAvx512),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace einjit::jit::testing

#endif
