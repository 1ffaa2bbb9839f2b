#pragma once

#include <optional>
#include <span>

#include "core/graph.h"

// An index item of Subtensor or SetSubtensor decides no shape, so its value can be data.
namespace einjit::ops {

struct SliceItem;

// The item that an input gives a value to. Null for any other input or op.
const SliceItem* item_of_input(const Op& op, size_t input);
bool holds_index_item(const Op& op, size_t input);

// The graph with gathers and scatters for the index items whose values `infos` lacks, if any.
std::optional<Graph> with_index_items_as_data(const Graph& graph, std::span<const ValueInfo> infos);

}  // namespace einjit::ops
