#include "jit/classes/relative_sizes.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <optional>
#include <utility>

#include "jit/ir/indexing.h"
#include "ops/indexing/index_items.h"
#include "ops/ops.h"
#include "ops/rewrite.h"
#include "ops/transform.h"

namespace einjit::jit {
namespace {

// So near the end, even a round bound was probably written from there.
constexpr int64_t kNearEnd = 8;

class SizeFinder {
 public:
  SizeFinder(const Graph& graph, std::span<const ValueInfo> inputs, const SizeRules& rules)
      : graph_(graph), infos_(infer_graph(graph, inputs)), rules_(rules) {}

  Graph run() {
    return rewrite(graph_, [&](Graph& result, ValueId id, std::vector<ValueId> inputs) {
      if (std::exchange(result_, &result) == nullptr) {
        for (ValueId input = 0; input < std::ssize(graph_.inputs); ++input)
          note(input, infos_[graph_.inputs[input]].shape);
      }
      const Node& node = graph_.nodes[id];
      for (size_t i = 0; i < inputs.size(); ++i) {
        const auto* constant = ops::as<ops::Constant>(*graph_.nodes[node.inputs[i]].op);
        if (constant == nullptr) continue;
        inputs[i] = (node.op->is_shape_input(i) ? for_shape(node, i, inputs[0], constant->value)
                                                : for_number(node, constant->value))
                        .value_or(inputs[i]);
      }
      const ValueId added = result.add(node.op, std::move(inputs), node.origin);
      if (node.op->kind() != OpKind::kConstant) note(added, infos_[id].shape);
      return added;
    });
  }

 private:
  struct Source {
    ValueId value = kNoValue;
    std::optional<int> axis;  // Without one, the count of its elements.
  };

  template <class Parameters>
  ValueId add(Parameters op, std::vector<ValueId> inputs) {
    return result_->add(ops::make(std::move(op)), std::move(inputs));
  }
  ValueId integer(int64_t value) { return add(ops::Constant{Tensor::vector_of({value})}, {}); }

  void note(ValueId value, const Dims& shape) {
    bool varies = false;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (!rules_.opens(shape[axis])) continue;
      varies = true;
      sources_.try_emplace(shape[axis], Source{value, axis});
    }
    if (varies && volume(shape) < 0x1p40) counts_.try_emplace(element_count(shape), Source{value});
  }

  // A vector of one element.
  ValueId size_from(const Source& source) {
    const ValueId shape = add(ops::GetVarShape{source.axis}, {source.value});
    return source.axis ? shape : add(ops::Reduce{ops::ReduceMode::kProduct, 0}, {shape});
  }

  std::optional<ValueId> for_shape(const Node& node, size_t input, ValueId operand,
                                   const Tensor& constant) {
    const std::optional<Sizes> known = known_elements(info_of(constant));
    if (!known) return std::nullopt;
    const Dims sizes = *known;
    const auto opens = [&](int64_t size) { return rules_.opens(size); };
    if (const ops::SliceItem* item = ops::item_of_input(*node.op, input)) {
      const Sizes& shape = infos_[node.inputs[0]].shape;
      const int dim = ops::normalize_axis(item->axis, shape.size());
      return for_bound(sizes.at(0), {operand, dim}, shape[dim]);
    }
    if (std::ranges::none_of(sizes, opens)) return std::nullopt;
    bool may_infer = node.op->kind() == OpKind::kReshape && std::ranges::min(sizes) > 0;
    std::vector<ValueId> parts;
    for (const int64_t size : sizes) {
      if (sources_.contains(size)) {
        parts.push_back(size_from(sources_.at(size)));
      } else {
        parts.push_back(integer(opens(size) && std::exchange(may_infer, false) ? -1 : size));
      }
    }
    return add(ops::Concat{}, parts);
  }

  // Traces count all bounds from the start. One in the second half is taken from the end.
  std::optional<ValueId> for_bound(int64_t bound, const Source& axis, int64_t extent) {
    const int64_t rest = extent - std::max<int64_t>(bound, 0);
    if (rest > kNearEnd && sources_.contains(bound)) return size_from(sources_.at(bound));
    if (!rules_.opens(extent) || rest < 0 || rest >= bound ||
        (rest > kNearEnd && !rules_.opens(bound)))
      return std::nullopt;
    return add(ops::Elemwise{Pointwise::kSub}, {size_from(axis), integer(rest)});
  }

  // Such as the divisor of a mean or of a variance.
  std::optional<ValueId> for_number(const Node& node, const Tensor& constant) {
    const auto* elemwise = ops::as<ops::Elemwise>(*node.op);
    if (elemwise == nullptr || constant.size() != 1 || constant.shape.size() > 1 ||
        is_complex(constant.dtype))
      return std::nullopt;
    using enum Pointwise;
    // These have quicker code for a constant.
    if (elemwise->mode == kPow || elemwise->mode == kFloorDiv || elemwise->mode == kMod)
      return std::nullopt;
    const double number = constant.as(DType::kFloat64).elements<double>()[0];
    if (!(std::abs(number) < 0x1p40) || number != std::floor(number)) return std::nullopt;
    const auto size = static_cast<int64_t>(std::abs(number));
    for (const int64_t less : {0, 1, -1, 2, -2}) {
      for (const auto* sizes : {&sources_, &counts_}) {
        const auto found = sizes->find(size + less);
        if (found == sizes->end() || size < rules_.least_open) continue;
        ValueId value =
            add(ops::Elemwise{Pointwise::kSub}, {size_from(found->second), integer(less)});
        if (number < 0) value = add(ops::Elemwise{Pointwise::kNeg}, {value});
        if (constant.shape.empty()) value = add(ops::RemoveAxis{{0}}, {value});
        return add(ops::TypeCvt{constant.dtype}, {value});
      }
    }
    return std::nullopt;
  }

  const Graph& graph_;
  std::vector<ValueInfo> infos_;
  SizeRules rules_;
  Graph* result_ = nullptr;
  // Where each open size first appears.
  std::map<int64_t, Source> sources_;
  std::map<int64_t, Source> counts_;
};

}  // namespace

Graph with_relative_sizes(const Graph& graph, std::span<const ValueInfo> inputs,
                          const SizeRules& rules) {
  return simplify(SizeFinder(graph, inputs, rules).run());
}

}  // namespace einjit::jit
