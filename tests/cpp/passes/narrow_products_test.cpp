#include "jit/lower/narrow_products.h"

#include "jit/schedule/words.h"
#include "tests/cpp/passes/frozen_form.h"
#include "tests/cpp/passes/guarded_call.h"
#include "tests/cpp/trials.h"

namespace einjit::jit::testing {
namespace {

using enum DType;

ValueId bytes(GraphBuilder& build, const Dims& shape, DType dtype) {
  const ValueId input = build.input(shape, dtype);
  const Tensor& array = build.arrays.back();
  std::generate_n(array.elements<uint8_t>(), array.size(),
                  [&] { return static_cast<uint8_t>(build.random()); });
  return build.op(ops::TypeCvt{kInt32}, {input});
}

TEST(ByteProducts, VnniGetsOneSignedAndOneUnsignedFactor) {
  const Target target = named_target("icelake");
  for (int variant = 0; variant < 16; ++variant) {
    GraphBuilder build(variant);
    const auto factor = [&](const Dims& shape, const Dims& zeros, int bits) {
      const ValueId values = bytes(build, shape, (bits & 1) != 0 ? kInt8 : kUInt8);
      return (bits & 2) == 0 ? values
                             : build.apply(Pointwise::kSub, {values, bytes(build, zeros, kInt8)});
    };
    const ValueId left = factor({20, 37}, {20, 1}, variant);
    build.output(build.matmul(left, factor({37, 24}, {24}, variant >> 2)));
    Program program = build.lower();
    multiply_bytes(program, target);
    build.check(program, 0);

    for (Buffer& buffer : program.buffers)
      buffer.layout = dense_layout(buffer.layout.dtype, buffer.layout.shape);
    const Statement& product = program.statement(program.steps.size() - 1);
    const std::optional<Task> words = in_words(make_task(product, program.buffers, target));
    EXPECT_TRUE(words && words->dot && words->dot->is_instruction_of(target)) << to_string(program);
  }
}

// An input times weights of one narrow kind.
class NarrowLayer : public GraphBuilder {
 public:
  explicit NarrowLayer(int seed) : GraphBuilder(seed), is_integer_(seed % 2 == 0) {}

  void multiply(int64_t rows, int64_t depth, int64_t columns, ops::MatrixMul form = {false, true}) {
    const ValueId x = factor(form.transpose_a ? Dims{depth, rows} : Dims{rows, depth});
    output(op(form, {x, factor(form.transpose_b ? Dims{columns, depth} : Dims{depth, columns})}));
  }

  void convolve(int64_t side, int64_t channels, int64_t kernels) {
    const ValueId image = shuffle(factor({2, side, side + 1, channels}), {0, 3, 1, 2});
    output(op(ops::Convolution{}, {image, factor({kernels, channels, 2, 2})}));
  }

  void at_random() {
    const auto one_of = [&](const Dims& sizes) { return sizes[random() % sizes.size()]; };
    const int64_t columns = one_of({9, 32, 64, 100, 128});
    if (random() % 4 == 0) {
      convolve(one_of({3, 6}), one_of({6, 16}), columns);
    } else {
      multiply(one_of({8, 17, 37, 70}), one_of({30, 64, 67, 128}), columns,
               {random() % 3 == 0, random() % 2 == 0});
    }
    if (random() % 2 == 0) graph.outputs[0] = apply(Pointwise::kMax, {graph.outputs[0], scalar(1)});
  }

  void freeze_for(const char* target) {
    const FrozenGraph form = frozen_form(*this, {1}, {}, target);
    arrays = arguments_of(form, *this);
    graph = form.graph;
  }

  std::string kernels_on(const char* target) const {
    PlanRequest request = {.inputs_on_lines = true, .threads = 2};
    for (const View& view : views()) request.inputs.push_back(view.layout);
    Choices choices;
    return kernels_of(compile(graph, request, named_target(target), choices)->steps());
  }

  static std::string kernels_of(const std::vector<StepReport>& steps) {
    std::string text;
    for (const StepReport& step : steps) text += step.kernel + kernels_of(step.parts) + "; ";
    return text;
  }

 private:
  ValueId factor(const Dims& shape) {
    if (!is_integer_) return input(shape, kBFloat16);
    const DType dtype = random() % 4 == 0 ? kUInt8 : kInt8;
    // Large bytes would saturate in oneDNN's code for AVX2.
    return onednn_has_tiles() ? bytes(*this, shape, dtype)
                              : op(ops::TypeCvt{kInt32}, {input(shape, dtype)});
  }

  bool is_integer_;
};

// Without AMX, other kernels run the same schedules.
TEST(Tiles, GiveTheInterpretersResults) {
  Target target = host_target(3);
  if (!target.generates_code()) GTEST_SKIP() << "no code is generated here";
  target.is_host = false;
  target.backend = Backend::kOneDnn;
  target.multipliers = {.tiles = true};
  target.costs.fork_cycles = 1;
  int on_tiles = 0;
  const int count = trials(120);
  for (int seed = 0; seed < count && !HasFailure(); ++seed) {
    NarrowLayer layer(seed);
    layer.at_random();
    const Tensor expected = interpret(layer.graph, layer.views())[0];
    if (seed % 3 == 0) layer.freeze_for("sapphirerapids");
    target.l2_bytes = seed % 5 < 2 ? 8192 : 1 << 20;
    const GuardedCall call(layer, {.threads = 3}, target, seed % 7 < 3);
    const std::string kernels = NarrowLayer::kernels_of(call.steps());
    on_tiles += kernels.find("matmul") != std::string::npos ? 1 : 0;
    call.run();
    EXPECT_TRUE(GraphBuilder::agree(copies_of(call.outputs)[0], expected, 0))
        << "seed " << seed << ": " << kernels;
  }
  EXPECT_GT(on_tiles, count / 2);
}

TEST(Tiles, TakeManyRowsAndReadFrozenWeightsInPlace) {
  for (const int seed : {1, 4}) {
    NarrowLayer many(seed);
    many.multiply(200, 256, 512);
    EXPECT_TRUE(many.kernels_on("sapphirerapids").starts_with("matmul"));
    EXPECT_NE(many.kernels_on("server64").find("words of"), std::string::npos);
    many.freeze_for("sapphirerapids");
    const std::string frozen = many.kernels_on("sapphirerapids");
    EXPECT_NE(frozen.find("matmul on panels"), std::string::npos) << frozen;

    NarrowLayer one(seed);
    one.multiply(1, 256, 512);
    one.freeze_for("sapphirerapids");
    EXPECT_NE(one.kernels_on("sapphirerapids").find("words of"), std::string::npos);
  }
}

TEST(Words, FrozenFiltersAreReadInPlace) {
  NarrowLayer layer(1);
  layer.convolve(6, 128, 128);
  NarrowLayer twin = layer;
  layer.freeze_for("server64");
  const std::string words = layer.kernels_on("server64");
  EXPECT_NE(words.find("words of"), std::string::npos) << words;
  EXPECT_EQ(words.find("right packed"), std::string::npos) << words;
  twin.freeze_for("sapphirerapids");
  const std::string tiles = twin.kernels_on("sapphirerapids");
  EXPECT_NE(tiles.find("matmul on panels"), std::string::npos) << tiles;
}

}  // namespace
}  // namespace einjit::jit::testing
