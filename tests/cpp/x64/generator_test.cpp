#include "tests/cpp/kernels/nest_testing.h"

#ifdef EINJIT_HAVE_XBYAK

namespace einjit::jit::testing {
namespace {

using enum DType;
constexpr std::array kLaneTypes = {kFloat32, kFloat64, kComplex64, kComplex128};

template <class List>
auto any_of(Random& random, const List& list) {
  return list[between(random, 0, std::ssize(list) - 1)];
}

// Any tiling at all must give the nest's meaning, not only those that the scheduler likes.
Tiling random_tiling(Random& random, const Nest& nest) {
  Tiling tiling{.vector_axis = static_cast<int>(between(random, -1, nest.rank() - 1)),
                .vector_bytes = 16 << between(random, 0, 2),
                .unroll = std::vector<int>(nest.rank(), 1),
                .partial_sums = one_in(random, 4) ? 2 : 1,
                .interleave = static_cast<int>(between(random, 1, 4))};
  int sums = tiling.partial_sums * (is_complex(nest.body.dtype()) ? 2 : 1);
  for (int axis = nest.rank() - 1; axis >= 0; --axis) {
    tiling.unroll[axis] =
        static_cast<int>(between(random, 1, nest.folds(axis) ? 4 : std::min(5, 12 / sums)));
    if (!nest.folds(axis)) sums *= tiling.unroll[axis];
  }
  if (one_in(random, 4))
    tiling.prefetch.assign(nest.inputs.size() + 1, 256 << between(random, 0, 8));
  return tiling;
}

class Generator : public ::testing::TestWithParam<Isa> {
 protected:
  void SetUp() override {
    if (cpu().widest_isa < GetParam()) GTEST_SKIP() << "this CPU lacks " << name_of(GetParam());
  }

  Nest nest_of(const Expr& body, const std::vector<DType>& inputs, DType output,
               int64_t points = 700) {
    const int rank = static_cast<int>(between(random, 0, 4));
    return random_nest(random, body, inputs, output, random_extents(random, rank, points),
                       {one_in(random, 3), static_cast<int>(between(random, -1, rank - 1))});
  }

  Nest without_folds(Nest nest) {
    nest.output = random_operand(random, nest.output.dtype, nest.extents,
                                 std::vector<bool>(nest.rank(), true), {one_in(random, 3)});
    nest.may_accumulate = false;
    return nest;
  }

  ::testing::AssertionResult generates(const Nest& nest, double tolerance = 0) {
    const Tiling tiling = random_tiling(random, nest);
    std::string declined;
    const KernelPtr kernel = compile_xbyak(nest, tiling, GetParam(), declined);
    if (!kernel) return ::testing::AssertionFailure() << declined << ": " << describe(nest);
    return computes(*kernel, nest, random, tolerance)
           << "\nvector axis " << tiling.vector_axis << " of " << tiling.vector_bytes << " bytes";
  }

  Random random{static_cast<uint64_t>(GetParam())};
};

TEST_P(Generator, SumsOfProducts) {
  for (int trial = 0; trial < 800; ++trial) {
    const DType dtype = any_of(random, kLaneTypes);
    ASSERT_TRUE(generates(nest_of(product_body(dtype), {dtype, dtype}, dtype)));
  }
}

TEST_P(Generator, EveryFold) {
  for (int trial = 0; trial < 400; ++trial) {
    const DType dtype = any_of(random, kLaneTypes);
    const auto fold = static_cast<Fold>(between(random, 0, is_complex(dtype) ? 1 : 3));
    Expr body;
    body.load(0, dtype);
    Nest nest = nest_of(body, {dtype}, dtype, fold == Fold::kProduct ? 20 : 700);
    nest.fold = fold;
    ASSERT_TRUE(generates(nest, fold == Fold::kProduct ? 1e-3 : 0));
  }
}

TEST_P(Generator, CopiesAndTransposes) {
  constexpr std::array kTypes = {kInt32, kUInt64, kFloat32, kFloat64, kComplex64, kComplex128};
  for (int trial = 0; trial < 500; ++trial) {
    const DType dtype = any_of(random, kTypes);
    Expr body;
    body.load(0, dtype);
    ASSERT_TRUE(generates(without_folds(nest_of(body, {dtype}, dtype))));
  }
}

TEST_P(Generator, ConvertsWhileLoadingAndStoring) {
  constexpr std::array kSources = {kBool,  kInt8,    kUInt8,    kInt16,   kUInt16,
                                   kInt32, kFloat16, kBFloat16, kFloat32, kFloat64};
  constexpr std::array kResults = {kFloat16, kBFloat16, kFloat32, kFloat64};
  for (int trial = 0; trial < 600; ++trial) {
    const bool complex = one_in(random, 5);
    const auto either = [&](DType single) { return one_in(random, 2) ? single : widened(single); };
    const DType result = complex ? either(kComplex64) : any_of(random, kResults);
    const DType dtype = is_half(result) ? kFloat32 : either(complex ? kComplex64 : kFloat32);
    const auto source = [&] { return complex ? either(kComplex64) : any_of(random, kSources); };
    ASSERT_TRUE(
        generates(without_folds(nest_of(product_body(dtype), {source(), source()}, result))));
  }
}

// Many inputs and values alive at once, so that pointers and vectors both spill.
TEST_P(Generator, LongPointwiseChains) {
  using enum Pointwise;
  constexpr std::array kModes = {kAdd,  kSub,  kMax,   kMin,       kAbs,     kNeg,
                                 kSign, kRelu, kFloor, kSwitchGt0, kAbsGrad, kCondLeqMov};
  for (int trial = 0; trial < 60; ++trial) {
    const DType dtype = one_in(random, 2) ? kFloat32 : kFloat64;
    const std::vector<DType> inputs(between(random, 1, 20), dtype);
    Expr body;
    std::vector<int> values;
    for (int i = 0; i < std::ssize(inputs); ++i) values.push_back(body.load(i, dtype));
    for (int i = 0; i < 50; ++i) {
      const Pointwise mode = one_in(random, 6) ? kWhere : any_of(random, kModes);
      std::array<int, 3> args = {-1, -1, -1};
      for (int arg = 0; arg < arity_of(mode); ++arg) args[arg] = any_of(random, values);
      if (mode == kWhere) args[0] = body.apply(kLt, kBool, args[0], any_of(random, values));
      values.push_back(body.apply(mode, dtype, args[0], args[1], args[2]));
    }
    for (const int value : values) body.apply(kAdd, dtype, body.root(), value);
    const bool compares = one_in(random, 4);
    if (compares) body.apply(kGe, kBool, body.root(), 0);
    ASSERT_TRUE(generates(without_folds(nest_of(body, inputs, compares ? kBool : dtype, 60))));
  }
}

TEST_P(Generator, DeclinesWhatItsLanesCannotHold) {
  std::string declined;
  EXPECT_EQ(compile_xbyak(matrix_product(kInt64, 4, 4, 4, false), {}, GetParam(), declined),
            nullptr);
  EXPECT_NE(declined, "");
}

INSTANTIATE_TEST_SUITE_P(Isas, Generator, ::testing::Values(Isa::kAvx2, Isa::kAvx512),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace einjit::jit::testing

#endif
