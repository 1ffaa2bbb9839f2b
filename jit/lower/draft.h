#pragma once

#include <vector>

#include "jit/ir/indexing.h"
#include "jit/lower/budget.h"

namespace einjit::jit {

// A formula that grows from its root: slots are opened for arguments, and filled later.
class FormulaDraft {
 public:
  static constexpr int kRoot = 0;

  // `points` is how many times the formula is evaluated.
  explicit FormulaDraft(Points points) : points_(points) {}

  double points() const { return points_.estimate; }
  bool is_evaluated_at(Points points) const { return points == points_; }
  // Whether nothing was ever put in it: its root gave way to the factors of a fold.
  bool is_blank() const { return fills_.empty(); }
  bool is_only_folded() const { return fills_.size() == 1 && fills_[0].source == Source::kFolded; }

  int open_slot() { return slot_count_++; }
  void fill(int slot, const ExprNode& node) { fills_.push_back({slot, Source::kNode, node}); }
  void fill_load(int slot, Access access, DType dtype) {
    fills_.push_back({slot, Source::kLoad, {.dtype = dtype}, std::move(access)});
  }
  void fill_folded(int slot, DType dtype) {
    fills_.push_back({slot, Source::kFolded, {.dtype = dtype}});
  }
  // `other` must still be open.
  void fill_same(int slot, int other) {
    fills_.push_back({slot, Source::kSame, {.args = {other, -1, -1, -1}}});
  }

  // Leaves out a last conversion that a store to `stored_as` does anyway.
  Formula finish(const std::vector<Buffer>& buffers, const LoopSpace& space,
                 std::optional<DType> stored_as);

 private:
  enum class Source : uint8_t { kNode, kLoad, kFolded, kSame };
  struct Fill {
    int slot = 0;
    Source source = Source::kNode;
    ExprNode node;
    Access access;
  };

  Points points_;
  int slot_count_ = 1;
  std::vector<Fill> fills_;  // Each before its arguments.
};

// A statement under construction.
struct StatementDraft {
  static constexpr int kResult = 0;

  StatementDraft(const Sizes& shape, Access target, int position);

  bool folds() const { return formulas.size() > 1; }
  // Opens a formula for each factor of a fold, in place of `formula`.
  void add_fold(int formula, const std::vector<Access>& factors);
  Statement finish(const std::vector<Buffer>& buffers);

  LoopSpace space;
  Access output;
  // The value stored, then the factors of the fold that it uses, if it uses one.
  std::vector<FormulaDraft> formulas;
  // The folds that it is made of, the outermost first.
  struct Nesting {
    int formula = kResult;  // That gave way to this fold.
    int first_factor = 0;
    int factors = 0;
  };
  std::vector<Nesting> nestings;
  double points = 1;  // Of the last fold that it took.
  Fold fold = Fold::kSum;
  bool accumulates = false;
  std::optional<Line> line;
  bool takes_folds = true;  // A fold may join it, or more folds may join its own.
  WorkBudget work;
  int origin = -1;
  int position;           // Statements run in this order.
  bool movable = true;    // It may run earlier.
  bool readable = false;  // What it writes stays there for others to read.

 private:
  std::vector<std::vector<int>> written_path() const;
};

}  // namespace einjit::jit
