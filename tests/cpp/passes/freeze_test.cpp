#include "jit/freeze/freeze.h"

#include <algorithm>

#include "jit/compile.h"
#include "tests/cpp/passes/frozen_form.h"
#include "tests/cpp/passes/random_graph.h"
#include "tests/cpp/trials.h"

namespace einjit::jit::testing {
namespace {

using enum Pointwise;

std::vector<View> views_of(const std::vector<Tensor>& tensors) {
  std::vector<View> views(tensors.size());
  std::ranges::transform(tensors, views.begin(), &Tensor::view);
  return views;
}

void expect_same_results(const FrozenGraph& form, const GraphBuilder& example) {
  verify(form.graph);
  const std::vector<Tensor> expected = interpret(example.graph, example.views());
  const std::vector<Tensor> actual = interpret(form.graph, views_of(arguments_of(form, example)));
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    ASSERT_EQ(actual[i].shape, expected[i].shape);
    ASSERT_EQ(actual[i].dtype, expected[i].dtype);
    EXPECT_TRUE(GraphBuilder::agree(actual[i], expected[i], 1e-5))
        << to_string(example.graph) << to_string(form.graph);
  }
}

int64_t count_of(const Graph& graph, OpKind kind) {
  return std::ranges::count_if(graph.nodes,
                               [&](const Node& node) { return node.op->kind() == kind; });
}

std::vector<int> all_but_first(const GraphBuilder& example) {
  std::vector<int> inputs(example.arrays.size() - 1);
  std::iota(inputs.begin(), inputs.end(), 1);
  return inputs;
}

ValueId linear(GraphBuilder& build, ValueId x, int64_t depth, int64_t channels, bool bias = true) {
  const ValueId product = build.matmul(x, build.shuffle(build.input({channels, depth}), {1, 0}));
  return bias ? build.apply(kAdd, {product, build.input({channels})}) : product;
}

// Products and convolutions of one input, each followed by arithmetic that may or may not fold.
class RandomLayers : public GraphBuilder {
 public:
  explicit RandomLayers(unsigned seed) : GraphBuilder(seed) {
    dtype_ = one_of(
        {DType::kFloat32, DType::kFloat32, DType::kFloat64, DType::kBFloat16, DType::kInt32});
    const bool convolves = random() % 3 == 0;
    const ValueId x = input(convolves ? Dims{2, 4, 3, 3} : Dims{4, 4}, dtype_);
    for (int layers = one_of({1, 2, 3}); layers > 0; --layers) {
      ValueId value = convolves ? convolve(x) : multiply(x);
      for (int links = one_of({0, 1, 1, 2, 4}); links > 0; --links) {
        if (random() % 8 == 0) output(value);
        value = extend(value);
      }
      output(value);
    }
  }

 private:
  template <class Item>
  Item one_of(std::initializer_list<Item> items) {
    return items.begin()[random() % items.size()];
  }

  ValueId weights(const Dims& shape) {
    if (shared_ == kNoValue || info(shared_).shape != shape) shared_ = input(shape, dtype_);
    return shared_;
  }

  ValueId multiply(ValueId x) {
    const int64_t channels = one_of({1, 4, 16, 20, 64, 131});
    const ops::MatrixMul product = {random() % 4 == 0, random() % 2 == 0};
    return op(product, {x, weights(product.transpose_b ? Dims{channels, 4} : Dims{4, channels})});
  }

  ValueId convolve(ValueId x) {
    ops::Convolution convolution;
    convolution.groups = one_of({1, 1, 2, 4});
    const int64_t channels = one_of({4, 32});
    return op(convolution, {x, weights({channels, 4 / convolution.groups, 2, one_of({1, 2})})});
  }

  ValueId extend(ValueId value) {
    const Dims shape = info(value).shape;
    if (random() % 5 == 0) return reshape(value, {2, -1, shape.back()});
    Dims varying(shape.size(), 1);
    const size_t axis = one_of<size_t>({1, 1, shape.size() - 1, shape.size() - 1, 0});
    if (random() % 6 != 0) varying[axis] = shape[axis];
    const ValueId operand = input(varying, random() % 10 == 0 ? DType::kFloat64 : dtype_);
    const Pointwise mode = one_of({kAdd, kAdd, kSub, kMul, kMul, kDiv, kMax});
    if (mode == kDiv) return apply(kDiv, {value, apply(kPow, {scalar(2), operand})});
    return random() % 3 == 0 ? apply(mode, {operand, value}) : apply(mode, {value, operand});
  }

