#include "ops/indexing/index_items.h"

#include <algorithm>

#include "ops/ops.h"
#include "ops/rewrite.h"

namespace einjit::ops {
namespace {

struct Slicing {
  std::span<const SliceItem> items;
  size_t first_value = 0;
};

Slicing slicing_of(const Op& op) {
  if (const auto* read = as<Subtensor>(op)) return {read->items, Subtensor::kFirstShapeInput};
  if (const auto* set = as<SetSubtensor>(op)) return {set->items, SetSubtensor::kFirstShapeInput};
  return {};
}

int value_count(const SliceItem& item) {
  return int{item.has_begin} + int{item.has_end} + int{item.has_step} + int{item.has_index};
}

bool has_unknown_index(const Node& node, std::span<const ValueInfo> infos) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (holds_index_item(*node.op, i) && !known_elements(infos[node.inputs[i]])) return true;
  }
  return false;
}

// The indices pick a slab, to which the ranges then apply.
ValueId add_through_slab(Graph& graph, const Node& node, const std::vector<ValueId>& inputs,
                         size_t rank) {
  const auto add = [&](auto op, const std::vector<ValueId>& first,
                       const std::vector<ValueId>& rest) {
    return graph.add(make(std::move(op)), followed_by(first, rest, 0), node.origin);
  };
  const auto [items, first_value] = slicing_of(*node.op);
  std::vector<int> axes;
  std::vector<ValueId> indices;
  std::vector<SliceItem> ranges;
  std::vector<ValueId> bounds;
  auto value = inputs.begin() + static_cast<int>(first_value);
  for (SliceItem item : items) {
    item.axis = normalize_axis(item.axis, rank);
    if (item.has_index) {
      axes.push_back(item.axis);
      indices.push_back(add(Dimshuffle{}, {*value}, {}));  // It may be a vector of one element.
    } else {
      ranges.push_back(item);
      bounds.insert(bounds.end(), value, value + value_count(item));
    }
    value += value_count(item);
  }
  for (SliceItem& range : ranges) {
    range.axis -= static_cast<int>(
        std::ranges::count_if(axes, [&range](int axis) { return axis < range.axis; }));
  }
  const auto slab = [&] { return add(IndexingMultiAxisVec{axes}, {inputs[0]}, indices); };
  if (node.op->kind() == OpKind::kSubtensor) return add(Subtensor{ranges}, {slab()}, bounds);
  const ValueId updates =
      bounds.empty() ? inputs[1] : add(SetSubtensor{ranges}, {slab(), inputs[1]}, bounds);
  return add(IndexingSetMultiAxisVec{axes}, {inputs[0], updates}, indices);
}

}  // namespace

const SliceItem* item_of_input(const Op& op, size_t input) {
  auto [items, next] = slicing_of(op);
  for (const SliceItem& item : items) {
    if (input >= next && input < next + value_count(item)) return &item;
    next += value_count(item);
  }
  return nullptr;
}

bool holds_index_item(const Op& op, size_t input) {
  const SliceItem* item = item_of_input(op, input);
  return item != nullptr && item->has_index;
}

std::optional<Graph> with_index_items_as_data(const Graph& graph,
                                              std::span<const ValueInfo> infos) {
  const auto is_replaced = [infos](const Node& node) { return has_unknown_index(node, infos); };
  if (std::ranges::none_of(graph.nodes, is_replaced)) return std::nullopt;
  return rewrite(graph, [&](Graph& result, ValueId id, std::vector<ValueId> inputs) {
    const Node& node = graph.nodes[id];
    if (!is_replaced(node)) return result.add(node.op, std::move(inputs), node.origin);
    return add_through_slab(result, node, inputs, infos[node.inputs[0]].shape.size());
  });
}

}  // namespace einjit::ops
