#include <algorithm>
#include <map>
#include <vector>

#include "jit/freeze/layers.h"
#include "jit/freeze/passes.h"

namespace einjit::jit {
namespace {

// Pointwise work on one product alone runs while its tiles are in cache. On a part of a joined one
// it would be a pass of its own.
bool has_epilogue(const FrozenValues& values, const Layer& layer) {
  ValueId reader = values.sole_reader(layer.result);
  while (reader != kNoValue && is_view(*values.node(reader).op))
    reader = values.sole_reader(reader);
  return reader != kNoValue && values.node(reader).op->kind() == OpKind::kElemwise &&
         values.info(reader).dtype == values.info(layer.result).dtype;
}

bool may_follow(const FrozenValues& values, const Layer& first, const Layer& next) {
  return next.input == first.input && next.matrix->transpose_a == first.matrix->transpose_a &&
         values.info(next.weights).dtype == values.info(first.weights).dtype &&
         !next.widening == !first.widening &&
         values.info(values.node(next.product).inputs[1]).dtype ==
             values.info(values.node(first.product).inputs[1]).dtype;
}

// By their first products. Only neighbours join, or results would be held long before their use.
std::map<ValueId, std::vector<Layer>> find_siblings(const FrozenValues& values) {
  std::map<ValueId, std::vector<Layer>> groups;
  std::vector<Layer>* open = nullptr;
  for (ValueId id = 0; id < values.size(); ++id) {
    const std::optional<Layer> layer = layer_at(values, id);
    if (!layer || layer->matrix == nullptr) continue;
    if (open != nullptr && !may_follow(values, open->front(), *layer)) open = nullptr;
    if (!values.is_private(layer->weights) || has_epilogue(values, *layer)) continue;
    if (open == nullptr) open = &groups[id];
    open->push_back(*layer);
  }
  std::erase_if(groups, [](const auto& group) { return group.second.size() < 2; });
  return groups;
}

void join_siblings(Rewriter& rewriter, const std::vector<Layer>& layers) {
  std::vector<ValueId> weights;
  std::vector<ValueId> biases;
  for (const Layer& layer : layers) {
    weights.push_back(as_columns(rewriter, layer, rewriter[layer.weights]));
    biases.push_back(bias_vector(rewriter, layer));
  }
  const ValueId rows = input_rows(rewriter, layers.front());
  const ValueId columns = widened(rewriter, layers.front(), rewriter.add(ops::Concat{1}, weights));
  ValueId joined = rewriter.add(ops::MatrixMul{}, {rows, columns});
  if (std::ranges::any_of(layers, [](const Layer& layer) { return layer.bias != kNoValue; }))
    joined = rewriter.apply(Pointwise::kAdd, joined, rewriter.add(ops::Concat{0}, biases));
  int64_t begin = 0;
  for (const Layer& layer : layers) {
    replace_layer(rewriter, layer, rewriter.range(joined, 1, begin, begin + layer.channels));
    begin += layer.channels;
  }
}

}  // namespace

void join_products(Freezing& state) {
  Rewriter rewriter(state);
  const std::map<ValueId, std::vector<Layer>> groups = find_siblings(rewriter.values());
  rewriter.run([&](ValueId id) {
    if (const auto group = groups.find(id); group != groups.end())
      join_siblings(rewriter, group->second);
  });
}

}  // namespace einjit::jit
