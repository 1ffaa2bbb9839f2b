#include <algorithm>
#include <array>
#include <iterator>
#include <numeric>

#include "core/error.h"
#include "core/interrupt.h"
#include "jit/ir/indexing.h"
#include "jit/lower/arithmetic.h"
#include "jit/lower/fields.h"
#include "jit/lower/index_arrays.h"
#include "jit/lower/lines.h"
#include "jit/lower/needs.h"
#include "jit/lower/phases.h"
#include "jit/lower/windows.h"
#include "ops/ops.h"

namespace einjit::jit {
namespace {

constexpr double kMaxFoldedElements = 4096;

template <class Parameters>
const Parameters& parameters_of(const Node& node) {
  return *ops::as<Parameters>(*node.op);
}

bool is_an_op_on_data(OpKind kind) {
  return kind != OpKind::kInput && kind != OpKind::kConstant && kind != OpKind::kIota &&
         kind != OpKind::kStopGradient && kind != OpKind::kCustomGrad;
}

template <class Product>
std::vector<std::vector<int>> labels_of(const Product& product, int rank) {
  std::vector<std::vector<int>> labels = {{rank - 2, rank}, {rank, rank - 1}};
  if (product.transpose_a) std::ranges::reverse(labels[0]);
  if (product.transpose_b) std::ranges::reverse(labels[1]);
  for (std::vector<int>& operand : labels) operand.insert(operand.begin(), rank - 2, 0);
  return labels;
}

// The labels of inputs that broadcast to a result of the given rank.
std::vector<std::vector<int>> trailing_labels(const std::vector<Value>& inputs, int rank) {
  std::vector<std::vector<int>> labels;
  for (const Value& input : inputs) {
    std::vector<int>& operand = labels.emplace_back(input.shape.size());
    std::iota(operand.begin(), operand.end(), rank - static_cast<int>(operand.size()));
  }
  return labels;
}

Value transposed(const Value& input, const std::vector<int>& pattern, const Sizes& shape) {
  Access index;
  for (int axis = 0; axis < pattern.size(); ++axis) {
    if (pattern[axis] >= 0) index.motions.push_back({axis, pattern[axis]});
  }
  return view(input, shape, std::move(index));
}

Value diagonal(const Value& input, const ops::Diagonal& op, const Sizes& shape) {
  const ops::DiagonalGeometry geometry = op.geometry_for(input.shape.size());
  Access index;
  for (size_t i = 0; i < geometry.axes.size(); ++i) {
    index.motions.push_back({0, geometry.axes[i]});
    add_to_start(index, geometry.axes[i], geometry.starts[i]);
  }
  for (int i = 0; i < geometry.others.size(); ++i)
    index.motions.push_back({i + 1, geometry.others[i]});
  return view(input, shape, std::move(index));
}

class Lowering {
 public:
  Lowering(const Graph& graph, const std::vector<ValueInfo>& infos, const PlanRequest& request)
      : graph_(graph),
        infos_(infos),
        request_(request),
        arithmetic_(terms_, request.gopt_level >= 2, request.highest_precision),
        index_arrays_(terms_),
        values_(infos.size()),
        constants_(infos.size()) {}

  TermGraph run() {
    add_buffers();
    std::vector<bool> needed = find_needed(graph_, infos_, graph_.outputs);
    for (int i = 0; i < graph_.inputs.size(); ++i) {
      const ValueId id = graph_.inputs[i];
      const DType dtype = infos_[id].dtype;
      values_[id] = is_known(infos_[id]) ? lower(id) : terms_.convert(terms_.read(i), dtype);
    }
    if (request_.updates_inputs()) check_indices_first(needed);
    lower_all(needed);
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      const ValueId id = graph_.outputs[i];
      const bool store_rounds =
          terms_.buffers[graph_.inputs.size() + i].layout.dtype == infos_[id].dtype;
      terms_.outputs.push_back(store_rounds ? values_[id]
                                            : terms_.convert(values_[id], infos_[id].dtype));
    }
    return std::move(terms_);
  }

