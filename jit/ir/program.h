#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/op.h"
#include "jit/ir/expr.h"
#include "jit/ir/schedule.h"

// Index notation for one class of sizes. Here a transpose, a broadcast, a slice and a diagonal cost
// nothing: they are ways to index a buffer.
namespace einjit::jit {

// Axis `axis` moves the buffer's dimension `dim` by `step` elements.
struct Motion {
  int axis = 0;
  int dim = 0;
  Size step = 1;

  bool operator==(const Motion&) const = default;
};

struct Lookup;

struct Access {
  int buffer = 0;
  std::vector<Motion> motions;
  Sizes start;  // The first index of each dimension. Empty means all 0.
  std::vector<Lookup> lookups;

  bool operator==(const Access&) const;
};

// Moves the dimension `dim` by `step` elements times an element of a table, which a Check has
// filled with numbers from 0 to below `extent`. The table's access has no look-ups of its own.
struct Lookup {
  Access table;
  int dim = 0;
  Size step = 1;
  Size extent = 1;

  bool operator==(const Lookup&) const = default;
};

struct Buffer {
  enum class Role : uint8_t { kInput, kOutput, kTemporary, kConstant, kAlias };

  Role role = Role::kTemporary;
  int index = 0;  // Which input or output.
  // The strides of temporaries and outputs stay empty until layouts are chosen.
  OpenLayout layout;
  Tensor constant;
  Sizes elements;           // In place of `constant`: integers of which some are open.
  bool is_index = false;    // It holds 0, 1, 2 and so on, and takes no memory.
  bool is_updated = false;  // An output in an input's memory, which holds that input at first.
  // In a loop's body, the enclosing program's buffer that it stands for. An alias is that buffer's
  // own memory, from the element that the loop's axes have reached.
  Access origin;
  BufferTraits traits;
};

// A pointwise function of buffers: load i reads inputs[i].
struct Formula {
  Expr expr;
  std::vector<Access> inputs;
};

// A routine that works on whole lines of a statement's one factor, in place of its fold. Two reads
// of a buffer of indices tell each point's positions; their axes are never sliced.
struct Line {
  enum class Routine : uint8_t {
    kScan,        // The running fold. `results` is `elements`.
    kArgExtreme,  // The position of what the fold picks. No axis moves `results`.
    kSort,        // `results` has axes of its own, and may reach only some ranks.
    kArgsort,
  };

  Routine routine = Routine::kScan;
  bool reverse = false;  // A scan starts at the end, and a sort descends.
  Access elements;       // Of the factor's element in its line: each position once, forwards.
  Access results;        // Of the routine's result that the point takes.

  bool sorts() const { return routine == Routine::kSort || routine == Routine::kArgsort; }
  // As int64. Other results have the factor's dtype.
  bool gives_positions() const {
    return routine == Routine::kArgExtreme || routine == Routine::kArgsort;
  }
};

// output = epilogue(fold, over the axes that the output lacks, of the product of the factors),
// converted to the output buffer's dtype. Every extent that no loop slices is at least 2.
//
// It may read the buffer that it writes: each element for its own new value, outside the fold, and
// any element that it does not write.
//
// It scatters if it accumulates, or if an axis moves its output through look-ups alone. Then it has
// one factor and no folded axis, its points take effect in C order, and it reads none of the
// elements that it may write.
struct Statement {
  Sizes extents;
  // All of one dtype, in which the fold runs too. They may be multiplied in any order; with two or
  // more the fold is a sum. Ordering leaves at most two.
  std::vector<Formula> factors;
  Fold fold = Fold::kSum;
  // Load i reads inputs[i], and load inputs.size() is the folded value. It uses no folded axis.
  std::optional<Formula> epilogue;
  Access output;
  bool accumulates = false;  // It folds each value into what the output holds, of the same dtype.
  std::optional<Line> line;
  // Until ordering: where several of the graph's folds became this one, the path that they took.
  std::vector<std::vector<int>> written_path;
  std::optional<Schedule> schedule;
  int origin = -1;  // Of its main op, among the outermost program's `origins`.

  DType dtype() const { return factors.front().expr.dtype(); }
};

struct TurnPlan;

// An op that index notation cannot express. Its reference, a search's routine, the host's function
// or a Repeat's turns run on whole buffers in C order.
struct Call {
  OpPtr op;
  std::vector<Access> inputs;
  Access output;
  int threads = 1;
  double cycles = 0;
  std::shared_ptr<const TurnPlan> turn;
};

// Fills a table with indices into an axis of the given extent, or throws IndexError.
struct Check {
  Sizes extents;
  Access indices;
  Access table;  // All of a dense buffer of int32 or int64, with `extents` as its shape.
  int axis = 0;  // For the message.
  Size extent = 0;
  bool wraps = true;  // A negative index counts from the end.
  bool may_fail = true;
  int threads = 1;
  double cycles = 0;
};

struct Program;

// Runs its body once per slice of its axes. The body's temporaries are held for one slice at a
// time, and it reaches all else through aliases.
struct Loop {
  struct Axis {
    Size extent = 0;
    Size slice = 1;
    std::vector<int> statement_axis;  // For each statement of the body; -1 where it has none.

