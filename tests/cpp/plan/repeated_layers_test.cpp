#include <filesystem>

#include "jit/compile.h"
#include "jit/tuning/store.h"
#include "jit/tuning/tuning.h"
#include "tests/cpp/passes/graph_builder.h"
#include "tests/cpp/runtime/helpers.h"

namespace einjit::jit::testing {
namespace {

// Layers with weights of their own, each `x + tanh(scale * (x @ up)) @ down`.
struct Layers : GraphBuilder {
  Layers(const std::vector<double>& scales, int64_t rows, int64_t width) {
    ValueId x = input({rows, width});
    for (const double scale : scales) {
      const ValueId wide = matmul(x, input({width, 3 * width}));
      const ValueId bent = apply(Pointwise::kTanh, {apply(Pointwise::kMul, {wide, scalar(scale)})});
      x = apply(Pointwise::kAdd, {x, matmul(bent, input({3 * width, width}))});
    }
    output(x);
    for (const View& view : views()) request.inputs.push_back(view.layout);
    request.threads = 2;
  }
  Layers(int count, int64_t rows, int64_t width) : Layers(std::vector(count, 1e-3), rows, width) {}

  PlanPtr plan(Choices& choices, const Target& target = host_target(2)) const {
    return compile(graph, request, target, choices);
  }

  ::testing::AssertionResult are_computed_by(const Plan& plan) const {
    std::vector<char*> inputs;
    for (const View& view : views()) inputs.push_back(view.data);
    const Tensor result = Tensor::zeros(DType::kFloat32, arrays[0].shape);
    char* const place = result.data.get();
    plan.run(inputs.data(), &place);
    return agree(result, interpret(graph, views())[0], 1e-3);
  }

  PlanRequest request;
};

std::vector<std::string> kernels_of(const std::vector<StepReport>& steps) {
  std::vector<std::string> kernels;
  for (const StepReport& step : steps) {
    kernels.push_back(step.kernel);
    for (const StepReport& part : step.parts) kernels.push_back(part.kernel);
  }
  return kernels;
}

TEST(RepeatedLayers, ManyArePlannedAsWellAsFew) {
  Choices choices;
  const Target target = named_target("zen3");
  const auto seconds_per_layer = [&](int count) {
    Layers layers(count, 2, 8);
    for (OpenLayout& input : layers.request.inputs)
      input = dense_layout(input.dtype, {75 * input.shape[0], 75 * input.shape[1]});
    return layers.plan(choices, target)->summary().estimated_seconds / count;
  };
  EXPECT_LE(seconds_per_layer(100), 1.01 * seconds_per_layer(2));
}

TEST(RepeatedLayers, ThoseThatDifferInAConstantShareNothingWrongly) {
  const Layers layers({1e-3, 1e-3, 2e-3, 1e-3, -1e-3, 2e-3}, 5, 16);
  Choices choices;
  EXPECT_TRUE(layers.are_computed_by(*layers.plan(choices)));
}

TEST(RepeatedLayers, AreOneDecisionWithAllTheirTimeAtStake) {
  Choices few({0});
  Choices many({0});
  Layers(4, 5, 16).plan(few);
  Layers(24, 5, 16).plan(many);
  ASSERT_EQ(many.decisions().size(), few.decisions().size());
  const auto highest = [](const Choices& choices) {
    return std::ranges::max(choices.decisions(), {}, &Choices::Decision::seconds_at_stake);
  };
  EXPECT_GT(highest(many).seconds_at_stake, 5 * highest(few).seconds_at_stake);
}

TEST(RepeatedLayers, AFileWithADecisionForEachStillGivesItsPlan) {
  const TemporaryFolder folder;
  const ScopedConfig settings([&](Config& changed) { changed.cache_dir = folder.path(); });
  Layers layers(4, 5, 16);
  layers.request.gopt_level = 3;
  compile_tuned(layers.graph, layers.request, host_target(2));
  const std::string name = std::filesystem::directory_iterator(folder.path())->path().filename();

  Target target = host_target(2);
  target.costs = tuning_costs(target.maker);
  const std::vector<int> picks = {0, 2, 0, 3, 2, 0, 3, 2};
  Choices apart(picks, false);
  const PlanPtr saved = layers.plan(apart, target);
  TuningRecord record{.problem = std::stoull(name.substr(0, 16), nullptr, 16)};
  for (const auto& [options, stake] : apart.decisions()) {
    const size_t index = record.picks.size();
    record.picks.push_back(
        {index < picks.size() ? std::min(picks[index], options - 1) : 0, options});
  }
  save_record(record);

  const PlanPtr replayed = compile_tuned(layers.graph, layers.request, host_target(2));
  EXPECT_EQ(kernels_of(replayed->steps()), kernels_of(saved->steps()));
  EXPECT_EQ(load_record(record.problem), record);
  EXPECT_TRUE(layers.are_computed_by(*replayed));
}

}  // namespace
}  // namespace einjit::jit::testing