 private:
  void add_buffers() {
    ensure(request_.outputs.empty() || request_.outputs.size() == graph_.outputs.size(),
           "a request has the wrong number of outputs");
    terms_.terms.reserve(2 * graph_.inputs.size() + 4);
    terms_.buffers.reserve(graph_.inputs.size() + graph_.outputs.size());
    for (int i = 0; i < request_.inputs.size(); ++i) {
      terms_.buffers.push_back({Buffer::Role::kInput, i, request_.inputs[i]});
    }
    for (int i = 0; i < graph_.outputs.size(); ++i) {
      const ValueInfo& info = known_shape(graph_.outputs[i]);
      checked_mul(element_count(info.shape), item_size(info.dtype));
      OpenLayout layout = {.dtype = info.dtype, .shape = info.shape};
      if (!request_.outputs.empty()) {
        const OutputRequest& wish = request_.outputs[i];
        layout = wish.updates ? request_.inputs.at(*wish.updates) : wish.fixed.value_or(layout);
      }
      if (!std::ranges::equal(layout.shape, info.shape, agree)) {
        throw ValueError(concat("the result has shape ", format_shape(info.shape),
                                ", but the array given for it has shape ",
                                format_shape(layout.shape)));
      }
      terms_.buffers.push_back({Buffer::Role::kOutput, i, std::move(layout)});
    }
  }

  void lower_all(const std::vector<bool>& needed) {
    for (ValueId id = 0; id < needed.size(); ++id) {
      check_interrupt();
      if (needed[id] && graph_.nodes[id].op->kind() != OpKind::kInput) values_[id] = lower(id);
    }
  }

  // An input can be updated only after the last check. What this lowers is no longer `needed`.
  void check_indices_first(std::vector<bool>& needed) {
    const std::vector<ValueId> checks = find_early_checks(graph_, infos_, needed);
    std::vector<ValueId> indices;
    for (const ValueId id : checks)
      std::ranges::copy(index_inputs(graph_.nodes[id]), std::back_inserter(indices));
    const std::vector<bool> early = find_needed(graph_, infos_, indices);
    lower_all(early);
    for (const ValueId id : checks) {
      const Node& node = graph_.nodes[id];
      index_arrays_.check(infos_[node.inputs[0]].shape, index_arrays_of(node));
    }
    for (size_t id = 0; id < needed.size(); ++id) needed[id] = needed[id] && !early[id];
  }

  const ValueInfo& known_shape(ValueId id) const {
    if (!all_known(infos_[id].shape)) refuse_unknown_shape();
    return infos_[id];
  }

