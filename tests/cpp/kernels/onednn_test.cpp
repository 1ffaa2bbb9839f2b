#include <thread>

#include "tests/cpp/kernels/nest_testing.h"

#ifdef EINJIT_HAVE_ONEDNN

#include "jit/onednn/convolution.h"
#include "jit/onednn/library.h"

namespace einjit::jit::testing {
namespace {

constexpr DType kFloat = DType::kFloat32;

class OneDnn : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!onednn_status().starts_with("3.")) GTEST_SKIP() << "oneDNN is " << onednn_status();
  }

  std::string declined_;
  Random random_{1};
};

// Axes 0 to 2 are those of a matrix product; each further one is missing from one operand or none.
Nest random_matmul(Random& random) {
  const Dims extents = random_extents(random, static_cast<int>(between(random, 3, 5)), 12000);
  std::vector<int64_t> lacking = {1, 0, 2};
  while (lacking.size() < extents.size()) lacking.push_back(between(random, 0, 3));
  const auto operand = [&](int64_t index, int64_t dense_axis) {
    std::vector<bool> moves;
    for (const int64_t absent : lacking) moves.push_back(absent != index);
    return random_operand(random, kFloat, extents, moves,
                          {one_in(random, 4), static_cast<int>(dense_axis)});
  };
  return {.extents = extents,
          .inputs = {operand(0, 2 * between(random, 0, 1)), operand(1, between(random, 1, 2))},
          .output = operand(2, between(random, 0, 1)),
          .body = product_body(kFloat),
          .may_accumulate = one_in(random, 2)};
}

TEST_F(OneDnn, RandomProducts) {
  int compiled = 0;
  for (int trial = 0; trial < 200; ++trial) {
    const Nest nest = random_matmul(random_);
    const KernelPtr kernel = compile_onednn(nest, host_target(1), declined_);
    if (!kernel) continue;
    ++compiled;
    EXPECT_EQ(kernel->backend(), Backend::kOneDnn);
    ASSERT_TRUE(computes(*kernel, nest, random_));
  }
  EXPECT_GT(compiled, 50);
}

// Its axes are the batch, the groups, the kernels, the channels, and two positions and their taps.
Nest random_convolution(Random& random) {
  const auto either = [&](int64_t extent) { return one_in(random, 2) ? 1 : extent; };
  const int64_t taps = between(random, 2, 3);
  const Dims extents = {either(2), either(3), either(16), either(8), 4, 5, taps, taps};
  const int64_t stride = between(random, 1, taps - 1);
  const int64_t dilation = stride > 1 ? 1 : between(random, 1, 2);
  const auto strides_of = [&](const Dims& shape) {
    return dense_strides(shape, item_size(kFloat),
                         one_in(random, 2) ? std::vector{0, 3, 4, 1, 2} : std::vector<int>{});
  };
  const int64_t span = ((taps - 1) * dilation) + 1;
  const Dims x =
      strides_of({extents[0], extents[1], extents[3], 3 * stride + span, 4 * stride + span});
  const Dims w = strides_of({extents[1], extents[2], extents[3], taps, taps});
  const Dims y = strides_of({extents[0], extents[1], extents[2], 4, 5});
  return {.extents = extents,
          .inputs = {{kFloat,
                      false,
                      {x[0], x[1], 0, x[2], stride * x[3], stride * x[4], dilation * x[3],
                       dilation * x[4]}},
                     {kFloat, false, {0, w[0], w[1], w[2], 0, 0, w[3], w[4]}}},
          .output = {kFloat, false, {y[0], y[1], y[2], 0, y[3], y[4], 0, 0}},
          .body = product_body(kFloat)};
}

TEST_F(OneDnn, RandomConvolutions) {
  int compiled = 0;
  for (int trial = 0; trial < 40; ++trial) {
    const Nest nest = random_convolution(random_);
    const auto form = onednn::convolution_form(nest, host_target(1));
    const KernelPtr kernel = form ? onednn::compile_convolution(nest, *form, declined_) : nullptr;
    if (!kernel) continue;
    ++compiled;
    ASSERT_TRUE(computes(*kernel, nest, random_));
  }
  EXPECT_GT(compiled, 20);
}

TEST_F(OneDnn, TakesHalfTypesOnlyWhereTheyAreNative) {
  for (const DType dtype : {DType::kBFloat16, DType::kFloat16}) {
    Nest nest = matrix_product(dtype, 19, 37, 45, false);
    nest.output = matrix_product(kFloat, 19, 37, 45, false).output;
    nest.body = product_body(kFloat);
    const bool is_native =
        dtype == DType::kBFloat16 ? cpu().multipliers.bfloat16 : cpu().multipliers.float16;
    EXPECT_EQ(has_onednn_form(nest, host_target(1)), is_native && config().isa == Isa::kAvx512);
    if (const KernelPtr kernel = compile_onednn(nest, host_target(1), declined_)) {
      EXPECT_TRUE(computes(*kernel, nest, random_));
    }
  }
}

TEST_F(OneDnn, DeclinesDoublesAndSaysWhy) {
  EXPECT_EQ(
      compile_onednn(matrix_product(DType::kFloat64, 8, 8, 8, false), host_target(1), declined_),
      nullptr);
  EXPECT_NE(declined_.find("types"), std::string::npos);
}

TEST_F(OneDnn, PutsTheOpenMpSettingBack) {
  const OpenMp& openmp = onednn::library().openmp;
  if (!openmp) GTEST_SKIP() << "this oneDNN does not use OpenMP";
  const int before = openmp.max_threads();
  openmp.set_max_threads(3);
  const Nest nest = matrix_product(kFloat, 20, 20, 20, false);
  EXPECT_TRUE(computes(*compile_onednn(nest, host_target(1), declined_), nest, random_));
  EXPECT_EQ(openmp.max_threads(), 3);
  openmp.set_max_threads(before);
}

TEST_F(OneDnn, OutlivesItsCreatorAndServesSeveralCallers) {
  const Nest nest = matrix_product(kFloat, 30, 40, 20, true);
  KernelPtr kernel;
  std::jthread([&] { kernel = compile_onednn(nest, host_target(1), declined_); }).join();
  ASSERT_NE(kernel, nullptr) << declined_;
  std::vector<std::jthread> callers;
  for (int seed = 0; seed < 3; ++seed) {
    callers.emplace_back([&, seed] {
      Random random(seed);
      for (int call = 0; call < 3; ++call) EXPECT_TRUE(computes(*kernel, nest, random));
    });
  }
}

}  // namespace
}  // namespace einjit::jit::testing

#endif
