#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/graph.h"
#include "core/symbol.h"
#include "ops/geometry.h"
#include "ops/make.h"

namespace einjit {

// Adds ops to a graph and keeps what is known of each value. Sizes that are known become
// constants, and steps that they show to be needless are left out.
class GraphBuilder {
 public:
  GraphBuilder(Graph graph, std::span<const ValueInfo> inputs);
  // Starts from a graph of inputs alone, whose values are the first.
  explicit GraphBuilder(std::span<const ValueInfo> inputs);

  Graph& graph() { return graph_; }
  GraphPtr returning(ValueId output) const;

  OpPtr op_of(ValueId value) const { return graph_.nodes[value].op; }
  // Adding a node invalidates the reference.
  const ValueInfo& info(ValueId value) const { return infos_[value]; }
  DType dtype(ValueId value) const { return infos_[value].dtype; }
  int rank(ValueId value) const { return static_cast<int>(infos_[value].shape.size()); }

  ValueId add(OpPtr op, std::vector<ValueId> inputs);
  template <class Parameters>
  ValueId add(Parameters op, std::vector<ValueId> inputs) {
    return add(ops::make(std::move(op)), std::move(inputs));
  }
  ValueId apply(Pointwise mode, std::vector<ValueId> inputs);
  template <class... Values>
  ValueId apply(Pointwise mode, ValueId first, Values... others) {
    return apply(mode, std::vector{first, others...});
  }
  std::vector<ValueId> call(const Graph& callee, std::span<const ValueId> arguments);
  // A new input of the graph, with the dtype and shape of `like`.
  ValueId add_input(ValueId like);

  // A scalar that does not widen `like` and is not rounded to a half type.
  ValueId number(double value, DType like);
  ValueId zero(DType dtype);
  ValueId integers(const Dims& values);
  ValueId shape_of(ValueId value);
  ValueId extent_of(ValueId value, int axis);
  ValueId zeros_like(ValueId like);

  // Either term may be kNoValue.
  ValueId sum(ValueId a, ValueId b);
  ValueId conj(ValueId value);
  ValueId cast(ValueId value, DType dtype);
  ValueId shuffle(ValueId value, const std::vector<int>& pattern);
  ValueId slice(const std::vector<ops::SliceItem>& items, std::vector<ValueId> inputs);
  ValueId broadcast_like(ValueId value, ValueId like);
  ValueId sum_like(ValueId value, ValueId like);
  // `value` where the index along like's `second` axis is that along its `first` plus `offset`,
  // and zero elsewhere.
  ValueId keep_diagonal(ValueId value, ValueId like, int first, int second, int64_t offset);

 private:
  void infer_new_nodes();
  bool same_shape(ValueId a, ValueId b) const;

  Graph graph_;
  std::vector<ValueInfo> infos_;
};

// Writes formulas into a graph. Their numbers go with values of `dtype`.
class GraphAlgebra final : public Algebra {
 public:
  GraphAlgebra(GraphBuilder& builder, DType dtype) : builder_(builder), dtype_(dtype) {}

  int apply(Pointwise mode, std::span<const int> arguments) override;
  int number(double value) override;

 private:
  GraphBuilder& builder_;
  DType dtype_;
};

// One node, as its derivative rules see it. A cotangent or tangent has its value's shape, and its
// dtype or carrier type. A rule must give the right shape, and the dtype is put right for it.
class Derivation {
 public:
  Derivation(GraphBuilder& graph, ValueId id)
      : builder(graph), result(id), inputs(graph.graph().nodes[id].inputs) {}

  // The node's op on another first input: the tangent of an op that is linear in it.
  ValueId reapply(ValueId first) const;
  ValueId or_zeros(std::span<const ValueId> tangents, size_t input) const;

  GraphBuilder& builder;
  const ValueId result;
  const std::vector<ValueId> inputs;
  // For a custom gradient: the cotangent of each of the subgraph's outputs, or kNoValue.
  std::vector<ValueId> cotangents;
  // What a rule keeps between its calls for the node's inputs.
  std::vector<ValueId> shared;
};

// One node, as its batching rule sees it. Some inputs have the batch as their first axis, but none
// that is a shape or an index. All sizes are known.
class Batching {
 public:
  size_t item_rank(size_t input) const { return item_shapes[input].size(); }
  ValueId shape_of_batch(Dims item) const;
  // The input, ready to broadcast against a batch of items of `rank`.
  ValueId aligned(size_t input, size_t rank) const;
  // The same as a batch, whether it was one or not.
  ValueId spread(size_t input, size_t rank) const;
  // The node's op on its aligned inputs.
  ValueId element_by_element() const;

  GraphBuilder& builder;
  int64_t size;
  OpPtr op;
  Dims shape;  // Of an item of the result.
  std::vector<ValueId> inputs;
  std::vector<bool> is_batched;
  std::vector<Sizes> item_shapes;
};

}  // namespace einjit
