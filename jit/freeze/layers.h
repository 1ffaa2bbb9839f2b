#pragma once

#include <optional>

#include "jit/freeze/rewriter.h"

namespace einjit::jit {

// A matrix product or a convolution whose second operand is fixed. Its result has its channels
// along axis 1.
struct Layer {
  ValueId product = kNoValue;
  ValueId input = kNoValue;
  ValueId weights = kNoValue;
  OpPtr widening;             // The cast, if any, that leads from narrow weights to the product.
  ValueId bias = kNoValue;    // If nothing but the addition of one reads the product.
  ValueId result = kNoValue;  // That sum, or else the product.
  int64_t channels = 0;
  const ops::MatrixMul* matrix = nullptr;
  const ops::Convolution* convolution = nullptr;
};

std::optional<Layer> layer_at(const FrozenValues& values, ValueId id);

// If `reader` combines `value` with a fixed operand that varies along `axis` alone, and keeps its
// shape and dtype: that operand. Otherwise kNoValue.
ValueId channel_operand(const FrozenValues& values, ValueId reader, ValueId value, int axis);

// Weights in the new graph, in the type that the product takes.
ValueId widened(GraphWriter& writer, const Layer& layer, ValueId weights);
// For a matrix product, from the weights as it takes them: a column for each channel.
ValueId as_columns(GraphWriter& writer, const Layer& layer, ValueId weights);
// Its input in the new graph, with a row for each of the result's.
ValueId input_rows(Rewriter& rewriter, const Layer& layer);
// Its bias in the new graph, as a vector of one element for each channel.
ValueId bias_vector(Rewriter& rewriter, const Layer& layer);

// Only a shape is still read of the product, if it has a bias.
inline void replace_layer(Rewriter& rewriter, const Layer& layer, ValueId result) {
  rewriter.replace(layer.product, result);
  rewriter.replace(layer.result, result);
}

}  // namespace einjit::jit
