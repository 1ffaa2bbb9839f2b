#pragma once

#include <optional>
#include <vector>

#include "jit/ir/program.h"

// A graph for one class of sizes in which layout ops have become the indices on the edges, and in
// which every cast and broadcast is explicit.
namespace einjit::jit {

// A tensor as a view of a term: `index.buffer` is the term's number. The table of a look-up is a
// buffer already, and only a gather's operand and a piece's place have any.
struct Value {
  Sizes shape;
  Access index;
};

// A part of a kPieces term. Its operand and `place` are both indexed by the axes of `shape`.
struct Piece {
  Sizes shape;
  Access place;
};

struct Term {
  enum class Kind : uint8_t {
    kBuffer,
    kScalar,
    kCast,
    kApply,
    kFold,
    kMerge,
    kPieces,
    kCall,
    kCheck
  };

  Kind kind = Kind::kBuffer;
  DType dtype = DType::kFloat32;  // Never a half type.
  Sizes shape;
  std::vector<Access> operands;  // Of earlier terms.
  bool is_field = false;         // Work on one of the fields that share an integer: never stored.
  bool stored = false;           // Op by op, it is a statement of its own.

  double held_bytes = 0;  // Of the stored terms that it is computed from.
  int origin = -1;        // Among the graph's `origins`.

  int buffer = 0;                    // kBuffer.
  ScalarBits bits = {};              // kScalar.
  std::optional<DType> rounding;     // kCast: the half type that the value passes through.
  std::optional<DType> moved_half;   // The half type of all the values that it only moves.
  Pointwise mode = Pointwise::kAdd;  // kApply.
  // kFold: of the product of the operands, whose axes are those of `shape` and then `folded`.
  Fold fold = Fold::kSum;
  Sizes folded;
  std::optional<Line> line;  // kFold: what stands in for the fold, in the same axes.
  // kMerge: one piece, whose runs of axes are joined. kPieces: one piece per operand.
  std::vector<Piece> pieces;
  bool lacks_minus_zero = false;  // So adding 0 to it changes nothing.
  bool overlapping = false;       // kPieces: each overwrites those before it.
  bool accumulates = false;       // kPieces: the last is folded into the others instead.
  std::optional<Check> check;     // kCheck, but for its indices. It has no value, and always runs.
  OpPtr op;                       // kCall, whose pieces have its operands' shapes.

  bool is_pointwise() const { return kind == Kind::kCast || kind == Kind::kApply; }
  bool is_gather() const { return kind == Kind::kCast && !operands[0].lookups.empty(); }
  // The type that holds its values in the least memory.
  DType narrow_dtype() const { return rounding.value_or(moved_half.value_or(dtype)); }
  bool is_zero() const { return kind == Kind::kScalar && bits == ScalarBits{}; }
  double bytes() const;
  double fold_operations() const;
  // Whether a fold takes the same values again and again, along an axis that moves no operand.
  bool repeats_itself() const;
};

// The values that give each element of `shape` from `index`, whose dimensions are value's axes.
Value view(const Value& value, Sizes shape, Access index);
// NumPy's broadcasting.
Value broadcast(const Value& value, const Sizes& shape);

// Builds terms in evaluation order. Ops on scalars are done at once, and no term is empty.
class TermGraph {
 public:
  std::vector<Buffer> buffers;
  std::vector<Term> terms;
  std::vector<Value> outputs;
  std::vector<std::string> origins;  // A new term has the last.

  const Term& term_of(const Value& value) const { return terms[value.index.buffer]; }

  // Whether it turns floats into integers of one byte.
  bool quantises(const Term& term) const {
    return term.kind == Term::Kind::kCast && is_byte(term.dtype) &&
           is_inexact(terms[term.operands[0].buffer].dtype);
  }
  void mark_stored(const Value& value);
  // Whether a new term may read this one's operands in its place. That keeps them alive for longer,
  // unless nothing has been stored since.
  bool may_bypass(const Value& value) const {
    return value.index.buffer >= last_stored_ ||
           term_of(value).held_bytes <= term_of(value).bytes();
  }

  Value read(int buffer);
  Value constant(const Tensor& tensor);
  // Of int64. Open ones are read from memory when the plan runs.
  Value integers(const Sizes& elements, const Sizes& shape);
  // 0, 1, 2 and so on.
  Value indices(Size count);
  Value filled(double element, DType dtype, Sizes shape);

  // Rounds to `dtype`, and holds the result in its carrier.
  Value convert(const Value& value, DType dtype);
  Value copy(const Value& value);
  // A term for a view that may have look-ups.
  Value gather(const Value& value);
  // Gives the buffer of the table.
  int check(const Value& indices, Check bounds);
  // The arguments have one shape, and the types that the mode takes.
  Value apply(Pointwise mode, DType result, const std::vector<Value>& arguments);
  // Each factor's index is over the axes of `shape` and then those of `folded`.
  Value fold(Fold fold, Sizes shape, Sizes folded, std::vector<Access> factors);
  // The line's routine along an axis of at least two elements. Its accesses are filled in here.
  Value along_line(const Value& value, int axis, Line line, Fold fold);
  Value reshape(const Value& value, const Sizes& shape);
  // Puts each part where its place says.
  Value assemble(Sizes shape, const std::vector<Value>& parts, std::vector<Access> places);

  // `base`, with `update` put or folded where `place` says.
  Value overwrite(const Value& base, const Value& update, Access place,
                  std::optional<Fold> fold = std::nullopt);

  // `total + part`, by writing only where `part` is not zero. Nothing unless that is a small patch.
  std::optional<Value> add_patch(const Value& total, const Value& part);
  Value call(OpPtr op, const std::vector<Value>& arguments, DType dtype, Sizes shape);

 private:
  Value add(Term term);
  Value add_without_repeats(Term term);
  Value scalar(const void* bytes, DType dtype, Sizes shape);
  bool holds_only(const Term& term, DType half) const;
  std::optional<DType> half_of(const Term& term) const;
  Value add_move(Term term);
  int without_unread_fill(const Value& read);
  std::optional<Value> before_reshapes(Value value) const;

  int last_stored_ = -1;
};

}  // namespace einjit::jit
