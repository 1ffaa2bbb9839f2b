#include <vector>

#include "jit/freeze/layers.h"
#include "jit/freeze/passes.h"

namespace einjit::jit {
namespace {

// An op on the way from a layer: arithmetic with a fixed operand, or else a reshape.
struct Link {
  ValueId id = kNoValue;
  ValueId operand = kNoValue;
  Pointwise mode = Pointwise::kAdd;

  bool scales() const { return mode == Pointwise::kMul || mode == Pointwise::kDiv; }
};

std::vector<Link> links_after(const FrozenValues& values, const Layer& layer) {
  using enum Pointwise;
  std::vector<Link> links;
  int axis = 1;
  for (ValueId value = layer.result; values.sole_reader(value) != kNoValue;) {
    const ValueId reader = values.sole_reader(value);
    const Node& node = values.node(reader);
    const Dims& shape = values.info(reader).shape;
    Link link = {reader, channel_operand(values, reader, value, axis)};
    if (link.operand != kNoValue) {
      link.mode = ops::as<ops::Elemwise>(*node.op)->mode;
      const bool is_first = node.inputs[0] == value;
      if (link.mode != kAdd && link.mode != kMul &&
          !(is_first && (link.mode == kSub || link.mode == kDiv)))
        break;
    } else if (node.op->kind() == OpKind::kReshape && layer.matrix != nullptr && !shape.empty() &&
               shape.back() == layer.channels) {
      axis = static_cast<int>(shape.size()) - 1;
    } else {
      break;
    }
    links.push_back(link);
    value = reader;
  }
  while (!links.empty() && links.back().operand == kNoValue) links.pop_back();
  return links;
}

// A vector, as it broadcasts along one axis of an array.
ValueId along_axis(GraphWriter& writer, ValueId vector, int axis, size_t rank) {
  std::vector<int> pattern(rank - axis, -1);
  pattern[0] = 0;
  return writer.shuffle(vector, std::move(pattern));
}

void fold_links(Rewriter& rewriter, const Layer& layer, const std::vector<Link>& links) {
  const FrozenValues& values = rewriter.values();
  const ValueInfo& result = values.info(layer.product);
  const int channel_axis = layer.matrix != nullptr && !layer.matrix->transpose_b ? 1 : 0;
  ValueId weights = rewriter[layer.weights];
  ValueId bias = bias_vector(rewriter, layer);
  bool shifts = layer.bias != kNoValue;
  for (const Link& link : links) {
    if (link.operand == kNoValue) continue;
    const ValueId vector = rewriter.reshape(rewriter[link.operand], {-1});
    shifts = shifts || !link.scales();
    if (shifts) bias = rewriter.apply(link.mode, bias, vector);
    if (link.scales()) {
      weights = rewriter.apply(link.mode, weights,
                               along_axis(rewriter, vector, channel_axis, result.shape.size()));
    }
  }
  const Node& product = values.node(layer.product);
  std::vector<ValueId> operands;
  for (const ValueId input : product.inputs) operands.push_back(rewriter[input]);
  operands[1] = weights;
  ValueId sum = rewriter.add(product.op, std::move(operands));
  if (shifts)
    sum = rewriter.apply(Pointwise::kAdd, sum, along_axis(rewriter, bias, 1, result.shape.size()));
  replace_layer(rewriter, layer, sum);
}

}  // namespace

void fold_scales(Freezing& state) {
  Rewriter rewriter(state);
  const FrozenValues& values = rewriter.values();
  std::vector<ValueId> folded_from(values.size(), kNoValue);
  rewriter.run([&](ValueId id) {
    if (folded_from[id] != kNoValue) return rewriter.replace(id, rewriter[folded_from[id]]);
    const std::optional<Layer> layer = layer_at(values, id);
    // Weights of a half type would lose digits, and those that others read would be held twice.
    const DType dtype = values.info(id).dtype;
    if (!layer || layer->widening || (dtype != DType::kFloat32 && dtype != DType::kFloat64) ||
        values.info(layer->weights).dtype != dtype || !values.is_private(layer->weights))
      return;
    const std::vector<Link> links = links_after(values, *layer);
    if (links.empty()) return;
    fold_links(rewriter, *layer, links);
    ValueId previous = layer->result;
    for (const Link& link : links) {
      if (link.operand != kNoValue) folded_from[link.id] = previous;
      previous = link.id;
    }
  });
}

}  // namespace einjit::jit
