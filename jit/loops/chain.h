#pragma once

#include <vector>

#include "jit/ir/indexing.h"
#include "jit/loops/group.h"
#include "jit/schedule/planning.h"

// The ways to run a group as a loop that keeps its temporaries in cache, and what each gains.
namespace einjit::jit {

// A group, and the axes along which every member divides its result.
struct Chain {
  Chain(const Program& program, const BufferUses& uses, std::vector<int> members);

  int64_t extent(int axis) const { return group.extents()[axis].estimate(); }
  std::vector<Cut> cut_into(double slices) const;

  // Calls `visit(member, access, bytes)` on each access, in order.
  template <class Visitor>
  void for_each_touch(Visitor visit) const {
    for (int member = 0; member < group.size(); ++member) {
      const Statement& statement = group.statement(member);
      for_each_access(statement, [&](const Access& access) {
        const Buffer& buffer = group.program().buffers[access.buffer];
        if (!buffer.is_index) visit(member, access, bytes_touched(statement, access, buffer));
      });
    }
  }

  // The bytes that the members write for each other, or read more than once.
  double shared_bytes() const;
  // Cutting an axis reads again what it does not move, and shortens the runs of what it does.
  double cost_of_cutting(int axis) const;

  Group group;
  std::vector<int> axes;
};

// What the members cost as steps of their own.
struct Apart {
  double cycles = 0;
  int threads = 1;  // That their work is worth.
  double shared_bytes = 0;
  bool is_one_pass = true;  // No member reuses its operands as a matrix product does.
};

struct LoopOption {
  const Chain* chain = nullptr;
  std::vector<Cut> cuts;
  int threads = 1;
  double cycles = 0;
  double gain = 0;  // Cycles saved, and what it is worth that less memory is needed.

  Loop loop(const Target& target) const;
  // What one slice covers of so many bytes that every cut divides.
  double in_one_slice(double bytes) const;
  double cycles_saved() const;
  // The last step to read the largest temporary, if one slice of that crowds the cache. Or -1.
  int end_of_crowding(const Target& target) const;
};

// The members have schedules.
Apart cost_apart(const Chain& chain, const Planning& planning);

// Adds the sizes of slice that are worth trying, and may reorder the chain's axes.
void add_loop_options(Chain& chain, const Apart& apart, const Planning& planning,
                      std::vector<LoopOption>& options);

// The one that gains most, unless the tuner picks another. `longest` holds all their members.
const LoopOption& pick_option(std::vector<LoopOption>& options, const Group& longest,
                              const Planning& planning);

}  // namespace einjit::jit
