#pragma once

#include <vector>

#include "jit/ir/program.h"

namespace einjit::jit::slicing {

// Statements by number, in program order.
using Group = std::vector<int>;

// 0 for a buffer that is no temporary.
double temporary_bytes(const Buffer& buffer);

// Partitions the statements so that each temporary of more than `bytes` is used by one group only.
// The groups are as small as they can be, and may run one after the other in the order given.
std::vector<Group> group_statements(const Program& program, double bytes);

// The first and last group that use each buffer; -1 for a buffer not used.
struct Lifetime {
  int first = -1;
  int last = -1;
};
std::vector<Lifetime> lifetimes(const Program& program, const std::vector<Group>& groups);

// Per group, the bytes of the temporaries that are alive while it runs. With `own` false, without
// those that it alone uses.
std::vector<double> bytes_alive(const Program& program, const std::vector<Lifetime>& lives,
                                size_t group_count, bool own);

}  // namespace einjit::jit::slicing
