#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "jit/ir/expr.h"

// Index notation for known sizes. Here a transpose, a broadcast, a slice and a diagonal cost
// nothing: they are ways to index a buffer.
namespace einjit::jit {

struct Buffer {
  enum class Role : uint8_t { kInput, kOutput, kTemporary, kConstant };

  Role role = Role::kTemporary;
  int index = 0;  // Which input or output.
  // The strides of temporaries and outputs stay empty until layouts are chosen.
  Layout layout;
  Tensor constant;
};

// Loop axis `axis` moves the buffer's dimension `dim` by `step` elements.
struct IndexTerm {
  int axis = 0;
  int dim = 0;
  int64_t step = 1;

  bool operator==(const IndexTerm&) const = default;
};

struct Access {
  int buffer = 0;
  std::vector<IndexTerm> terms;
  Dims start;  // The first index of each dimension. Empty means all 0.

  bool operator==(const Access&) const = default;
};

// A pointwise function of buffers: load i reads inputs[i].
struct Formula {
  Expr expr;
  std::vector<Access> inputs;
};

// output = epilogue(fold, over the axes that the output lacks, of the product of the factors),
// converted to the output buffer's dtype. Every extent is at least 2.
struct Statement {
  Dims extents;
  // All of one dtype, in which the fold runs too. They may be multiplied in any order; with two or
  // more the fold is a sum. Ordering leaves at most two.
  std::vector<Formula> factors;
  Fold fold = Fold::kSum;
  // Load i reads inputs[i], and load inputs.size() is the folded value. It uses no folded axis.
  std::optional<Formula> epilogue;
  Access output;

  DType dtype() const { return factors.front().expr.dtype(); }
};

// The statements [first, last) run once per slice of the given axes. A temporary that only they
// use is held for one slice at a time. Each statement sees the slice's part of its own axes.
struct Slicing {
  struct Axis {
    int64_t extent = 0;
    int64_t step = 1;
    std::vector<int> statement_axis;  // For each statement of the range; -1 where it has none.
  };

  int first = 0;
  int last = 0;
  std::vector<Axis> axes;
  // Slices write disjoint parts of the buffers that outlive them, so threads may share them out.
  // Otherwise they run in turn, and a statement may add to the buffer it writes by reading it.
  bool independent = true;
};

// Statements run in order. A buffer may be written by several, and an output may be read.
struct Program {
  std::vector<Buffer> buffers;
  std::vector<Statement> statements;
  std::vector<Slicing> slicings;  // Disjoint, in order.
};

// Calls `visit` on each access that the statement reads.
template <class AnyStatement, class Visitor>
void for_each_read(AnyStatement& statement, Visitor visit) {
  for (auto& factor : statement.factors) {
    for (auto& access : factor.inputs) visit(access);
  }
  if (statement.epilogue) {
    for (auto& access : statement.epilogue->inputs) visit(access);
  }
}

// Throws InternalError for a malformed program, such as an access out of bounds.
void verify(const Program& program);

std::string to_string(const Program& program);

}  // namespace einjit::jit
