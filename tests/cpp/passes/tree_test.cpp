#include "core/error.h"
#include "jit/compile.h"
#include "jit/ir/live_bytes.h"
#include "tests/cpp/passes/graph_builder.h"

namespace einjit::jit::testing {
namespace {

using enum Pointwise;

// An op that the compiler knows nothing of: it sorts all of a float32 array.
class SortAll final : public Op {
 public:
  OpKind kind() const override { return static_cast<OpKind>(UINT8_MAX); }
  std::string_view name() const override { return "SortAll"; }
  std::vector<Attribute> attributes() const override { return {}; }
  bool is_shape_input(size_t /*input*/) const override { return false; }
  ValueInfo infer(std::span<const ValueInfo* const> inputs) const override {
    return {inputs[0]->dtype, inputs[0]->shape};
  }
  Tensor evaluate(std::span<const Tensor> inputs, const ValueInfo& result) const override {
    Tensor sorted = Tensor::copy_of(inputs[0].view(), result.dtype);
    std::sort(sorted.elements<float>(), sorted.elements<float>() + sorted.size());
    return sorted;
  }
  ValueId vjp(Derivation&, ValueId, int) const override { return kNoValue; }
  ValueId jvp(Derivation&, std::span<const ValueId>) const override { return kNoValue; }
  ValueId batch(Batching&) const override { return kNoValue; }
  GraphPtr decomposition(std::span<const ValueInfo* const>) const override { return nullptr; }
};

class Tree : public ::testing::Test, public GraphBuilder {
 protected:
  // Runs the plan on this machine, and expects the interpreter's bits.
  std::string kinds_run(PlanRequest request = {}, Isa most = Isa::kAvx512) {
    std::vector<char*> inputs;
    for (const View& view : views()) {
      request.inputs.push_back(view.layout);
      inputs.push_back(view.data);
    }
    request.threads = 2;
    Target target = host_target(request.threads);
    target.isa = std::min(target.isa, most);
    Choices choices;
    const PlanPtr plan = compile(graph, request, target, choices);
    const Tensor expected = interpret(graph, views())[0].as(DType::kFloat64);
    const Tensor actual = Tensor::zeros(plan->summary().outputs[0].dtype, expected.shape);
    char* const result = actual.data.get();
    plan->run(inputs.data(), &result);
    const Tensor wide = actual.as(DType::kFloat64);
    EXPECT_TRUE(std::equal(wide.elements<double>(), wide.elements<double>() + wide.size(),
                           expected.elements<double>()))
        << to_string(graph);
    std::string kinds;
    for (const StepReport& step : plan->steps()) kinds += step.kind + " ";
    return kinds;
  }

  ValueId centred(ValueId x) { return apply(kSub, {x, reduce(ops::ReduceMode::kMax, x, 1)}); }
};

TEST_F(Tree, AnOpWithNoLoweringIsACallBetweenLoops) {
  const ValueId sorted = graph.add(std::make_shared<SortAll>(), {centred(input({300, 200}))});
  output(centred(apply(kMul, {sorted, input({200})})));
  checked();
  EXPECT_EQ(kinds_run(), "fused call fused ");
  EXPECT_THROW(kinds_run({.memory_limit = 1000}), MemoryError);
}

TEST_F(Tree, ALoopReadsItsOwnTemporaryOffItsAxes) {
  const ValueId product = matmul(input({200, 3}), input({3, 201}));
  const ValueId above = op(ops::Diagonal{{0, 1}, 1}, {product});
  output(apply(kAdd, {reduce(ops::ReduceMode::kMax, product, 1), reshape(above, {200, 1})}));
  kinds_run({.memory_limit = 1 << 20});
  try {
    kinds_run({.memory_limit = 40'000});
  } catch (const MemoryError& error) {
    EXPECT_NE(std::string(error.what()).find("memory_limit"), std::string::npos);
  }
}

TEST_F(Tree, IndicesAreRightInEveryTypeDirectionAndInstructionSet) {
  for (const Isa isa : {Isa::kPortable, Isa::kAvx2, Isa::kAvx512}) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt8}) {
      for (const int step : {1, -3}) {
        graph = {};
        arrays.clear();
        const ValueId x = input({37, 53}, dtype);
        const ValueId rows = op(ops::Iota{0, dtype}, {vector({37, 53})});
        const ValueId every = op(ops::Iota{0, dtype}, {vector({53 * std::abs(step)})});
        const ValueId columns =
            op(ops::Subtensor{{{.has_step = true}}}, {every, scalar(step, DType::kInt32)});
        output(apply(kAdd, {apply(kMul, {x, rows}), columns}));
        EXPECT_EQ(kinds_run({}, isa), "pointwise ");
      }
    }
  }
}

TEST(LiveBytes, KnowsThePeakAsLivesComeAndGo) {
  LiveBytes lives({100, 70, 8}, 10);
  lives.set_life(0, {0, 4});
  lives.set_life(1, {5, 9});
  lives.use(2, 4);
  lives.use(2, 5);
  lives.keep();
  EXPECT_EQ(lives.peak(), 108);
  EXPECT_EQ(lives.at(5), 78);
  EXPECT_EQ(lives.at(6), 70);
  lives.set_life(0, {});
  EXPECT_EQ(lives.peak(), 78);
  lives.undo();
  EXPECT_EQ(lives.peak(), 108);
}

}  // namespace
}  // namespace einjit::jit::testing
