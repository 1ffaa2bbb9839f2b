#include "tests/cpp/passes/random_graph.h"

#include "jit/classes/relative_sizes.h"
#include "jit/classes/shared_plans.h"
#include "jit/compile.h"
#include "tests/cpp/kernels/nest_testing.h"
#include "tests/cpp/trials.h"

namespace einjit::jit::testing {
namespace {

int graph_count(int usual) {
  const char* wanted = std::getenv("EINJIT_TEST_GRAPHS");
  return wanted != nullptr ? std::stoi(wanted) : usual;
}

// Even the shortest extents are open.
PlanPtr plan_with_open_sizes(const Graph& graph, const PlanRequest& request, const Target& target) {
  const SizeRules rules = {.least_open = 2, .keeps_round = false, .narrows_long_work = false};
  std::vector<ValueInfo> inputs;
  inputs.reserve(request.inputs.size());
  for (const OpenLayout& input : request.inputs) inputs.push_back({input.dtype, input.shape});
  return shared_plan(std::make_shared<Graph>(with_relative_sizes(graph, inputs, rules)), request,
                     rules, target);
}

// A call of a compiled plan, on arrays that lie against unmapped pages. An output updates an input
// of its own shape and dtype wherever there is one.
class GuardedCall {
 public:
  GuardedCall(const RandomGraph& example, PlanRequest request, const Target& target,
              bool is_open = false) {
    for (const Tensor& array : example.arrays) {
      copy_view(array.view(), inputs.emplace_back(guarded(array.view().layout)));
      request.inputs.push_back(inputs.back().layout);
    }
    std::vector<bool> is_taken(inputs.size());
    for (const ValueId output : example.graph.outputs) {
      const ValueInfo info = example.info(output);
      const Layout layout = dense_layout(info.dtype, info.shape);
      int input = 0;
      while (input < inputs.size() && (is_taken[input] || inputs[input].layout != layout)) ++input;
      const bool updates = input < inputs.size();
      if (updates) is_taken[input] = true;
      request.outputs.push_back({.updates = updates ? std::optional(input) : std::nullopt});
      outputs.push_back(updates ? inputs[input] : guarded(layout));
    }
    if (is_open) plan_ = plan_with_open_sizes(example.graph, request, target);
    is_shared = plan_ != nullptr;
    Choices choices;
    if (!plan_) plan_ = compile(example.graph, request, target, choices);
  }

  void run() const { plan_->run(pointers_of(inputs).data(), pointers_of(outputs).data()); }

  std::vector<View> inputs;
  std::vector<View> outputs;
  bool is_shared = false;

 private:
  View guarded(const Layout& layout) {
    const int64_t bytes = element_count(layout.shape) * item_size(layout.dtype);
    memory_.push_back(std::make_unique<GuardedBuffer>(bytes, memory_.size() % 3 != 2));
    return {memory_.back()->data(), layout};
  }

  static std::vector<char*> pointers_of(const std::vector<View>& views) {
    std::vector<char*> pointers(views.size());
    std::ranges::transform(views, pointers.begin(), &View::data);
    return pointers;
  }

  std::vector<std::unique_ptr<GuardedBuffer>> memory_;
  PlanPtr plan_;
};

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

std::vector<Tensor> copies_of(const std::vector<View>& views) {
  std::vector<Tensor> copies;
  copies.reserve(views.size());
  for (const View& view : views) copies.push_back(Tensor::copy_of(view, view.layout.dtype));
  return copies;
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