  DType dtype_;
  ValueId shared_ = kNoValue;
};

TEST(Freeze, KeepsTheResultsOfRandomGraphs) {
  for (int seed = 0; seed < trials(400) && !HasFailure(); ++seed) {
    SCOPED_TRACE(concat("seed ", seed));
    RandomGraph example(seed, seed % 3 == 0);
    std::vector<int> frozen;
    for (int input = 0; input < example.arrays.size(); ++input) {
      if (example.random() % 4 != 0) frozen.push_back(input);
    }
    expect_same_results(frozen_form(example, frozen), example);
  }
}

TEST(Freeze, KeepsTheResultsOfRandomLayers) {
  for (int seed = 0; seed < trials(600) && !HasFailure(); ++seed) {
    SCOPED_TRACE(concat("seed ", seed));
    const RandomLayers example(seed);
    const std::vector<int> open = seed % 2 == 0 ? std::vector{0} : std::vector<int>();
    expect_same_results(
        frozen_form(example, all_but_first(example), open, seed % 3 == 0 ? "icelake" : "zen3"),
        example);
  }
}

TEST(Freeze, LeavesAConvolutionAndABiasOfABatchNorm) {
  GraphBuilder build;
  const ValueId x = build.input({1, 3, 5, 5});
  const auto vector = [&] { return build.reshape(build.input({32}), {32, 1, 1}); };
  ValueId y = build.op(ops::Convolution{}, {x, build.input({32, 3, 3, 3})});
  y = build.apply(kSub, {y, vector()});
  y = build.apply(kMul, {y, build.apply(kMul, {vector(), vector()})});
  build.output(build.apply(kAdd, {y, vector()}));
  const FrozenGraph form = frozen_form(build, all_but_first(build));
  EXPECT_EQ(form.kept, std::vector{0});
  EXPECT_EQ(form.recipes.size(), 2);
  EXPECT_EQ(count_of(form.graph, OpKind::kElemwise), 1);
  expect_same_results(form, build);
}

TEST(Freeze, JoinsProductsUnlessTheyHaveEpilogues) {
  for (const bool gated : {false, true}) {
    GraphBuilder build;
    const ValueId x = build.input({5, 8});
    const ValueId first = linear(build, x, 8, 32);
    const ValueId second = linear(build, x, 8, 32, false);
    build.output(gated ? build.apply(kMul, {build.apply(kRelu, {first}), second})
                       : build.matmul(first, build.shuffle(second, {1, 0})));
    const FrozenGraph form = frozen_form(build, all_but_first(build));
    EXPECT_EQ(count_of(form.graph, OpKind::kEinsum), gated ? 2 : 1);
    expect_same_results(form, build);
  }
}

TEST(Freeze, GivesEqualRecipesForAllSizes) {
  const auto recipes_for = [](int64_t rows, bool is_open) {
    GraphBuilder build;
    const ValueId x = build.input({rows, 8});
    const ValueId rectified = rows == 1 ? build.apply(kRelu, {x}) : x;
    for (const int64_t channels : {16, 32, 150})
      build.output(linear(build, rectified, 8, channels));
    std::vector<std::pair<std::string, std::vector<int>>> recipes;
    const std::vector<int> open(is_open ? 1 : 0, 0);
    for (const Recipe& recipe : frozen_form(build, all_but_first(build), open).recipes)
      recipes.emplace_back(serialize(recipe.graph), recipe.inputs);
    return recipes;
  };
  EXPECT_EQ(recipes_for(1, false).size(), 3);
  EXPECT_EQ(recipes_for(1, false), recipes_for(7, false));
  EXPECT_EQ(recipes_for(1, false), recipes_for(7, true));
}

TEST(Freeze, StoresNoViewAndNothingLargerThanItsSources) {
  GraphBuilder build;
  const ValueId x = build.input({4, 32});
  const ValueId narrow =
      build.op(ops::TypeCvt{DType::kFloat32}, {build.input({32, 32}, DType::kInt8)});
  build.output(build.matmul(x, build.apply(kMul, {narrow, build.input({32})})));
  build.output(build.apply(kAdd, {x, build.apply(kMul, {build.input({4, 1}), build.input({32})})}));
  build.output(build.apply(kAdd, {x, build.shuffle(build.input({32, 4}), {1, 0})}));
  EXPECT_TRUE(frozen_form(build, all_but_first(build)).recipes.empty());
}

TEST(Freeze, HoldsOneCopyOfWeightsThatAreUsedInTwoWays) {
  GraphBuilder build;
  const ValueId x = build.input({2, 160});
  const ValueId weights = build.input({160, 160});
  build.output(build.matmul(build.matmul(build.matmul(x, weights), weights),
                            build.shuffle(weights, {1, 0})));
  const FrozenGraph form = frozen_form(build, {1});
  EXPECT_EQ(form.recipes.size(), 1);
  EXPECT_EQ(count_of(form.graph, OpKind::kEinsum), 2);
  expect_same_results(form, build);
}

TEST(Freeze, RefusesAnInputThatIsNotThere) {
  GraphBuilder build;
  build.output(build.input({2}));
  EXPECT_THROW(frozen_form(build, {1}), ValueError);
}

}  // namespace
}  // namespace einjit::jit::testing
