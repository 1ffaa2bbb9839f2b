#include "jit/freeze/rewriter.h"

#include <algorithm>

#include "ops/rewrite.h"
#include "ops/transform.h"

namespace einjit::jit {

Rewriter::Rewriter(Freezing& state)
    : GraphWriter(result_),
      state_(state),
      values_(state),
      result_{.name = state.graph.name,
              .dtype = state.graph.dtype,
              .output_has_grad = state.graph.output_has_grad},
      replacements_(values_.size(), kNoValue) {
  for (const ValueId id : state.graph.inputs) {
    replacements_[id] = result_.add(values_.node(id).op, {}, values_.node(id).origin);
    result_.inputs.push_back(replacements_[id]);
  }
}

ValueId Rewriter::prepare(Recipe recipe, const ValueInfo& result) {
  auto key = std::pair(serialize(recipe.graph), recipe.inputs);
  if (const auto known = prepared_.find(key); known != prepared_.end()) return known->second;
  double source_bytes = 0;
  std::vector<int> counted;
  for (const int input : recipe.inputs) {
    source_bytes += bytes_of(state_.inputs[input]);
    if (bytes_of(state_.inputs[input]) > kSmallBytes) counted.push_back(input);
  }
  const double share = std::min(1.0, bytes_of(result) / source_bytes);
  if (std::ranges::any_of(counted, [&](int input) { return state_.copies[input] + share > 1.001; }))
    return kNoValue;
  for (const int input : counted) state_.copies[input] += share;

  state_.recipes.push_back(std::move(recipe));
  state_.inputs.push_back({result.dtype, result.shape});
  state_.is_frozen.push_back(false);
  result_.inputs.push_back(add(ops::Input{}, {}));
  return prepared_[std::move(key)] = result_.inputs.back();
}

void Rewriter::run(const std::function<void(ValueId)>& visit) {
  for (const bool fixed : {true, false}) {
    for (ValueId id = 0; id < values_.size(); ++id) {
      if (values_.is_fixed(id) != fixed || replacements_[id] != kNoValue) continue;
      const Node& node = values_.node(id);
      origin_ = node.origin;
      visit(id);
      if (replacements_[id] == kNoValue)
        replacements_[id] = add(node.op, gather(replacements_, node.inputs));
    }
  }
  result_.outputs = gather(replacements_, state_.graph.outputs);
  state_.graph = simplify(result_);
}

}  // namespace einjit::jit
