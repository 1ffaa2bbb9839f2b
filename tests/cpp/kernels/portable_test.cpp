#include "jit/plan/kernel_cache.h"
#include "tests/cpp/kernels/open_testing.h"
#include "tests/cpp/trials.h"

namespace einjit::jit::testing {
namespace {

DType any_dtype(Random& random) { return static_cast<DType>(between(random, 0, kDTypeCount - 1)); }

::testing::AssertionResult portable_computes(const Nest& nest, Random& random,
                                             int vector_axis = -1) {
  return computes(*compile_portable(nest, {.vector_axis = vector_axis}), nest, random);
}

class PortableProduct : public ::testing::TestWithParam<DType> {};

TEST_P(PortableProduct, RandomNests) {
  const DType dtype = GetParam();
  Random random(static_cast<int>(dtype));
  for (int trial = 0; trial < trials(150); ++trial) {
    const int rank = static_cast<int>(between(random, 0, 6));
    const int axis = static_cast<int>(between(random, -1, rank - 1));
    const Nest nest = random_nest(random, product_body(dtype), {dtype, dtype}, dtype,
                                  random_extents(random, rank, 1500), {one_in(random, 2), axis});
    ASSERT_TRUE(portable_computes(nest, random, one_in(random, 2) ? axis : -1));
  }
}

TEST_P(PortableProduct, EveryHeightWithTails) {
  Random random(1);
  const int64_t lanes = 16 / item_size(GetParam());
  for (int64_t rows = 1; rows <= 9; ++rows) {
    ASSERT_TRUE(
        portable_computes(matrix_product(GetParam(), rows, 8 * lanes - 1, 3, false), random, 1));
    ASSERT_TRUE(
        portable_computes(matrix_product(GetParam(), rows, 5, 6 * lanes - 1, true), random, 2));
  }
}

TEST_P(PortableProduct, SumsOfSeveralPieces) {
  Random random(5);
  const DType dtype = GetParam();
  ASSERT_TRUE(portable_computes(matrix_product(dtype, 2, 5, 2100, false), random, 1));
  ASSERT_TRUE(portable_computes(matrix_product(dtype, 5, 1, 2101, true), random, 2));
  for (int trial = 0; trial < 8; ++trial) {
    const Nest nest = random_nest(random, product_body(dtype), {dtype, dtype}, dtype, {3, 5, 7, 33},
                                  {one_in(random, 2)});
    ASSERT_TRUE(portable_computes(nest, random));
  }
}

INSTANTIATE_TEST_SUITE_P(Types, PortableProduct,
                         ::testing::Values(DType::kBool, DType::kInt8, DType::kUInt16,
                                           DType::kInt32, DType::kInt64, DType::kFloat32,
                                           DType::kFloat64, DType::kComplex64, DType::kComplex128),
                         [](const auto& info) { return std::string(name_of(info.param)); });

TEST(Portable, ProductKeepsTheSignOfZero) {
  float left[8] = {-1, -1, -1, -1, -1, -1, -1, -1};
  float right[8] = {};
  const Operand dense{DType::kFloat32, false, {4}};
  const Nest nest{{8}, {dense, dense}, dense, product_body(DType::kFloat32)};
  char* pointers[] = {reinterpret_cast<char*>(left), reinterpret_cast<char*>(right),
                      reinterpret_cast<char*>(left)};
  (*compile_portable(nest, {}))(pointers, false);
  for (const float value : left) EXPECT_TRUE(value == 0 && std::signbit(value));
}

TEST(Portable, CopiesBetweenAllTypesAndLayouts) {
  Random random(2);
  for (int trial = 0; trial < trials(500); ++trial) {
    const DType from = any_dtype(random);
    const DType to = one_in(random, 2) ? from : promote(from, any_dtype(random));
    const Dims extents = random_extents(random, static_cast<int>(between(random, 0, 4)), 3000);
    const std::vector<bool> all(extents.size(), true);
    Nest nest{.extents = extents,
              .inputs = {random_operand(random, from, extents, all, {one_in(random, 3)})},
              .output = random_operand(random, to, extents, all, {one_in(random, 3)})};
    nest.inputs[0].swapped = one_in(random, 5);
    nest.output.swapped = one_in(random, 5);
    nest.body.load(0, carrier_of(one_in(random, 2) ? from : to));
    ASSERT_TRUE(portable_computes(nest, random));
  }
}

TEST(Portable, FoldsAlongAnyAxes) {
  Random random(3);
  for (int trial = 0; trial < trials(400); ++trial) {
    const DType stored = any_dtype(random);
    Expr body;
    body.load(0, carrier_of(stored));
    Nest nest = random_nest(random, body, {stored}, body.dtype(),
                            random_extents(random, static_cast<int>(between(random, 1, 4)), 4000),
                            {one_in(random, 3)});
    nest.fold = static_cast<Fold>(between(random, 0, 3));
    ASSERT_TRUE(portable_computes(nest, random));
  }
}

TEST(Portable, SumsMoreBlocksThanOneRun) {
  Random random(6);
  Expr body;
  body.load(0, DType::kInt64);
  // Rows that overlap keep the operand small, and its loops from merging.
  const Nest nest{{300, 2, 257},
                  {{DType::kInt64, false, {24, 8, 8}}},
                  {DType::kInt64, false, {0, 257 * 8, 8}},
                  body};
  ASSERT_TRUE(portable_computes(nest, random));
}

// where(a < b, half(a * 2), c), with every kind of node.
Expr mixed_body() {
  constexpr DType kReal = DType::kFloat64;
  Expr body;
  const int a = body.load(0, kReal);
  const int less = body.apply(Pointwise::kLt, DType::kBool, a, body.load(1, kReal));
  const int two = body.add(
      {.kind = ExprNode::Kind::kConstant, .dtype = kReal, .bits = {std::bit_cast<uint64_t>(2.0)}});
  const int half = body.cast(body.apply(Pointwise::kMul, kReal, a, two), DType::kFloat16);
  const int chosen = body.cast(half, kReal);
  body.apply(Pointwise::kWhere, kReal, less, chosen, body.load(2, kReal));
  return body;
}

TEST(Portable, EvaluatesMixedBodies) {
  Random random(4);
  for (int trial = 0; trial < trials(150); ++trial) {
    Nest nest = random_nest(
        random, mixed_body(), {DType::kInt16, DType::kFloat64, DType::kBFloat16},
        one_in(random, 2) ? DType::kFloat64 : DType::kFloat32,
        random_extents(random, static_cast<int>(between(random, 0, 3)), 2000), {one_in(random, 2)});
    nest.inputs[0].swapped = one_in(random, 2);
    ASSERT_TRUE(portable_computes(nest, random));
  }
}

TEST(Portable, BodyTooLargeForTheStackUsesScratch) {
  constexpr int kLive = 600;
  Expr body;
  for (int i = 0; i < kLive; ++i) body.load(0, DType::kFloat64);
  for (int i = 0; i < kLive - 1; ++i) body.apply(Pointwise::kAdd, DType::kFloat64, i, body.root());
  const Operand dense{DType::kFloat64, false, {8}};
  const Nest nest{{37}, {dense}, dense, body};
  const KernelPtr kernel = compile_portable(nest, {});
  Random random(5);
  EXPECT_GT(kernel->scratch_bytes(), 0);
  EXPECT_TRUE(computes(*kernel, nest, random));

  Nest open = nest;
  open.open_extents = only(0);
  EXPECT_TRUE(computes_many_sizes(*compile_portable(open, {}), open, {}, random));
}

TEST(Portable, TakesOpenSizes) {
  Random random(7);
  for (int trial = 0; trial < trials(150); ++trial) {
    const DType dtype = carrier_of(any_dtype(random));
    const int rank = static_cast<int>(between(random, 1, 4));
    Nest nest = random_nest(random, product_body(dtype), {dtype, dtype}, dtype,
                            random_extents(random, rank, 400), {one_in(random, 2)});
    if (one_in(random, 3)) add_lookup(random, nest, 0, random_axes(random, nest));
    Tiling tiling{.vector_axis = rank - 1, .prefetch = {64, 64}};
    open_at_random(random, nest, tiling);
    ASSERT_TRUE(computes_many_sizes(*compile_portable(nest, tiling), nest, tiling, random));
  }
}

TEST(KernelCache, SharesKernelsWhateverOpenSizesHold) {
  const Target target = host_target(1);
  const auto kernel_of = [&](int64_t depth, AxisSet open_extents) {
    Nest nest = matrix_product(DType::kFloat32, 5, 8, depth, false);
    nest.open_extents = open_extents;
    nest.inputs[0].open_strides = only(0);
    return kernel_for(nest, {.prefetch = {8 * depth}, .open_prefetch = 1}, target, false);
  };
  const KernelPtr kernel = kernel_of(30, only(2));
  EXPECT_EQ(kernel_of(60, only(2)), kernel);
  EXPECT_NE(kernel_of(30, 0), kernel);
  EXPECT_NE(kernel_of(30, only(1) | only(2)), kernel);
}

}  // namespace
}  // namespace einjit::jit::testing
