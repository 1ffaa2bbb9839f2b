#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/graph.h"
#include "core/pointwise.h"

// Every op is a struct of parameters; `OpOf` gives it the Op interface. Axes may be negative.
namespace einjit::ops {

// The graph's next input. With `cast`, the array is converted to that dtype as it is loaded.
struct Input {
  static constexpr OpKind kKind = OpKind::kInput;
  std::optional<DType> cast;
  std::optional<int> ndim;
};

struct Constant {
  static constexpr OpKind kKind = OpKind::kConstant;
  Tensor value;
};

struct GetVarShape {
  static constexpr OpKind kKind = OpKind::kGetVarShape;
  std::optional<int> axis;
};

enum class ReduceMode : uint8_t { kSum, kSumSqr, kProduct, kMean, kMax, kMin };

// With no axis, a second input is the shape to reduce to; it may have fewer axes.
// The result's dtype is NumPy's, unless `keep_dtype`: then integers wrap and a bool sum is "or".
struct Reduce {
  static constexpr OpKind kKind = OpKind::kReduce;
  ReduceMode mode = ReduceMode::kSum;
  std::optional<int> axis;
  bool keep_dtype = false;
};

struct RemoveAxis {
  static constexpr OpKind kKind = OpKind::kRemoveAxis;
  std::vector<int> axis;
};

struct AddAxis {
  static constexpr OpKind kKind = OpKind::kAddAxis;
  std::vector<int> axis;
};

// -1 inserts an axis. An axis of extent 1 may be left out.
struct Dimshuffle {
  static constexpr OpKind kKind = OpKind::kDimshuffle;
  std::vector<int> pattern;
};

// One extent of the target may be -1.
struct Reshape {
  static constexpr OpKind kKind = OpKind::kReshape;
};

struct Broadcast {
  static constexpr OpKind kKind = OpKind::kBroadcast;
};

struct Concat {
  static constexpr OpKind kKind = OpKind::kConcat;
  int axis = 0;
};

struct SliceItem {
  int axis = 0;
  bool has_begin = false;
  bool has_end = false;
  bool has_step = false;
  bool has_index = false;
};

// Inputs: the tensor, then each item's values.
struct Subtensor {
  static constexpr OpKind kKind = OpKind::kSubtensor;
  std::vector<SliceItem> items;
};

// A copy of the first input with the second broadcast into the slice; the items' values follow.
struct SetSubtensor {
  static constexpr OpKind kKind = OpKind::kSetSubtensor;
  std::vector<SliceItem> items;
};

// The diagonal is the result's first axis. With `strict`, unequal extents raise.
struct Diagonal {
  static constexpr OpKind kKind = OpKind::kDiagonal;
  std::vector<int> axes;
  int64_t offset = 0;
  bool strict = false;
};

struct MatrixMul {
  static constexpr OpKind kKind = OpKind::kMatrixMul;
  bool transpose_a = false;
  bool transpose_b = false;
};

struct BatchedMatrixMul {
  static constexpr OpKind kKind = OpKind::kBatchedMatrixMul;
  bool transpose_a = false;
  bool transpose_b = false;
};

struct Einsum {
  static constexpr OpKind kKind = OpKind::kEinsum;
  std::string equation;
};

struct Elemwise {
  static constexpr OpKind kKind = OpKind::kElemwise;
  Pointwise mode = Pointwise::kAdd;
};

// A cast to a half type rounds, although the value is then carried in float32.
struct TypeCvt {
  static constexpr OpKind kKind = OpKind::kTypeCvt;
  DType dtype = DType::kFloat32;
};

struct Iota {
  static constexpr OpKind kKind = OpKind::kIota;
  int axis = 0;
  DType dtype = DType::kInt64;
};

// The identity, with no derivative.
struct StopGradient {
  static constexpr OpKind kKind = OpKind::kStopGradient;
};

// The identity on its first input. It marks an output of a subgraph with a gradient of its own,
// so that the gradient survives inlining. Its other inputs serve differentiation alone.
struct CustomGrad {
  static constexpr OpKind kKind = OpKind::kCustomGrad;
  GraphPtr backward;
  int output = 0;
};

template <class Parameters>
class OpOf final : public Op {
 public:
  explicit OpOf(Parameters parameters) : parameters_(std::move(parameters)) {}
  const Parameters& parameters() const { return parameters_; }

  OpKind kind() const override { return Parameters::kKind; }
  std::vector<Attribute> attributes() const override;
  ValueInfo infer(std::span<const ValueInfo* const> inputs) const override;
  Tensor evaluate(std::span<const Tensor> inputs, const ValueInfo& result) const override;
  ValueId vjp(Derivation& node, ValueId cotangent, int input) const override;
  ValueId jvp(Derivation& node, std::span<const ValueId> tangents) const override;

 private:
  Parameters parameters_;
};

// Defined for each struct above.
template <class Parameters>
OpPtr make(Parameters parameters);

// The op's parameters, or null when it is another op.
template <class Parameters>
const Parameters* as(const Op& op) {
  if (op.kind() != Parameters::kKind) return nullptr;
  return &static_cast<const OpOf<Parameters>&>(op).parameters();
}

// The inverse of `name_of(op.kind())` and `op.attributes()`; absent attributes take their
// defaults. Throws ValueError for anything malformed.
OpPtr make_op(std::string_view name, const std::vector<Attribute>& attributes);

}  // namespace einjit::ops
