#include "jit/kernel/lane_type.h"
#include "jit/kernel/loops.h"
#include "tests/cpp/trials.h"
#include "tests/cpp/x64/generator_testing.h"

#ifdef EINJIT_HAVE_XBYAK

namespace einjit::jit::testing {
namespace {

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

  ::testing::AssertionResult generates(const Nest& nest, double tolerance = 0,
                                       Values values = Values::kSmall) {
    const Tiling tiling = random_tiling(random, nest);
    std::string declined;
    const KernelPtr kernel = compile_xbyak(nest, tiling, GetParam(), declined);
    if (!kernel) return ::testing::AssertionFailure() << declined << ": " << describe(nest);
    return computes(*kernel, nest, random, tolerance, values)
           << "\nvector axis " << tiling.vector_axis << " of " << tiling.vector_bytes << " bytes";
  }

  // Brief work on bytes is left to the portable kernels.
  ::testing::AssertionResult is_exact(const Nest& nest, Values values = Values::kEdges) {
    const bool is_on_bytes = item_size(nest.output.dtype) == 1 && item_size(nest.body.dtype()) == 1;
    if (is_on_bytes && !lane_type(nest.body, nest.inputs, nest.output, false))
      return ::testing::AssertionSuccess();
    return generates(nest, 0, values);
  }

  Nest row_of(const Expr& body, const std::vector<DType>& inputs, DType output) {
    const Dims extents = {between(random, 100, 200)};
    Nest nest{.extents = extents, .output = {output, false, {item_size(output)}}, .body = body};
    for (const DType dtype : inputs) nest.inputs.push_back({dtype, false, {item_size(dtype)}});
    return nest;
  }

