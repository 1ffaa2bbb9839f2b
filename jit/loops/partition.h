#pragma once

#include <vector>

#include "jit/ir/program.h"

namespace einjit::jit {

// Steps by number, in program order.
using Members = std::vector<int>;

// Partitions the steps so that each temporary of more than `bytes` is used by one group only.
// The groups are as small as they can be, and may run one after the other in the order given.
std::vector<Members> partition_steps(const Program& program, double bytes);

// The first and last group that use each buffer; -1 for a buffer not used.
struct Lifetime {
  int first = -1;
  int last = -1;
};
std::vector<Lifetime> lifetimes(const Program& program, const std::vector<Members>& groups);

// Per group, the bytes of the temporaries that are alive while it runs. With `own` false, without
// those that it alone uses.
std::vector<double> bytes_alive(const Program& program, const std::vector<Lifetime>& lives,
                                size_t group_count, bool own);

}  // namespace einjit::jit
