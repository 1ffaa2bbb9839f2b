#pragma once

#include <map>
#include <vector>

#include "jit/ir/buffer_uses.h"
#include "jit/target/target.h"

namespace einjit::jit {

// What cutting an axis does to one statement's result.
enum class Effect : uint8_t {
  kRepeated,  // Each slice computes all of it.
  kDivided,   // Each slice computes a part of it.
  kPartial,   // Each slice computes a term of its fold.
};

// Statements that might run as one loop. The group's axes are sets of the statements' own: those
// that index the same dimensions of the buffers passed between them, and so must be cut together.
class Group {
 public:
  struct Use {
    int member = 0;  // The statement's place in the group.
    const Access* access = nullptr;
    bool writes = false;
  };
  // A buffer that the group writes.
  struct Written {
    std::vector<Use> uses;
    std::vector<int> dim_axes;  // -1 for a dimension that no axis indexes alike in every use.
    bool is_own = false;        // A temporary that nothing else uses.
  };

  // `members` are the numbers of statements, in order.
  Group(const Program& program, const BufferUses& uses, std::vector<int> members);

  const Program& program() const { return *program_; }
  const BufferUses& uses() const { return *uses_; }
  const std::vector<int>& members() const { return members_; }
  int size() const { return static_cast<int>(members_.size()); }
  const Statement& statement(int member) const { return program_->statement(members_[member]); }
  const std::map<int, Written>& written() const { return written_; }
  bool owns(int buffer) const { return written_.contains(buffer) && written_.at(buffer).is_own; }

  // Axes are numbered sparsely; this has the extent for each number.
  const Sizes& extents() const { return extents_; }
  int axis_of(int member, int own_axis) const { return axes_[first_axes_[member] + own_axis]; }
  // -1 where the statement has no part in the axis.
  int own_axis(int member, int axis) const;

  // Per statement. Empty when cutting the axis would change the result.
  std::vector<Effect> effects(int axis) const;
  // Whether no other statement of the group uses what this one writes.
  bool is_terminal(int member) const;

 private:
  int find(int axis);
  void link(Written& buffer, const Sizes& shape);
  bool may_be_partial(int member) const;
  bool may_be_repeated(int member) const;
  bool is_linear_in(int member, const Access& read) const;

  const Program* program_;
  const BufferUses* uses_;
  std::vector<int> members_;
  std::map<int, Written> written_;
  std::vector<int> first_axes_;  // Per statement, in the numbering of all the statements' axes.
  Sizes extents_;
  std::vector<int> axes_;
  std::vector<bool> must_stay_whole_;
};

struct Cut {
  int axis = 0;
  int64_t slice = 1;
};

// The loop over the cuts, outermost first. `statements` are the group's, or stand in for them.
Loop make_loop(const Group& group, const std::vector<Cut>& cuts, std::vector<Statement> statements,
               const Target& target);
Loop make_loop(const Group& group, const std::vector<Cut>& cuts, const Target& target);

}  // namespace einjit::jit
