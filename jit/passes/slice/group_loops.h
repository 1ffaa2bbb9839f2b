#pragma once

#include <map>
#include <vector>

#include "jit/passes/slice/groups.h"

namespace einjit::jit::slicing {

// What slicing a loop does to one statement's result.
enum class Effect : uint8_t {
  kRepeated,  // Each slice computes all of it.
  kDivided,   // Each slice computes a part of it.
  kPartial,   // Each slice computes a term of its fold.
};

// The loops of a group of statements. A loop is a set of the statements' axes that index the same
// dimensions of the buffers passed between them, and so must be sliced together.
class GroupLoops {
 public:
  struct Use {
    int member = 0;  // The statement's place in the group.
    const Access* access = nullptr;
    bool writes = false;
  };
  // A buffer that the group writes.
  struct Written {
    std::vector<Use> uses;
    std::vector<int> dim_loops;  // -1 for a dimension that no loop indexes alike in every use.
    bool is_own = false;         // A temporary that no other group uses.
  };

  GroupLoops(const Program& program, Group group, const std::vector<Lifetime>& lives);

  const Program& program() const { return *program_; }
  int size() const { return static_cast<int>(group_.size()); }
  const Statement& statement(int member) const { return program_->statements[group_[member]]; }
  const std::map<int, Written>& written() const { return written_; }

  // Loops are numbered sparsely; this has the extent for each number.
  const Dims& extents() const { return extents_; }
  int loop_of(int member, int axis) const { return loops_[first_axes_[member] + axis]; }
  // -1 where the statement has no axis in the loop.
  int axis_in(int member, int loop) const;

  // Per statement. Empty when slicing the loop would change the result.
  std::vector<Effect> effects(int loop) const;
  // Whether no later statement of the group uses what this one writes.
  bool is_terminal(int member) const;

 private:
  int find(int axis);
  void link(Written& buffer, const Dims& shape);
  bool may_be_partial(int member) const;
  bool is_linear_in(int member, const Access& read) const;

  const Program* program_;
  Group group_;
  std::map<int, Written> written_;
  std::vector<int> first_axes_;  // Per statement, in the numbering of all the group's axes.
  Dims extents_;
  std::vector<int> loops_;
  std::vector<bool> must_stay_whole_;
};

}  // namespace einjit::jit::slicing