    int64_t slices() const { return ceil_div(extent.most(), slice.most()); }  // An estimate.
    bool has_remainder() const { return !extent.is_open() && extent % slice != 0; }
  };

  // An axis that no slice cuts, and of which a mask may rule out both ends. A slice may run on any
  // stretch of it that holds the positions it needs, and one more.
  struct Span {
    Size extent = 0;
    std::vector<int> statement_axis;
    Dims lengths;  // Of the stretches that have bodies, ascending and below `extent`.
    // Tables of int32 in the enclosing program, which the loop's axes move. A slice needs no more
    // positions, counted from that end, than the largest element that it covers.
    std::vector<Access> from_start;
    std::vector<Access> from_end;
  };

  std::vector<Axis> axes;
  std::optional<Span> span;
  // The first is for a whole slice. Scheduling adds the others: bit i of the index says that the
  // i-th axis with a remainder is at its last slice. As many again follow for each length of a
  // span. Along an open axis or span, one body serves all: its extent there is a part.
  std::vector<Program> bodies;
  // That share out the slices. With one, they run in order and each has all the threads.
  int threads = 1;
  double cycles = 0;

  double slices() const;
};

// The numbers of parts. A loop's span counts as the axis after its last.
constexpr int slice_part(size_t axis) { return 2 * static_cast<int>(axis); }
constexpr int tile_part(int axis) { return (2 * axis) + 1; }

using Step = std::variant<Statement, Loop, Call, Check>;

// Steps run in order. A buffer may be written by several, and an output may be read.
struct Program {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<std::string> origins;  // Where the user's code added ops. They serve reports alone.

  const Statement& statement(size_t index) const { return std::get<Statement>(steps[index]); }
  Statement& statement(size_t index) { return std::get<Statement>(steps[index]); }
  bool is_statement(size_t index) const { return std::holds_alternative<Statement>(steps[index]); }
};

// Calls `visit` on the program's own statements, and not on those of its loops.
template <class AnyProgram, class Visitor>
void for_each_statement(AnyProgram& program, Visitor visit) {
  for (auto& step : program.steps) {
    if (auto* statement = std::get_if<Statement>(&step)) visit(*statement);
  }
}

// Calls `visit` on each access that the statement reads, the tables of all look-ups included.
template <class AnyStatement, class Visitor>
void for_each_read(AnyStatement& statement, Visitor visit) {
  const auto visit_inputs = [&](auto& formula) {
    for (auto& access : formula.inputs) {
      visit(access);
      for (auto& lookup : access.lookups) visit(lookup.table);
    }
  };
  for (auto& factor : statement.factors) visit_inputs(factor);
  if (statement.epilogue) visit_inputs(*statement.epilogue);
  for (auto& lookup : statement.output.lookups) visit(lookup.table);
  if (statement.line) {
    visit(statement.line->elements);
    visit(statement.line->results);
  }
}

template <class AnyStatement, class Visitor>
void for_each_access(AnyStatement& statement, Visitor visit) {
  for_each_read(statement, visit);
  visit(statement.output);
}

// Calls `visit(access, writes)` on each use that the step makes of its program's buffers, in order.
template <class AnyStep, class Visitor>
void for_each_use(AnyStep& step, Visitor visit) {
  const auto visit_flat = [](auto& flat, auto use) {
    if (auto* statement = std::get_if<Statement>(&flat)) {
      for_each_read(*statement, [&](auto& access) { use(access, false); });
      use(statement->output, true);
    } else if (auto* check = std::get_if<Check>(&flat)) {
      use(check->indices, false);
      use(check->table, true);
    } else {
      auto& call = std::get<Call>(flat);
      for (auto& access : call.inputs) use(access, false);
      use(call.output, true);
    }
  };
  auto* loop = std::get_if<Loop>(&step);
  if (loop == nullptr) return visit_flat(step, visit);
  if (loop->span) {
    for (auto& table : loop->span->from_start) visit(table, false);
    for (auto& table : loop->span->from_end) visit(table, false);
  }
  auto& body = loop->bodies.front();
  for (auto& inner : body.steps) {
    visit_flat(inner, [&](const Access& access, bool writes) {
      auto& buffer = body.buffers[access.buffer];
      if (buffer.role == Buffer::Role::kAlias) visit(buffer.origin, writes);
    });
  }
}

// A statement of a loop's body, with the extents that it covers over all slices.
Statement unsliced(const Loop& loop, size_t statement);

// "cumsum", "argmax", "sort" and so on, for a statement with a line.
std::string routine_name(const Statement& statement);

// "in0", "out0", "t3", "const2" or "index4".
std::string buffer_name(const Program& program, int buffer);

// Throws InternalError for a malformed program, such as an access out of bounds.
void verify(const Program& program);

std::string to_string(const Program& program);

}  // namespace einjit::jit
