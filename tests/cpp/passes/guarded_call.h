#pragma once

#include "jit/classes/relative_sizes.h"
#include "jit/classes/shared_plans.h"
#include "jit/compile.h"
#include "tests/cpp/kernels/nest_testing.h"
#include "tests/cpp/passes/graph_builder.h"

namespace einjit::jit::testing {

// Even the shortest extents are open.
inline PlanPtr plan_with_open_sizes(const Graph& graph, const PlanRequest& request,
                                    const Target& target) {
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
  GuardedCall(const GraphBuilder& example, PlanRequest request, const Target& target,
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

  std::vector<StepReport> steps() const { return plan_->steps(); }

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

inline std::vector<Tensor> copies_of(const std::vector<View>& views) {
  std::vector<Tensor> copies;
  copies.reserve(views.size());
  for (const View& view : views) copies.push_back(Tensor::copy_of(view, view.layout.dtype));
  return copies;
}

}  // namespace einjit::jit::testing
