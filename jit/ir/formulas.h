#pragma once

#include <map>
#include <vector>

#include "jit/ir/program.h"

namespace einjit::jit {

// The constant that a fold leaves every other value unchanged by.
Formula identity_of(Fold fold, DType dtype);
// The epilogue that folds its value into what `output` holds.
Formula folding_into(Access output, Fold fold, DType dtype);

// Builds a formula in which equal nodes and equal accesses are shared, and in which a load does
// every conversion that gives the same value. Each function gives the number of a node.
class FormulaBuilder {
 public:
  explicit FormulaBuilder(const std::vector<Buffer>& buffers) : buffers_(buffers) {}

  const ExprNode& node(int index) const { return nodes_[index]; }

  int load(const Access& access, DType dtype);
  // An epilogue's folded value.
  int folded(DType dtype);
  int cast(int value, DType dtype);
  // A constant, a cast or an op, whose arguments are renumbered by `numbers`.
  int add(ExprNode node, const std::vector<int>& numbers);
  int apply(Pointwise mode, DType dtype, int a, int b);

  int integer(int64_t value, DType dtype);
  // All of a formula. `folded` stands for its folded value, if it has one.
  int append(const Formula& formula, int folded = -1);

  // The nodes that `root` needs, in an order that keeps few values alive.
  Formula finish(int root) const;

 private:
  struct NodeOrder {
    bool operator()(const ExprNode& a, const ExprNode& b) const;
  };
  struct AccessOrder {
    bool operator()(const Access& a, const Access& b) const;
  };

  int intern(const ExprNode& node);
  int looked_up_index(const Access& access);

  const std::vector<Buffer>& buffers_;
  std::vector<ExprNode> nodes_;
  std::vector<int> heights_;
  std::vector<const Access*> accesses_;
  std::map<ExprNode, int, NodeOrder> node_numbers_;
  std::map<Access, int, AccessOrder> access_numbers_;
};

}  // namespace einjit::jit
