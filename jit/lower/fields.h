#pragma once

#include <optional>
#include <vector>

#include "jit/lower/terms.h"

namespace einjit::jit {

// Joins parts that each unpack a field of the same integers, such as their low and high four bits.
// The result is a formula that picks a part by its number, so it fuses and reads the integers once,
// where pieces would be stored. Gives nothing for other parts.
std::optional<Value> join_fields(TermGraph& graph, const std::vector<Value>& parts, int axis,
                                 const Sizes& shape);

}  // namespace einjit::jit
