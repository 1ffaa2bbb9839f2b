#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "jit/lower/terms.h"

namespace einjit::jit {

// An array of indices into one axis of a tensor.
struct IndexArray {
  Value indices;
  int axis = 0;  // Counted from the left.
  bool wraps = true;
};

// Gathers and scatters as terms. Both are accesses with look-ups, and check their indices first,
// even where they touch no element.
class IndexArrays {
 public:
  explicit IndexArrays(TermGraph& terms) : terms_(terms) {}

  Value gather(Value tensor, std::vector<IndexArray> arrays);
  // `updates` has the tensor's dtype. With no fold, they replace what is there.
  Value scatter(Value tensor, const Value& updates, std::vector<IndexArray> arrays,
                std::optional<Fold> fold);
  // Does now the checks that a later gather or scatter would, on a tensor of `shape`.
  void check(const Sizes& shape, const std::vector<IndexArray>& arrays) { place_of(shape, arrays); }

 private:
  Access position_of(const IndexArray& array, Size extent);
  std::optional<Access> as_motions(const IndexArray& array, Size extent) const;
  Access checked_table(const IndexArray& array, Size extent);
  Piece place_of(const Sizes& shape, const std::vector<IndexArray>& arrays);
  const std::vector<Value>& digits_in(int table, const Sizes& radices);
  void undo_merges(Value& tensor, std::vector<IndexArray>& arrays);
  Value combine_repeats(Value updates, Piece& piece, std::optional<Fold> fold);

  TermGraph& terms_;
  std::map<Sizes, int> tables_;  // By all that decides their contents.
  std::map<std::pair<int, Sizes>, std::vector<Value>> digits_;
};

}  // namespace einjit::jit
