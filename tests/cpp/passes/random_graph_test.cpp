#include "tests/cpp/passes/random_graph.h"

#include "tests/cpp/passes/guarded_call.h"
#include "tests/cpp/trials.h"

namespace einjit::jit::testing {
namespace {

int graph_count(int usual) {
  const char* wanted = std::getenv("EINJIT_TEST_GRAPHS");
  return wanted != nullptr ? std::stoi(wanted) : usual;
}

// With tiny caches and free threads, even small graphs get tiles, loops and shares.
Target target_for(int seed) {
  Target target = host_target(3);
  target.isa = std::min(target.isa, std::array{Isa::kAvx512, Isa::kAvx2, Isa::kPortable}[seed % 3]);
  if (seed % 2 == 0) return target;
  target.cores = 3;
  target.l1_bytes = 256;
  target.l2_bytes = 512;
  target.costs.fork_cycles = target.costs.call_cycles = 1;
  return target;
}

// An index just past either end raises, if it is used at all, and no input has changed.
void check_bad_index(const RandomGraph& example, const GuardedCall& call, int seed) {
  if (example.index_inputs.empty()) return;
  const auto [input, extent] = example.index_inputs[seed % example.index_inputs.size()];
  const Tensor& indices = example.arrays[input];
  if (indices.size() == 0) return;
  const int64_t bad = seed % 2 == 0 ? extent : -extent - 1;
  const int64_t bytes = item_size(indices.dtype);
  char* last = call.inputs[input].data + ((indices.size() - 1) * bytes);
  convert_loop(DType::kInt64, indices.dtype)(reinterpret_cast<const char*>(&bad), 0, last, 0, 1);
  const std::vector<Tensor> before = copies_of(call.inputs);
  try {
    call.run();
  } catch (const IndexError&) {
    EXPECT_THROW(interpret(example.graph, call.inputs), IndexError);
    for (size_t i = 0; i < before.size(); ++i)
      EXPECT_TRUE(GraphBuilder::agree(copies_of(call.inputs)[i], before[i], 0));
  }
  for (size_t i = 0; i < before.size(); ++i) copy_view(example.arrays[i].view(), call.inputs[i]);
}

void check_call(const RandomGraph& example, const GuardedCall& call, int seed) {
  check_bad_index(example, call, seed);
  call.run();
  const std::vector<Tensor> expected = interpret(example.graph, example.views());
  const std::vector<Tensor> actual = copies_of(call.outputs);
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(GraphBuilder::agree(actual[i], expected[i], 1e-4)) << "output " << i;
}

TEST(RandomGraphs, RunAsPlansThatUpdateTheirInputs) {
  for (int seed = 0; seed < graph_count(trials(600)) && !HasFailure(); ++seed) {
    const RandomGraph example(seed, true);
    SCOPED_TRACE(concat("seed ", seed, '\n', to_string(example.graph)));
    PlanRequest request = {.gopt_level = std::min(seed % 7, 2), .threads = 3};
    if (seed % 5 == 0) request.memory_limit = 1024;
    std::optional<GuardedCall> call;
    try {
      call.emplace(example, request, target_for(seed));
    } catch (const MemoryError&) {
      continue;
    }
    check_call(example, *call, seed);
  }
}

TEST(RandomGraphs, RunAsPlansOfAClassOfSizes) {
  const int count = graph_count(trials(600));
  int shared = 0;
  for (int seed = 0; seed < count && !HasFailure(); ++seed) {
    const RandomGraph example(seed, seed % 4 == 0);
    SCOPED_TRACE(concat("seed ", seed, '\n', to_string(example.graph)));
    const GuardedCall call(example, {.gopt_level = std::min(seed % 7, 2), .threads = 3},
                           target_for(seed), true);
    shared += call.is_shared ? 1 : 0;
    check_call(example, call, seed);
  }
  EXPECT_GT(shared, count / 3);
}

TEST(RandomGraphs, AgreeWithTheInterpreterAtEveryLevel) {
  for (int seed = 0; seed < graph_count(trials(1500)) && !HasFailure(); ++seed) {
    const RandomGraph example(seed, seed % 3 == 0);
    for (int level = 0; level <= 2; ++level) {
      SCOPED_TRACE(concat("seed ", seed, ", level ", level));
      PlanRequest request = {.gopt_level = level, .highest_precision = seed % 5 == 0};
      if (seed % 4 == 0) request.outputs = example.wider_outputs();
      Program program = example.lower(request);
      example.check(program);
      Choices choices;
      order_contractions(program, request, kBaseCosts, choices);

      example.check(program);
    }
  }
}

}  // namespace
}  // namespace einjit::jit::testing
