#pragma once

#include <optional>

#include "jit/schedule/task.h"

namespace einjit::jit {

// The narrow types of a sum of products whose factors each load one, or flip the bytes they load.
std::optional<Dot> narrow_types(const Task& task);

// Whether each of the factor's elements is used often enough to repay a pass over them.
bool is_reused(const Task& task, const StridedFormula& factor);

// A product of bytes or of bfloat16, restated for dot products where those are faster. Neighbours
// along a folded axis become one word of 4 bytes, so all that lays out, packs and tiles float32
// serves them too. The terms that fill no word move into the epilogue.
std::optional<Task> in_words(const Task& task);

}  // namespace einjit::jit
