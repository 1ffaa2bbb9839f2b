#include <einjit/einjit.h>
#include <gtest/gtest.h>

namespace einjit {
namespace {

using Floats = std::vector<float>;

TEST(Api, EinsumTakesStridesAndMixedDTypes) {
  const std::vector<int8_t> a = {1, 2, 3, 4, 5, 6};
  const Floats b = {1, 10, 100};
  std::vector<double> out(4, -1);
  for (const int level : {0, 1, 2, -2}) {
    einsum("...j,j", {{a.data(), {2, 3}, {1, 2}}, {&b[2], {3}, {-1}}}, {out.data(), {2}, {2}},
           {.gopt_level = level});
    EXPECT_EQ(out, (std::vector<double>{135, -1, 246, -1}));
  }
  EXPECT_EQ(einsum_shape("...j,j", {{2, 3}, {3}}), Shape{2});
}

TEST(Api, TheOutputMayBeAnOperand) {
  Floats a = {1, 2, 3, 4};
  const ArrayRef matrix(a.data(), {2, 2});
  einsum("ij,jk->ki", {matrix, matrix}, matrix);
  EXPECT_EQ(a, (Floats{7, 15, 10, 22}));
}

TEST(Api, AWrittenOrderThatOverflowsIsNoObstacle) {
  constexpr int64_t kLength = 1 << 16;
  const Floats ones(kLength, 1);
  float out = 0;
  einsum("a,b,c,d,e,a,b,c,d,e->", std::vector(10, ConstArrayRef(ones.data(), {kLength})),
         {&out, {}});
  EXPECT_EQ(out, 0x1p80F);
}

TEST(Api, InvalidArgumentsLeaveTheOutputAlone) {
  const Floats a = {1, 2};
  const ConstArrayRef operand(a.data(), {2});
  Floats out = {7, 7};
  int32_t whole = 0;
  EXPECT_THROW(einsum("i->j", {operand}, {out.data(), {2}}), ValueError);
  EXPECT_THROW(einsum("i->", {operand}, {out.data(), {2}}), ValueError);
  EXPECT_THROW(einsum("i->", {operand}, {&whole, {}}), TypeError);
  EXPECT_THROW(einsum("i", {{a.data(), {2}, {1, 1}}}, {out.data(), {2}}), ValueError);
  EXPECT_THROW(einsum("i", {{nullptr, DType::kFloat32, {2}}}, {out.data(), {2}}), ValueError);
  EXPECT_THROW(einsum("i", {operand}, {out.data(), {2}}, {.gopt_level = 4}), ValueError);
  EXPECT_EQ(out, (Floats{7, 7}));
}

Subgraph build_scaled_sums() {
  SubgraphBuilder builder("ScaledSums");
  const Value x = builder.input();
  const Value scaled = builder.elemwise("mul", {x, builder.scalar(2)});
  return builder.build({builder.apply("Reduce", {scaled, builder.input()}, {{"mode", "sum"}})});
}

TEST(Api, AShapeMayBeAnInput) {
  const Subgraph sums = Subgraph::from_bytes(build_scaled_sums().to_bytes());
  const Floats x = {1, 2, 3, 4};
  for (const Shape& shape : {Shape{2, 1}, Shape{1, 2}, Shape{2, 1}}) {
    const std::vector<ConstArrayRef> inputs = {{x.data(), {2, 2}}, {shape.data(), {2}}};
    ASSERT_EQ(sums.output_types(inputs)[0].shape, shape);
    Floats out(2);
    sums.run(inputs, {{out.data(), shape}});
    EXPECT_EQ(out, (shape[0] == 2 ? Floats{6, 14} : Floats{8, 12}));
  }
}

TEST(Api, ASubgraphMayCallAnother) {
  SubgraphBuilder builder("Outer");
  const Value x = builder.input();
  const int32_t one = 1;
  const Value sum = builder.call(build_scaled_sums(), {x, builder.constant({&one, {1}})})[0];
  const Subgraph outer = builder.build({sum, builder.einsum("i,i", {x, x})});
  const Floats values = {1, 2};
  Floats out(2);
  outer.run({{values.data(), {2}}}, {{out.data(), {1}}, {&out[1], {}}});
  EXPECT_EQ(out, (Floats{6, 5}));
  EXPECT_THROW(outer.run({{values.data(), {2}}}, {{out.data(), {1}}}), ValueError);
  EXPECT_THROW(SubgraphBuilder("Other").build({x}), ValueError);
  EXPECT_THROW(builder.apply("Reduce", {x}, {{"mode", "median"}}), ValueError);
}

}  // namespace
}  // namespace einjit
