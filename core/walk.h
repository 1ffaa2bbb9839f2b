#pragma once

#include <functional>

#include "core/graph.h"

namespace einjit {

// As `interpret`, with each value replaced by what `alter` makes of it before anything reads it.
std::vector<Tensor> interpret_altered(const Graph& graph, std::span<const View> inputs,
                                      const std::function<Tensor(ValueId, Tensor)>& alter);

}  // namespace einjit
