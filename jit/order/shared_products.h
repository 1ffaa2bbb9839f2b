#pragma once

#include <map>
#include <optional>
#include <vector>

#include "jit/ir/program.h"

namespace einjit::jit {

// Remembers the products that a program has computed, whatever their axes are called and whichever
// factor comes first.
class SharedProducts {
 public:
  explicit SharedProducts(const Program& program);

  // Where an earlier statement left what `step` computes, indexed by `step`'s axes.
  std::optional<Access> find(const Statement& step) const;
  // The statement has at most two factors.
  void remember(const Statement& statement, const Buffer& output);

 private:
  bool may_share(const Statement& statement) const;
  bool is_rewritten(int buffer) const;

  std::vector<int> writers_;  // Of the buffers that the program began with.
  bool reads_a_buffer_twice_ = false;
  std::map<Sizes, Access> results_;
};

}  // namespace einjit::jit
