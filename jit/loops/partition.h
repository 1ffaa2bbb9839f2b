#pragma once

#include <vector>

#include "jit/ir/program.h"

namespace einjit::jit {

// Steps by number, in program order.
using Members = std::vector<int>;

// Partitions the steps so that each temporary of more than `bytes` is used by one group only.
// The groups are as small as they can be, and may run one after the other in the order given.
std::vector<Members> partition_steps(const Program& program, double bytes);

}  // namespace einjit::jit