  [[noreturn]] void refuse_unknown_shape() const {
    const auto depends_on_data = [&](const Node& node) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.op->is_shape_input(i) && !is_known(infos_[node.inputs[i]])) return true;
      }
      return false;
    };
    const auto node = std::ranges::find_if(graph_.nodes, depends_on_data);
    ensure(node != graph_.nodes.end(), "a shape is unknown for no reason");
    throw ValueError(concat("in subgraph '", graph_.name, "', ", to_string(*node->op),
                            " takes a shape or an index that depends on an input's elements; it "
                            "must follow from shapes and constants",
                            node->origin.empty() ? "" : "\n  added at ", node->origin));
  }

  // The node's value, when it follows from shapes and constants at little cost.
  std::optional<Tensor> constant_value(ValueId id) const {
    const Node& node = graph_.nodes[id];
    const ValueInfo& info = infos_[id];
    if (const auto* constant = ops::as<ops::Constant>(*node.op)) return constant->value;
    if (is_known(info)) {
      Tensor elements = Tensor::vector_of(known_elements(info).value_or(Sizes{})).as(info.dtype);
      return Tensor{info.dtype, info.shape, elements.data};
    }
    if (request_.gopt_level == 0 || volume(info.shape) > kMaxFoldedElements) return std::nullopt;
    std::vector<Tensor> inputs;
    for (ValueId input : node.inputs) {
      if (!constants_[input] || volume(infos_[input].shape) > kMaxFoldedElements)
        return std::nullopt;
      inputs.push_back(constants_[input]->as(carrier_of(infos_[input].dtype)));
    }
    const OpKind kind = node.op->kind();
    if (kind == OpKind::kIota || kind == OpKind::kBroadcast || kind == OpKind::kRepeat)
      return std::nullopt;
    return node.op->evaluate(inputs, info);
  }

  Value lower(ValueId id) {
    const Node& node = graph_.nodes[id];
    const ValueInfo& info = known_shape(id);
    if (volume(info.shape) == 0 && index_inputs(node).empty())
      return terms_.filled(0, info.dtype, info.shape);
    if (const auto elements = known_elements(info); elements && elements->is_open())
      return terms_.convert(terms_.integers(*elements, info.shape), info.dtype);
    constants_[id] = constant_value(id);
    if (constants_[id]) return terms_.constant(*constants_[id]);

    std::vector<Value> inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (reads_elements(*node.op, i)) inputs.push_back(values_[node.inputs[i]]);
    }
    if (terms_.origins.empty() || terms_.origins.back() != node.origin)
      terms_.origins.push_back(node.origin);
    const size_t first_new_term = terms_.terms.size();
    Value value = lower_op(node, inputs, info);
    if (!is_an_op_on_data(node.op->kind())) return value;

    const Term& term = terms_.term_of(value);
    const bool computes = value.index.buffer >= first_new_term && !term.operands.empty() &&
                          term.kind != Term::Kind::kMerge;
    if (!computes && request_.gopt_level >= 1) return value;
    if (!computes) value = terms_.copy(value);
    terms_.mark_stored(value);
    return value;
  }

  Value lower_op(const Node& node, const std::vector<Value>& inputs, const ValueInfo& info) {
    switch (node.op->kind()) {
      case OpKind::kRemoveAxis:
      case OpKind::kAddAxis:
      case OpKind::kReshape:
        return terms_.reshape(inputs[0], info.shape);
      case OpKind::kDimshuffle:
        return transposed(inputs[0], parameters_of<ops::Dimshuffle>(node).pattern, info.shape);
      case OpKind::kBroadcast:
        return broadcast(inputs[0], info.shape);
      case OpKind::kDiagonal:
        return diagonal(inputs[0], parameters_of<ops::Diagonal>(node), info.shape);
      case OpKind::kSubtensor:
        return view(inputs[0], info.shape,
                    slice_of(node, parameters_of<ops::Subtensor>(node).items, 1).place);
      case OpKind::kSetSubtensor:
        return overwritten(node, inputs, info);
      case OpKind::kIndexingMultiAxisVec:
        return index_arrays_.gather(inputs[0], index_arrays_of(node));
      case OpKind::kIndexingSetMultiAxisVec:
        return scattered(node, inputs, info);
      case OpKind::kConcat:
        return joined(inputs, parameters_of<ops::Concat>(node).axis, info);
      case OpKind::kReduce:
        return arithmetic_.reduce(parameters_of<ops::Reduce>(node).mode, inputs[0], info);
      case OpKind::kMatrixMul:
        return arithmetic_.contract(inputs, labels_of(parameters_of<ops::MatrixMul>(node), 2),
                                    info);
      case OpKind::kBatchedMatrixMul:
        return arithmetic_.contract(inputs,
                                    labels_of(parameters_of<ops::BatchedMatrixMul>(node), 3), info);
      case OpKind::kEinsum:
        return einsum(parameters_of<ops::Einsum>(node).equation, inputs, info);
      case OpKind::kElemwise:
        return elemwise(node, inputs, info);
      case OpKind::kTypeCvt:
        return terms_.convert(inputs[0], info.dtype);
      case OpKind::kIota:
        return iota(parameters_of<ops::Iota>(node).axis, info);
      case OpKind::kSlidingWindow:
      case OpKind::kSlidingWindowTranspose:
      case OpKind::kConvolution:
      case OpKind::kConvolutionBackwardData:
      case OpKind::kConvolutionBackwardFilter:
      case OpKind::kPooling:
        return lower_windows(*node.op, inputs, info, terms_, arithmetic_);
      case OpKind::kCumsum:
      case OpKind::kSort:
      case OpKind::kArgsort:
      case OpKind::kArgmax:
      case OpKind::kArgmin: {
        const std::optional<Value> value = lower_along_line(*node.op, inputs[0], terms_);
        return value ? *value : by_reference(node, info);
      }
      case OpKind::kStopGradient:
      case OpKind::kCustomGrad:
        return inputs[0];
      default:
        return by_reference(node, info);
    }
  }

  Value shape_argument(ValueId id) {
    const std::optional<Sizes> elements = known_elements(infos_[id]);
    return elements && elements->is_open() ? terms_.integers(*elements, infos_[id].shape)
                                           : terms_.constant(constant_value(id).value());
  }

  // An op with no lowering of its own runs as a call.
  Value by_reference(const Node& node, const ValueInfo& info) {
    std::vector<Value> arguments;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      arguments.push_back(reads_elements(*node.op, i) ? values_[input] : shape_argument(input));
    }
    return terms_.call(node.op, arguments, carrier_of(info.dtype), info.shape);
  }

  Value elemwise(const Node& node, const std::vector<Value>& inputs, const ValueInfo& info) {
    const Pointwise mode = parameters_of<ops::Elemwise>(node).mode;
    // An einsum's own products may be taken in any order.
    if (mode == Pointwise::kMul && !graph_.equation.empty()) {
      return arithmetic_.contract(
          inputs, trailing_labels(inputs, static_cast<int>(info.shape.size())), info);
    }
    std::vector<DType> dtypes;
    dtypes.reserve(inputs.size());
    for (ValueId input : node.inputs) dtypes.push_back(infos_[input].dtype);
    return arithmetic_.pointwise(mode, inputs, dtypes, info);
  }

  Value einsum(const std::string& text, const std::vector<Value>& inputs, const ValueInfo& info) {
    std::vector<Sizes> shapes;
    shapes.reserve(inputs.size());
    for (const Value& input : inputs) shapes.push_back(input.shape);
    return arithmetic_.contract(inputs, bind_shapes(text, shapes).operands, info);
  }

  Value iota(int written_axis, const ValueInfo& info) {
    const int axis = ops::normalize_axis(written_axis, info.shape.size());
    return view(terms_.convert(terms_.indices(info.shape[axis]), info.dtype), info.shape,
                {.motions = {{axis, 0}}});
  }

  Piece slice_of(const Node& node, const std::vector<ops::SliceItem>& items,
                 size_t first_value) const {
    std::vector<const ValueInfo*> values;
    for (size_t i = first_value; i < node.inputs.size(); ++i) {
      values.push_back(&infos_[node.inputs[i]]);
      if (!is_known(*values.back())) refuse_unknown_shape();
    }
    Piece piece;
    int dim = 0;
    for (const ops::AxisSlice& slice :
         ops::resolve_slices(items, infos_[node.inputs[0]].shape, values)) {
      if (!slice.dropped) {
        piece.place.motions.push_back({static_cast<int>(piece.shape.size()), dim, slice.step});
        piece.shape.push_back(slice.count);
      }
      add_to_start(piece.place, dim++, slice.start);
    }
    return piece;
  }

  Value overwritten(const Node& node, const std::vector<Value>& inputs, const ValueInfo& info) {
    const Piece slice = slice_of(node, parameters_of<ops::SetSubtensor>(node).items, 2);
    const DType dtype = carrier_of(info.dtype);
    const Value update = broadcast(terms_.convert(inputs[1], dtype), slice.shape);
    return terms_.overwrite(terms_.convert(inputs[0], dtype), update, slice.place);
  }

  std::vector<IndexArray> index_arrays_of(const Node& node) const {
    const auto* gather = ops::as<ops::IndexingMultiAxisVec>(*node.op);
    const auto* scatter = ops::as<ops::IndexingSetMultiAxisVec>(*node.op);
    std::vector<IndexArray> arrays;
    for (const ValueId index : index_inputs(node)) {
      const int axis = (gather != nullptr ? gather->axes : scatter->axes)[arrays.size()];
      arrays.push_back({values_[index],
                        ops::normalize_axis(axis, infos_[node.inputs[0]].shape.size()),
                        gather != nullptr ? gather->wraps : scatter->wraps});
    }
    return arrays;
  }

  Value scattered(const Node& node, const std::vector<Value>& inputs, const ValueInfo& info) {
    constexpr std::array<std::optional<Fold>, 5> kFolds = {std::nullopt, Fold::kSum, Fold::kProduct,
                                                           Fold::kMax, Fold::kMin};
    const ops::ScatterMode mode = parameters_of<ops::IndexingSetMultiAxisVec>(node).mode;
    const DType dtype = carrier_of(info.dtype);
    return index_arrays_.scatter(terms_.convert(inputs[0], dtype), terms_.convert(inputs[1], dtype),
                                 index_arrays_of(node), kFolds.at(static_cast<size_t>(mode)));
  }

  Value joined(std::vector<Value> parts, int written_axis, const ValueInfo& info) {
    const int axis = ops::normalize_axis(written_axis, info.shape.size());
    std::vector<Access> places;
    Size offset = 0;
    for (Value& part : parts) {
      part = terms_.convert(part, carrier_of(info.dtype));
      if (part.shape.empty()) part.shape = {1};
      add_to_start(places.emplace_back(identity_access(0, part.shape)), axis, offset);
      offset += part.shape[axis];
    }
    if (request_.gopt_level >= 2) {
      if (const auto fields = join_fields(terms_, parts, axis, info.shape)) return *fields;
    }
    return terms_.assemble(info.shape, parts, std::move(places));
  }

  const Graph& graph_;
  const std::vector<ValueInfo>& infos_;
  const PlanRequest& request_;
  TermGraph terms_;
  Arithmetic arithmetic_;
  IndexArrays index_arrays_;
  std::vector<Value> values_;
  std::vector<std::optional<Tensor>> constants_;
};

}  // namespace

TermGraph lower_to_terms(const Graph& graph, const std::vector<ValueInfo>& values,
                         const PlanRequest& request) {
  return Lowering(graph, values, request).run();
}

}  // namespace einjit::jit
