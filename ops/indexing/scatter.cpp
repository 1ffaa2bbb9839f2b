#include "ops/indexing/scatter.h"

#include <array>
#include <cstring>

#include "ops/indexing/gather.h"
#include "ops/indexing/indices.h"
#include "ops/primitives/broadcast.h"
#include "ops/primitives/concat.h"
#include "ops/primitives/iota.h"
#include "ops/primitives/reduce.h"

namespace einjit::ops {
namespace {

// The parts of a scatter's derivatives. All go through the node's own indices.
class ScatterSlopes {
 public:
  ScatterSlopes(const IndexingSetMultiAxisVec& op, Derivation& node)
      : op_(op),
        node_(node),
        build_(node.builder),
        dtype_(carrier_of(build_.dtype(node.result))),
        algebra_(build_, dtype_) {}

  ValueId gather(ValueId tensor) {
    return build_.add(IndexingMultiAxisVec{op_.axes, op_.wraps},
                      followed_by({tensor}, node_.inputs, 2));
  }

  ValueId scatter(ScatterMode mode, ValueId tensor, ValueId updates) {
    return build_.add(IndexingSetMultiAxisVec{op_.axes, mode, op_.wraps},
                      followed_by({tensor, updates}, node_.inputs, 2));
  }

  // `gathered`, with zeros for the updates that a later one overwrites.
  ValueId where_last(ValueId gathered) {
    bool is_single = true;
    for (const ValueId index : std::span(node_.inputs).subspan(2)) {
      for (const int64_t extent : build_.info(index).shape) is_single = is_single && extent == 1;
    }
    if (is_single) return gathered;
    const ValueId places = zero_per_place();
    const ValueId shape = build_.shape_of(gather(places));
    const ValueId count = build_.add(Reduce{ReduceMode::kProduct, 0}, {shape});
    const ValueId turns = build_.add(Reshape{}, {build_.add(Iota{}, {count}), shape});
    const ValueId last_turns = gather(scatter(ScatterMode::kSet, places, turns));
    return build_.apply(Pointwise::kWhere, build_.apply(Pointwise::kEq, turns, last_turns),
                        gathered, build_.zero(build_.dtype(gathered)));
  }

  // For kMul, kMax and kMin: the result's derivative by each element, and by each update.
  ValueId by_tensor() {
    if (op_.mode == ScatterMode::kMul) return scatter(op_.mode, filled(1), updates());
    return build_.apply(Pointwise::kDiv, is_chosen(node_.inputs[0], node_.result), ties());
  }

  ValueId by_updates() {
    if (op_.mode == ScatterMode::kMul) return product_of_others();
    return build_.apply(Pointwise::kDiv, is_chosen(updates(), gather(node_.result)),
                        gather(ties()));
  }

  ValueId converted(ValueId updates) { return build_.cast(updates, dtype_); }

 private:
  ValueId updates() { return converted(node_.inputs[1]); }
  Symbol symbol(ValueId value) { return {algebra_, value}; }

  ValueId filled(double value) {
    return build_.broadcast_like(converted(build_.number(value, dtype_)), node_.result);
  }

  // Integers in the tensor's shape, but with extent 1 on the axes that are not indexed.
  ValueId zero_per_place() {
    const int rank = build_.rank(node_.result);
    std::vector<ValueId> extents(rank, build_.integers({1}));
    for (const int given : op_.axes) {
      const int axis = normalize_axis(given, rank);
      extents[axis] = build_.extent_of(node_.inputs[0], axis);
    }
    return build_.add(Broadcast{}, {build_.zero(DType::kInt64), build_.add(Concat{}, extents)});
  }

  // A NaN always wins, though it equals nothing.
  ValueId is_chosen(ValueId value, ValueId extreme) {
    const ValueId chosen =
        build_.apply(Pointwise::kOr, build_.apply(Pointwise::kEq, value, extreme),
                     build_.apply(Pointwise::kNe, value, value));
    return build_.cast(chosen, real_of(dtype_));
  }

  // Ties share the derivative equally.
  ValueId ties() {
    return scatter(ScatterMode::kAdd, is_chosen(node_.inputs[0], node_.result),
                   is_chosen(updates(), gather(node_.result)));
  }

  // For each update, the product of the element and its other updates, with no division by zero.
  ValueId product_of_others() {
    const Symbol x = symbol(updates());
    const auto sum_of_others = [&](Symbol value) {
      return symbol(gather(scatter(ScatterMode::kAdd, filled(0), value.value()))) - value;
    };
    const Symbol nonzero = where(x == 0, 1, x);
    const Symbol product = symbol(gather(scatter(op_.mode, node_.inputs[0], nonzero.value())));
    const Symbol other_zeros = sum_of_others(where(x == 0, 1, 0));
    // A lone other zero is kept as a factor, since the second derivative depends on it.
    const Symbol lone_zero = where(other_zeros == 1, sum_of_others(where(x == 0, x, 0)), 0);
    return (product / nonzero * where(other_zeros == 0, 1, lone_zero)).value();
  }

