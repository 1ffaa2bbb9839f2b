#include <cmath>
#include <limits>

#include "core/half.h"
#include "core/scalar.h"
#include "support.h"

namespace einjit::test {
namespace {

using enum DType;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

TEST(DType, PromotesAsNumPyDoes) {
  EXPECT_EQ(promote(kInt8, kUInt8), kInt16);
  EXPECT_EQ(promote(kInt64, kUInt64), kFloat64);
  EXPECT_EQ(promote(kInt16, kFloat16), kFloat32);
  EXPECT_EQ(promote(kUInt8, kBFloat16), kBFloat16);
  EXPECT_EQ(promote(kFloat16, kBFloat16), kFloat32);
  EXPECT_EQ(promote(kInt32, kComplex64), kComplex128);
  EXPECT_EQ(promote_all(std::vector{kInt8, kUInt8, kFloat16}), kFloat16);
  EXPECT_THROW(parse_dtype("float128"), TypeError);
}

TEST(Layout, RefusesSizesThatOverflow) {
  EXPECT_THROW(element_count(Dims{1L << 32, 1L << 31}), LimitError);
  EXPECT_EQ(element_count(Dims{1L << 62, 1L << 62, 0}), 0);
  EXPECT_EQ(dense_strides({2, 3, 4}, 4, std::vector{2, 0, 1}), (Dims{12, 4, 24}));
  EXPECT_EQ(format_bytes(1.5 * 1024 * 1024), "1.5 MiB");
  EXPECT_EQ(format_shape(Dims{2, kUnknown}), "(2, ?)");
}

TEST(Tensor, CopiesFromUnalignedSwappedReversedMemory) {
  std::string bytes("?\0\1?\0\2?\1\0", 9);
  const View view{bytes.data() + 7, {kInt16, {3}, {-3}, true, false}};
  EXPECT_EQ(numbers(Tensor::copy_of(view, kFloat32)), (Numbers{256, 2, 1}));
}

// Every value converts back to itself, and the points around each midpoint go the right way.
template <class Half>
void check_rounding(DType dtype, uint16_t largest) {
  const auto rounded = [loop = convert_loop(kFloat64, dtype)](double value) {
    uint16_t bits = 0;
    loop(reinterpret_cast<const char*>(&value), 0, reinterpret_cast<char*>(&bits), 0, 1);
    return bits;
  };
  for (uint16_t bits = 0; bits < largest; ++bits) {
    const double low = Half{bits}.value();
    const double middle = (low + Half{static_cast<uint16_t>(bits + 1)}.value()) / 2;
    ASSERT_EQ(rounded(-low), bits | 0x8000);
    ASSERT_EQ(rounded(middle), bits + (bits & 1));
    ASSERT_EQ(rounded(std::nextafter(middle, 0)), bits);
    ASSERT_EQ(rounded(std::nextafter(middle, kInfinity)), bits + 1);
  }
  EXPECT_EQ(Half{rounded(1e300)}.value(), kInfinity);
  EXPECT_TRUE(std::isnan(Half{rounded(std::nan(""))}.value()));
}

TEST(Convert, RoundsHalfTypesCorrectly) {
  check_rounding<Float16>(kFloat16, 0x7bff);
  check_rounding<BFloat16>(kBFloat16, 0x7f7f);
  EXPECT_EQ(Float16{0x3c00}.value(), 1);
  EXPECT_EQ(Float16{1}.value(), 0x1p-24);
  EXPECT_EQ(Float16::nearest(65519).value(), 65504);
  EXPECT_EQ(Float16::nearest(65520).value(), kInfinity);
}

TEST(Convert, TruncatesAndWrapsIntegers) {
  EXPECT_EQ(numbers(tensor({3}, {-1.9, 300.5, kInfinity}, kUInt8)), (Numbers{255, 44, 0}));
  EXPECT_EQ(numbers(tensor({2}, {0x1p63, 3}, kUInt64)), (Numbers{0x1p63, 3}));
  EXPECT_EQ(numbers(tensor({3}, {0, Number{0, 1}, std::nan("")}, kBool)), (Numbers{0, 1, 1}));
}

TEST(Scalar, IntegerDivisionNeverTraps) {
  constexpr int32_t kLowest = std::numeric_limits<int32_t>::min();
  EXPECT_EQ(scalar::floor_div(kLowest, -1), kLowest);
  EXPECT_EQ(scalar::mod(kLowest, -1), 0);
  EXPECT_EQ(scalar::floor_div(7, 0), 0);
  EXPECT_EQ(scalar::floor_div(-7, 2), -4);
  EXPECT_EQ(scalar::mod(7, -2), -1);
  EXPECT_EQ(scalar::mul<uint16_t>(65535, 65535), 1);
  EXPECT_EQ(scalar::abs(kLowest), kLowest);
}

TEST(Scalar, FloatsKeepTheirSpecialValues) {
  EXPECT_EQ(scalar::floor_div(1.0, 0.1), 9);
  EXPECT_TRUE(std::signbit(scalar::mod(4.0, -2.0)));
  EXPECT_TRUE(std::isnan(scalar::max(1.0, std::nan(""))));
  EXPECT_TRUE(std::isnan(scalar::min(std::nan(""), 1.0)));
  EXPECT_EQ(scalar::sigmoid(-kInfinity), 0);
  EXPECT_FLOAT_EQ(scalar::sigmoid(-100.0F), std::exp(-100.0F));
  EXPECT_EQ(scalar::div(Number{1e300, 1e300}, Number{1e300, 1e300}), Number{1});
}

TEST(Pointwise, EveryTypeThatAModeTakesHasALoop) {
  for (const Pointwise mode : pointwise_modes()) {
    EXPECT_EQ(parse_pointwise(name_of(mode)), mode);
    for (int dtype = 0; dtype < kDTypeCount; ++dtype) {
      try {
        const auto types =
            resolve_types(mode, std::vector(arity_of(mode), static_cast<DType>(dtype)));
        EXPECT_NE(pointwise_loop(mode, carrier_of(types.argument)), nullptr);
      } catch (const TypeError&) {
        EXPECT_NE(static_cast<DType>(dtype), kInt32) << name_of(mode);
      }
    }
  }
}

TEST(Graph, PrintsAndVerifies) {
  Graph graph = graph_of(ops::Reduce{ops::ReduceMode::kMax}, 1, {{1, 3}});
  EXPECT_EQ(to_string(graph),
            "subgraph Test(%0): float32\n"
            "  %0 = Input()\n"
            "  %1 = Constant(value=int64 [1, 3])\n"
            "  %2 = Reduce(mode=\"max\") %0, %1\n"
            "  return %2");
  verify(graph);
  graph.nodes[2].inputs[0] = 2;
  EXPECT_THROW(verify(graph), ValueError);
}

TEST(Graph, AnErrorNamesTheGraphTheOpTheShapesAndTheLine) {
  Graph graph = graph_of(ops::Elemwise{Pointwise::kAdd}, 2);
  graph.nodes.back().origin = "model.py:7";
  const Tensors inputs = {tensor({2, 3}, {}), tensor({4}, {})};
  const std::vector<std::string> parts = {"'Test'", "add", "(2, 3)", "(4,)", "model.py:7"};
  expect_error<ValueError>([&] { infer_graph(graph, infos_of(inputs)); }, parts);
  expect_error<ValueError>([&] { run(graph, inputs); }, parts);
}

TEST(Graph, OutputsShareNoMemory) {
  Body body(0);
  const ValueId constant = body.number(1);
  const Graph graph = body.returning({constant, constant});
  const Tensors outputs = run(graph, {});
  outputs[0].elements<double>()[0] = 5;
  EXPECT_EQ(numbers(outputs[1]), Numbers{1});
  EXPECT_EQ(numbers(run(graph, {})[0]), Numbers{1});
}

}  // namespace
}  // namespace einjit::test
