#include "jit/classes/relative_sizes.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <optional>
#include <utility>

#include "jit/ir/indexing.h"
#include "ops/ops.h"
#include "ops/rewrite.h"
#include "ops/transform.h"

namespace einjit::jit {
namespace {

// So near an end, a slice's bound was probably written from that end.
constexpr int64_t kFarthestFromEnd = 8;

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
        inputs[i] = (node.op->is_shape_input(i) ? for_shape(node, inputs[0], constant->value)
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

  std::optional<ValueId> for_shape(const Node& node, ValueId operand, const Tensor& constant) {
    const std::optional<Sizes> known = known_elements(info_of(constant));
    if (!known) return std::nullopt;
    const Dims sizes = *known;
    const auto opens = [&](int64_t size) { return rules_.opens(size); };
    const OpKind kind = node.op->kind();
    if (kind == OpKind::kSubtensor || kind == OpKind::kSetSubtensor)
      return for_bound(sizes.at(0), operand, infos_[node.inputs[0]].shape);
    if (std::ranges::none_of(sizes, opens)) return std::nullopt;
    bool may_infer = kind == OpKind::kReshape && std::ranges::min(sizes) > 0;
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

  std::optional<ValueId> for_bound(int64_t bound, ValueId operand, const Dims& shape) {
    std::optional<int> nearest;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const bool is_near =
          bound <= shape[axis] && shape[axis] - bound <= std::min(bound - 1, kFarthestFromEnd);
      if (is_near && rules_.opens(shape[axis]) && (!nearest || shape[axis] < shape[*nearest]))
        nearest = axis;
    }
    if (nearest) {
      return add(ops::Elemwise{Pointwise::kSub},
                 {size_from({operand, nearest}), integer(shape[*nearest] - bound)});
    }
    if (!sources_.contains(bound)) return std::nullopt;
    return size_from(sources_.at(bound));
  }

  // Such as the divisor of a mean or of a variance.
  std::optional<ValueId> for_number(const Node& node, const Tensor& constant) {
    const auto* elemwise = ops::as<ops::Elemwise>(*node.op);
    if (elemwise == nullptr || elemwise->mode == Pointwise::kPow || !constant.shape.empty() ||
        is_complex(constant.dtype))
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
        return add(ops::TypeCvt{constant.dtype}, {add(ops::RemoveAxis{{0}}, {value})});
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
