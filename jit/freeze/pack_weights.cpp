// A panel holds the weights of a few channels, with those channels innermost. A register tile then
// reads whole vectors from one run of memory, and the scheduler finds nothing left to pack. Panels
// of words are also the blocked layout that oneDNN wants for AMX.

#include <algorithm>
#include <numeric>
#include <utility>

#include "jit/freeze/layers.h"
#include "jit/freeze/passes.h"
#include "jit/kernel/nest.h"

namespace einjit::jit {
namespace {

constexpr int kVectorsPerPanel = 2;
// So few channels lie close enough together as one wide panel.
constexpr int kMostPanelsAsOne = 8;

int64_t panel_width(const Target& target, DType dtype) {
  const int64_t vector_bytes =
      target.generates_code() ? target.generated_unit().bytes : target.portable_unit.bytes;
  const int64_t lane_bytes = target.generates_code() ? std::max<int64_t>(item_size(dtype), 4)
                                                     : item_size(carrier_of(dtype));
  return std::max(kVectorsPerPanel * vector_bytes, kLineBytes) / lane_bytes;
}

// Some of a matrix's columns, in panels. Neighbours along the sum that a dot product takes as one
// word lie side by side.
struct Panels {
  int64_t begin = 0;
  int64_t count = 0;
  int64_t width = 0;
  int64_t word = 1;

