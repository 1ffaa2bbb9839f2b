#pragma once

#include <vector>

#include "ops/rolling/turns.h"

namespace einjit::rolling {

struct Body {
  Graph graph;
  std::vector<ValueInfo> inputs;
};

// One turn, with the inputs and outputs that a Repeat's body has.
Body body_of(const Timeline& timeline, const Turns& turns);

}  // namespace einjit::rolling
