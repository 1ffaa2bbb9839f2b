#pragma once

#include <optional>

#include "jit/schedule/task.h"

namespace einjit::jit {

// A product of bytes or of bfloat16, restated for dot products where those are faster. Neighbours
// along a folded axis become one word of 4 bytes, so all that lays out, packs and tiles float32
// serves them too. The terms that fill no word move into the epilogue.
std::optional<Task> in_words(const Task& task);

}  // namespace einjit::jit