  int64_t end() const { return begin + (count * width); }
};

int64_t depth_of(const FrozenValues& values, const Layer& layer) {
  return element_count(values.info(layer.weights).shape) / layer.channels;
}

int64_t elements_per_word(const FrozenValues& values, const Layer& layer, const Target& target) {
  const DType weights = values.info(layer.weights).dtype;
  const Node& input = values.node(layer.input);
  const bool of_bytes =
      is_byte(weights) && is_integer(values.info(layer.product).dtype) &&
      is_byte(
          values.info(input.op->kind() == OpKind::kTypeCvt ? input.inputs[0] : layer.input).dtype);
  const bool of_bfloat16 = weights == DType::kBFloat16 && target.multiplies_words_of(weights) &&
                           values.info(layer.input).dtype == weights &&
                           values.is_exact(layer.input);
  if (!target.generates_code() || !(of_bytes || of_bfloat16)) return 1;
  const int64_t elements = kWordBytes / item_size(weights);
  const int64_t neighbours = layer.matrix != nullptr ? depth_of(values, layer)
                                                     : int64_t{values.info(layer.weights).shape[1]};
  return neighbours % elements == 0 ? elements : 1;
}

// kNoValue if they may not be stored.
ValueId prepare_panels(Rewriter& rewriter, const Layer& layer, const Panels& panels) {
  const FrozenValues& values = rewriter.values();
  const int64_t words = depth_of(values, layer) / panels.word;
  Recipe recipe = values.recipe_of(layer.weights);
  GraphWriter writer(recipe.graph);
  const ValueId columns = writer.range(as_columns(writer, layer, recipe.graph.outputs[0]), 1,
                                       panels.begin, panels.end());
  recipe.graph.outputs = {writer.shuffle(
      writer.reshape(columns, {words, panels.word, panels.count, panels.width}), {2, 0, 3, 1})};
  return rewriter.prepare(std::move(recipe), {values.info(layer.weights).dtype,
                                              {panels.count, words, panels.width, panels.word}});
}

// It is the result that is reshaped and not the weights, so a reader whose loops do not fit the
// panels costs no copy of them.
ValueId multiply_by_panels(Rewriter& rewriter, const Layer& layer, const Panels& panels) {
  const ValueId packed = prepare_panels(rewriter, layer, panels);
  if (packed == kNoValue) return kNoValue;
  const int64_t words = depth_of(rewriter.values(), layer) / panels.word;
  const ValueId rows = rewriter.reshape(input_rows(rewriter, layer), {-1, words, panels.word});
  ValueId product =
      rewriter.add(ops::Einsum{"mkw,nkpw->mnp"}, {rows, widened(rewriter, layer, packed)});
  if (layer.bias != kNoValue) {
    const ValueId bias =
        rewriter.range(bias_vector(rewriter, layer), 0, panels.begin, panels.end());
    product = rewriter.apply(Pointwise::kAdd, product,
                             rewriter.reshape(bias, {panels.count, panels.width}));
  }
  return rewriter.reshape(product, {-1, panels.count * panels.width});
}

// (K, N) is stored as (N / width, K, width), and the columns that remain as one narrower panel.
void pack_matrix(Rewriter& rewriter, const Layer& layer, int64_t width, int64_t word) {
  if (layer.channels < width) return;
  if (layer.channels % width != 0 && layer.channels < kMostPanelsAsOne * width)
    width = layer.channels;
  const int64_t rest = layer.channels % width;
  ValueId result = multiply_by_panels(rewriter, layer, {0, layer.channels / width, width, word});
  if (result == kNoValue) return;
  if (rest > 0) {
    const ValueId last =
        multiply_by_panels(rewriter, layer, {layer.channels - rest, 1, rest, word});
    if (last == kNoValue) return;
    result = rewriter.add(ops::Concat{1}, {result, last});
  }
  replace_layer(rewriter, layer, result);
}

// (K, C, taps) is stored as (K / width, taps, C / word, width, word), which suits images whose
// channels are innermost. Groups that whole panels do not fill are all in one.
void pack_filter(Rewriter& rewriter, const Layer& layer, int64_t width, int64_t word) {
  const FrozenValues& values = rewriter.values();
  const ValueInfo& info = values.info(layer.weights);
  if (layer.channels / layer.convolution->groups % width != 0) width = layer.channels;
  Dims split = {layer.channels / width, width, info.shape[1] / word, word};
  split.insert(split.end(), info.shape.begin() + 2, info.shape.end());
  std::vector<int> order(split.size() - 3);
  std::iota(order.begin(), order.end(), 3);
  order[0] = 0;
  order.insert(order.end(), {2, 1, 3});
  Dims shape;
  std::vector<int> inverse(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) {
    shape.push_back(split[order[axis]]);
    inverse[order[axis]] = axis;
  }

  Recipe recipe = values.recipe_of(layer.weights);
  GraphWriter writer(recipe.graph);
  recipe.graph.outputs = {writer.shuffle(writer.reshape(recipe.graph.outputs[0], split), order)};
  const ValueId packed = rewriter.prepare(std::move(recipe), {info.dtype, shape});
  if (packed == kNoValue) return;
  const Node& node = values.node(layer.product);
  std::vector<ValueId> operands;
  for (const ValueId input : node.inputs) operands.push_back(rewriter[input]);
  operands[1] =
      widened(rewriter, layer, rewriter.reshape(rewriter.shuffle(packed, inverse), info.shape));
  rewriter.replace(layer.product, rewriter.add(node.op, std::move(operands)));
}

}  // namespace

void pack_weights(Freezing& state, const Target& target) {
  Rewriter rewriter(state);
  rewriter.run([&](ValueId id) {
    const std::optional<Layer> layer = layer_at(rewriter.values(), id);
    if (!layer) return;
    const FrozenValues& values = rewriter.values();
    const int64_t word = elements_per_word(values, *layer, target);
    const bool is_for_tiles =
        word > 1 && target.leaves_to_onednn(values.info(layer->weights).dtype);
    // Other than for AMX, that library takes plain matrices and packs them itself.
    if (target.backend == Backend::kOneDnn && !is_for_tiles) return;
    int64_t width = panel_width(target, values.info(id).dtype);
    if (is_for_tiles && layer->channels % (2 * width) == 0) width *= 2;
    (layer->matrix != nullptr ? pack_matrix : pack_filter)(rewriter, *layer, width, word);
  });
}

}  // namespace einjit::jit