  const IndexingSetMultiAxisVec& op_;
  Derivation& node_;
  GraphBuilder& build_;
  DType dtype_;
  GraphAlgebra algebra_;
};

}  // namespace

Pointwise fold_of(ScatterMode mode) {
  constexpr std::array kFolds = {Pointwise::kAdd, Pointwise::kMul, Pointwise::kMax,
                                 Pointwise::kMin};
  ensure(mode != ScatterMode::kSet, "a scatter that sets has no fold");
  return kFolds.at(static_cast<size_t>(mode) - 1);
}

void IndexingSetMultiAxisVec::fields(Fields& field) {
  constexpr std::string_view kModes[] = {"set", "add", "mul", "max", "min"};
  field("axes", axes);
  field("mode", mode, kModes);
  field("wraps", wraps);
}

ValueInfo IndexingSetMultiAxisVec::infer(Infos inputs) const {
  expect_inputs(inputs, 2 + axes.size());
  const ValueInfo& tensor = *inputs[0];
  expect_broadcast(inputs[1]->shape, infer_placement(axes, tensor, inputs.subspan(2)).shape);
  if (mode != ScatterMode::kSet)
    resolve_types(fold_of(mode), std::array{tensor.dtype, tensor.dtype});
  return {tensor.dtype, tensor.shape};
}

Tensor IndexingSetMultiAxisVec::evaluate(Tensors inputs, const ValueInfo& /*result*/) const {
  const DType dtype = inputs[0].dtype;
  std::vector<Sizes> index_shapes;
  for (const Tensor& index : inputs.subspan(2)) index_shapes.push_back(index.shape);
  const Dims shape = place_indices(axes, inputs[0].shape, index_shapes).shape;
  const Tensor updates = Tensor::copy_of(broadcast_view(inputs[1], shape), dtype);
  const PointwiseLoop fold =
      mode == ScatterMode::kSet ? nullptr : pointwise_loop(fold_of(mode), dtype);
  Tensor copy = Tensor::copy_of(inputs[0].view(), dtype);
  const char* next = updates.data.get();
  for_each_picked_run(axes, wraps, copy, inputs.subspan(2), [&](char* place, int64_t count) {
    if (fold != nullptr) {
      fold(std::array<const void*, 2>{place, next}.data(), place, count);
    } else {
      std::memcpy(place, next, count * item_size(dtype));
    }
    next += count * item_size(dtype);
  });
  return copy;
}

ValueId IndexingSetMultiAxisVec::vjp(Derivation& node, ValueId cotangent, int input) const {
  GraphBuilder& build = node.builder;
  ScatterSlopes slopes(*this, node);
  if (input == 0) {
    if (mode == ScatterMode::kAdd) return cotangent;
    if (mode == ScatterMode::kSet) {
      return slopes.scatter(mode, cotangent, build.zero(build.dtype(cotangent)));
    }
    return build.apply(Pointwise::kMul, cotangent, build.conj(slopes.by_tensor()));
  }
  ValueId gathered = slopes.gather(cotangent);
  if (mode == ScatterMode::kSet) {
    gathered = slopes.where_last(gathered);
  } else if (mode != ScatterMode::kAdd) {
    gathered = build.apply(Pointwise::kMul, gathered, build.conj(slopes.by_updates()));
  }
  return build.sum_like(gathered, node.inputs[1]);
}

ValueId IndexingSetMultiAxisVec::jvp(Derivation& node, Tangents tangents) const {
  GraphBuilder& build = node.builder;
  ScatterSlopes slopes(*this, node);
  ValueId moved = node.or_zeros(tangents, 0);
  if (mode == ScatterMode::kSet) return slopes.scatter(mode, moved, node.or_zeros(tangents, 1));
  ValueId updates = slopes.converted(tangents[1]);
  if (mode != ScatterMode::kAdd) {
    if (tangents[0] != kNoValue) moved = build.apply(Pointwise::kMul, moved, slopes.by_tensor());
    if (updates != kNoValue) updates = build.apply(Pointwise::kMul, updates, slopes.by_updates());
  }
  return updates == kNoValue ? moved : slopes.scatter(ScatterMode::kAdd, moved, updates);
}

ValueId IndexingSetMultiAxisVec::batch(Batching& node) const {
  GraphBuilder& build = node.builder;
  const BatchedIndices batch = batch_indices(node, axes, 2, true);
  const auto rank = static_cast<int>(batch.batch_first.size());
  const ValueId updates = node.aligned(1, rank - 1);
  const int missing = rank - build.rank(updates);
  std::vector<int> pattern(rank);
  for (int axis = 0; axis < rank; ++axis) {
    pattern[batch.batch_first[axis]] = std::max(axis - missing, -1);
  }
  const std::vector tensors = {node.spread(0, node.shape.size()), build.shuffle(updates, pattern)};
  return build.add(IndexingSetMultiAxisVec{batch.axes, mode, wraps},
                   followed_by(tensors, batch.indices, 0));
}

}  // namespace einjit::ops
