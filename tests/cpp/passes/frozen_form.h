#pragma once

#include "jit/freeze/freeze.h"
#include "ops/transform.h"
#include "tests/cpp/passes/graph_builder.h"

namespace einjit::jit::testing {

// `open` inputs are frozen for any first extent.
inline FrozenGraph frozen_form(const GraphBuilder& example, const std::vector<int>& frozen,
                               const std::vector<int>& open = {}, const char* target = "zen3") {
  std::vector<ValueInfo> inputs;
  for (const Tensor& array : example.arrays) inputs.push_back({array.dtype, array.shape});
  for (const int input : open) inputs[input].shape[0] = kUnknown;
  return freeze(example.graph, inputs, frozen, named_target(target));
}

inline std::vector<Tensor> arguments_of(const FrozenGraph& form, const GraphBuilder& example) {
  std::vector<Tensor> arguments;
  for (const int input : form.kept) arguments.push_back(example.arrays[input]);
  for (const Recipe& recipe : form.recipes) {
    verify(recipe.graph);
    std::vector<View> sources;
    for (const int input : recipe.inputs) sources.push_back(example.arrays[input].view());
    arguments.push_back(interpret(recipe.graph, sources)[0]);
  }
  return arguments;
}

}  // namespace einjit::jit::testing