  Random random{static_cast<uint64_t>(GetParam())};
};

TEST_P(Generator, SumsOfProducts) {
  for (int trial = 0; trial < trials(800); ++trial) {
    const DType dtype = any_of(random, kLaneTypes);
    ASSERT_TRUE(generates(nest_of(product_body(dtype), {dtype, dtype}, dtype)));
  }
}

// Here words are compared with the elements that they hold, on every way to multiply them.
TEST_P(Generator, DotProducts) {
  const Multipliers has = GetParam() == cpu().widest_isa ? cpu().multipliers : Multipliers();
  constexpr std::array<Dot, 5> kDots = {
      {{kInt8, kInt8}, {kInt8, kUInt8}, {kUInt8, kInt8}, {kUInt8, kUInt8}, {kBFloat16, kBFloat16}}};
  for (int trial = 0; trial < trials(300); ++trial) {
    const Dot dot = any_of(random, kDots);
    const bool of_bytes = is_byte(dot.left);
    Expr body;
    int left = body.load(0, dot.sum());
    if (of_bytes && one_in(random, 2))
      left = body.apply(Pointwise::kXor, kInt32, left, body.integer(0x80808080, kInt32));
    body.apply(Pointwise::kMul, dot.sum(), left, body.load(1, dot.sum()));
    Nest words = nest_of(body, {dot.sum(), dot.sum()}, dot.sum());
    words.dot = dot;
    words.may_accumulate = true;
    Tiling tiling = random_tiling(random, words);
    tiling.has_dot_instruction =
        one_in(random, 2) && (of_bytes ? has.bytes && dot.left != dot.right : has.bfloat16);
    std::string declined;
    const KernelPtr kernel = compile_xbyak(words, tiling, GetParam(), declined);
    ASSERT_TRUE(kernel) << declined;
    const Values values = of_bytes ? Values::kEdges : Values::kSmall;
    ASSERT_TRUE(computes(*kernel, in_elements(words), random, 0, values));
    ASSERT_TRUE(computes(*compile_portable(words, tiling), in_elements(words), random, 0, values));
  }
}

// This much can be checked on a processor that lacks them.
TEST(DotInstructions, AreAssembled) {
  for (const auto& [dot, isa] :
       {std::pair(Dot{kInt8, kUInt8}, Isa::kAvx2), std::pair(Dot{kUInt8, kInt8}, Isa::kAvx512),
        std::pair(Dot{kInt8, kInt8}, Isa::kAvx512),
        std::pair(Dot{kBFloat16, kBFloat16}, Isa::kAvx512)}) {
    Nest nest = matrix_product(dot.sum(), 7, 37, 9, false);
    nest.dot = dot;
    const Tiling tiling = {.vector_axis = 1,
                           .vector_bytes = 64,
                           .unroll = {6, 2, 2},
                           .has_dot_instruction = dot != Dot{kInt8, kInt8}};
    std::string declined;
    EXPECT_TRUE(compile_xbyak(nest, tiling, isa, declined)) << declined;
  }
}

TEST_P(Generator, AChoiceByAnIndexThatIsKnown) {
  Expr body;
  const int is_first =
      body.apply(Pointwise::kEq, kBool, body.load(0, kInt32), body.integer(0, kInt32));
  const int packed = body.load(1, kInt32);
  const int low = body.apply(Pointwise::kAnd, kInt32, packed, body.integer(15, kInt32));
  const int high = body.apply(Pointwise::kShiftRight, kInt32, packed, body.integer(4, kInt32));
  body.apply(Pointwise::kWhere, kInt32, is_first, low, high);
  for (int trial = 0; trial < trials(200); ++trial) {
    Nest nest = nest_of(body, {kInt32, kUInt8}, kInt32);
    if (nest.rank() == 0) continue;
    const auto axis = static_cast<int>(between(random, 0, nest.rank() - 1));
    nest.extents[axis] = std::min(nest.extents[axis], between(random, 2, 4));
    nest.inputs[0] = {.strides = Dims(nest.rank()), .is_index = true, .starts_at_zero = true};
    nest.inputs[0].dtype = kInt32;
    nest.inputs[0].strides[axis] = 4;
    Tiling tiling = random_tiling(random, nest);
    tiling.variants = axis == tiling.vector_axis ? 0 : only(axis);
    std::string declined;
    const KernelPtr kernel = compile_xbyak(nest, tiling, GetParam(), declined);
    ASSERT_TRUE(kernel) << declined;
    ASSERT_TRUE(computes(*kernel, nest, random, 0, Values::kEdges));
  }
}

TEST_P(Generator, EveryFold) {
  for (int trial = 0; trial < trials(400); ++trial) {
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
  for (int trial = 0; trial < trials(500); ++trial) {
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
  for (int trial = 0; trial < trials(600); ++trial) {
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
  for (int trial = 0; trial < trials(60); ++trial) {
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

TEST_P(Generator, CastsBetweenAllRealTypes) {
  for (const DType from : kRealTypes) {
    for (const DType to : kRealTypes) {
      // What follows a cast decides the kernel's lanes, and shows whether the cast wrapped.
      for (const DType output : {to, kFloat32, kFloat64}) {
        if (from == to && to == output) continue;
        Expr body;
        const int value = body.cast(body.load(0, carrier_of(from)), to);
        if (is_half(to)) body.cast(value, kFloat32);
        ASSERT_TRUE(is_exact(row_of(body, {from}, output))) << name_of(to);
      }
    }
  }
}

TEST_P(Generator, EveryModeOnIntegersAndBools) {
  for (const DType dtype : kExactTypes) {
    for (const Pointwise mode : exact_modes(dtype)) {
      for (const DType output : {kInt32, kInt64}) {
        Expr body;
        std::vector<DType> inputs;
        add_mode(body, mode, dtype, [&](DType wanted) {
          inputs.push_back(wanted);
          return body.load(static_cast<int>(inputs.size()) - 1, wanted);
        });
        ASSERT_TRUE(is_exact(row_of(body, inputs, output))) << name_of(mode);
      }
    }
  }
}

TEST_P(Generator, IntegerModesWithAConstant) {
  using enum Pointwise;
  constexpr std::array kModes = {kFloorDiv, kFloorDiv, kMod, kMod, kMul, kPow, kShiftRight};
  for (int trial = 0; trial < trials(1500); ++trial) {
    const DType dtype = any_of(random, std::span(kExactTypes).subspan(1));
    const Pointwise mode = any_of(random, kModes);
    Expr body;
    std::array args = {body.load(0, dtype), add_constant(body, dtype, edge_value(random, dtype))};
    if (one_in(random, 8)) std::swap(args[0], args[1]);
    body.apply(mode, dtype, args[0], args[1]);
    ASSERT_TRUE(is_exact(row_of(body, {dtype}, dtype))) << name_of(mode) << body.nodes[1].bits[0];
  }
}

// A quotient that is estimated goes wrong first beside a multiple of the divisor.
TEST_P(Generator, DividesBesideMultiples) {
  using enum Pointwise;
  for (int trial = 0; trial < trials(400); ++trial) {
    const DType dtype = any_of(random, std::span(kExactTypes).subspan(1));
    Expr body;
    const int x = body.load(0, dtype);
    const int y = one_in(random, 2) ? body.load(1, dtype)
                                    : add_constant(body, dtype, edge_value(random, dtype));
    const int multiple = body.apply(kSub, dtype, x, body.apply(kMod, dtype, x, y));
    const int near = body.apply(kSub, dtype, multiple, body.load(2, dtype));
    body.apply(kFloorDiv, dtype, near, y);
    ASSERT_TRUE(is_exact(row_of(body, {dtype, dtype, kBool}, dtype)));
  }
}

TEST_P(Generator, RandomFormulasOfMixedTypes) {
  for (int trial = 0; trial < trials(700); ++trial) {
    Expr body;
    std::vector<DType> inputs;
    const auto argument = [&](DType dtype) {
      if (one_in(random, 6)) return add_constant(body, dtype, edge_value(random, dtype));
      if (body.nodes.empty() || one_in(random, 4)) {
        inputs.push_back(any_of(random, kRealTypes));
        return body.load(static_cast<int>(inputs.size()) - 1, dtype);
      }
      const auto back = one_in(random, 2) ? 0 : between(random, 0, body.root());
      return body.cast(body.root() - static_cast<int>(back), dtype);
    };
    for (int64_t count = between(random, 1, 8); count > 0; --count) {
      const DType dtype = carrier_of(any_of(random, kRealTypes));
      add_mode(body, any_of(random, exact_modes(dtype)), dtype, argument);
    }
    if (is_inexact(body.dtype()) || one_in(random, 2)) {
      const DType output = any_of(random, kRealTypes);
      ASSERT_TRUE(is_exact(without_folds(nest_of(body, inputs, output, 150)))) << trial;
      continue;
    }
    body.cast(body.root(), any_of(random, kExactTypes));
    Nest nest = nest_of(body, inputs, body.dtype(), 150);
    nest.fold = static_cast<Fold>(between(random, 0, 3));
    ASSERT_TRUE(is_exact(nest)) << trial;
  }
}

TEST_P(Generator, FoldsAndProductsOfIntegers) {
  for (int trial = 0; trial < trials(400); ++trial) {
    const DType dtype = any_of(random, kExactTypes);
    const bool multiplies = item_size(dtype) >= 4 && one_in(random, 2);
    Expr body = multiplies ? product_body(dtype) : Expr{};
    if (!multiplies) body.cast(body.load(0, dtype), dtype);
    const auto source = [&] { return one_in(random, 2) ? dtype : any_of(random, kExactTypes); };
    Nest nest = nest_of(body, {source(), source()}, dtype, one_in(random, 2) ? 40 : 400);
    if (!multiplies) nest.fold = static_cast<Fold>(between(random, 0, 3));
    ASSERT_TRUE(is_exact(nest, one_in(random, 2) ? Values::kEdges : Values::kSmall));
  }
}

TEST_P(Generator, RealResultsOfComplexValues) {
  using enum Pointwise;
  constexpr std::array kInner = {kAdd, kSub, kMul, kNeg, kConj, kWhere};
  constexpr std::array kOuter = {kAbs, kAbs, kReal, kImag};
  for (int trial = 0; trial < trials(300); ++trial) {
    const DType dtype = one_in(random, 2) ? kComplex64 : kComplex128;
    Expr body;
    std::vector<DType> inputs;
    const int inner = add_mode(body, any_of(random, kInner), dtype, [&](DType wanted) {
      inputs.push_back(any_of(random, kLaneTypes));
      return body.load(static_cast<int>(inputs.size()) - 1, wanted);
    });
    body.cast(body.apply(any_of(random, kOuter), real_of(dtype), inner),
              one_in(random, 2) ? kFloat32 : kFloat64);
    ASSERT_TRUE(generates(nest_of(body, inputs, body.dtype(), 200), 1e-5));
  }
}

TEST_P(Generator, LeavesProductsOfBytesToThePortableTiles) {
  std::string declined;
  EXPECT_EQ(compile_xbyak(matrix_product(kInt8, 4, 4, 4, false), {}, GetParam(), declined),
            nullptr);
  EXPECT_NE(declined, "");
}

INSTANTIATE_TEST_SUITE_P(Isas, Generator, ::testing::Values(Isa::kAvx2, Isa::kAvx512),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace einjit::jit::testing

#endif
