#include "jit/freeze/layers.h"

namespace einjit::jit {

ValueId channel_operand(const FrozenValues& values, ValueId reader, ValueId value, int axis) {
  const Node& node = values.node(reader);
  if (node.op->kind() != OpKind::kElemwise || node.inputs.size() != 2) return kNoValue;
  const ValueId operand = node.inputs[node.inputs[0] == value ? 1 : 0];
  const ValueInfo& info = values.info(value);
  const Dims& shape = values.info(operand).shape;
  const auto missing = std::ssize(info.shape) - std::ssize(shape);
  if (!values.is_fixed(operand) || missing < 0 || values.info(reader).dtype != info.dtype)
    return kNoValue;
  for (int own = 0; own < std::ssize(shape); ++own) {
    if (shape[own] != 1 && (own + missing != axis || shape[own] != info.shape[axis]))
      return kNoValue;
  }
  return operand;
}

std::optional<Layer> layer_at(const FrozenValues& values, ValueId id) {
  const Node& node = values.node(id);
  Layer layer = {.product = id,
                 .result = id,
                 .matrix = ops::as<ops::MatrixMul>(*node.op),
                 .convolution = ops::as<ops::Convolution>(*node.op)};
  const bool convolves =
      layer.convolution != nullptr && layer.convolution->sparse == ops::Convolving::Sparse::kDense;
  if ((layer.matrix == nullptr && !convolves) || values.is_fixed(id)) return std::nullopt;
  layer.input = node.inputs[0];
  layer.weights = node.inputs[1];
  if (const Node& cast = values.node(layer.weights);
      cast.op->kind() == OpKind::kTypeCvt && !values.may_be_stored(layer.weights)) {
    layer.widening = cast.op;
    layer.weights = cast.inputs[0];
  }
  if (!values.may_be_stored(layer.weights)) return std::nullopt;
  layer.channels = values.info(id).shape[1];

  const ValueId reader = values.sole_reader(id);
  const ValueId operand = reader == kNoValue ? kNoValue : channel_operand(values, reader, id, 1);
  if (operand != kNoValue && values.info(operand).dtype == values.info(id).dtype &&
      element_count(values.info(operand).shape) == layer.channels &&
      ops::as<ops::Elemwise>(*values.node(reader).op)->mode == Pointwise::kAdd) {
    layer.bias = operand;
    layer.result = reader;
  }
  return layer;
}

ValueId widened(GraphWriter& writer, const Layer& layer, ValueId weights) {
  return layer.widening ? writer.add(layer.widening, {weights}) : weights;
}

ValueId as_columns(GraphWriter& writer, const Layer& layer, ValueId weights) {
  return layer.matrix->transpose_b ? writer.shuffle(weights, {1, 0}) : weights;
}

ValueId input_rows(Rewriter& rewriter, const Layer& layer) {
  const ValueId input = rewriter[layer.input];
  return layer.matrix->transpose_a ? rewriter.shuffle(input, {1, 0}) : input;
}

ValueId bias_vector(Rewriter& rewriter, const Layer& layer) {
  if (layer.bias != kNoValue) return rewriter.reshape(rewriter[layer.bias], {layer.channels});
  const DType dtype = rewriter.values().info(layer.product).dtype;
  return rewriter.add(ops::Constant{Tensor::zeros(dtype, {layer.channels})}, {});
}

}  // namespace einjit::jit
