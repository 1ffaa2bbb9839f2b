#include "ops/einsum/build.h"

#include <array>
#include <map>
#include <optional>

#include "core/error.h"
#include "ops/einsum/network.h"
#include "ops/ops.h"

namespace einjit {
namespace {

// Beyond this the graph would be large, and its written order of no use.
constexpr size_t kMaxExpandedOperands = 16;

struct LabelledValue {
  ValueId value = kNoValue;
  Labels labels;
};

// The labels of a rank-3 value: those that each of its axes stands for.
using Groups = std::array<Labels, 3>;

Labels flatten(const Groups& groups) {
  Labels labels;
  for (const Labels& group : groups) labels.insert(labels.end(), group.begin(), group.end());
  return labels;
}

bool needs_reshape(const Groups& groups) {
  return std::ranges::any_of(groups, [](const Labels& group) { return group.size() > 1; });
}

std::vector<int> empty_axes(const Groups& groups) {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(groups); ++axis) {
    if (groups[axis].empty()) axes.push_back(axis);
  }
  return axes;
}

// One way to see a pair of terms as a batched product.
struct ProductForm {
  const LabelledValue* a = nullptr;
  const LabelledValue* b = nullptr;
  ops::BatchedMatrixMul product;
  Groups a_groups;
  Groups b_groups;
  Groups result_groups;
  int shuffles = 0;
};

// The shared labels are taken in the order that `leader` has them.
ProductForm product_form(const LabelledValue& a, const LabelledValue& b,
                         const LabelledValue& leader, const Labels& kept, bool keep_order) {
  Labels batch;
  Labels inner;
  for (const int label : leader.labels) {
    if (!contains(a.labels, label) || !contains(b.labels, label)) continue;
    (contains(kept, label) ? batch : inner).push_back(label);
  }
  Labels rows = a.labels;
  Labels columns = b.labels;
  std::erase_if(rows, [&b](int label) { return contains(b.labels, label); });
  std::erase_if(columns, [&a](int label) { return contains(a.labels, label); });

  ProductForm form{
      &a, &b, {}, {batch, rows, inner}, {batch, inner, columns}, {batch, rows, columns}};
  const auto fit = [&form](const LabelledValue& term, Groups& groups, bool& transposed) {
    if (flatten(groups) == term.labels) return;
    transposed = flatten({groups[0], groups[2], groups[1]}) == term.labels;
    if (transposed) {
      std::swap(groups[1], groups[2]);
    } else {
      ++form.shuffles;
    }
  };
  fit(a, form.a_groups, form.product.transpose_a);
  fit(b, form.b_groups, form.product.transpose_b);
  if (keep_order && flatten(form.result_groups) != kept) ++form.shuffles;
  return form;
}

// Adds the ops of one einsum. Shape arithmetic is added only when an op needs it.
class Expander {
 public:
  Expander(Graph& graph, Strategy strategy) : graph_(graph), strategy_(strategy) {}

  LabelledValue take_diagonals(LabelledValue term) {
    for (const int label : distinct(term.labels)) {
      std::vector<int> axes;
      for (int axis = 0; axis < std::ssize(term.labels); ++axis) {
        if (term.labels[axis] == label) axes.push_back(axis);
      }
      if (axes.size() < 2) continue;
      term.value = add(ops::Diagonal{.axes = axes, .strict = true}, {term.value});
      std::erase(term.labels, label);
      term.labels.insert(term.labels.begin(), label);
    }
    return term;
  }

  LabelledValue sum_to(LabelledValue term, const Labels& kept) {
    std::vector<int> summed;
    for (int axis = static_cast<int>(term.labels.size()); axis-- > 0;) {
      if (contains(kept, term.labels[axis])) continue;
      term.value = add(ops::Reduce{.axis = axis, .keep_dtype = true}, {term.value});
      term.labels.erase(term.labels.begin() + axis);
      summed.push_back(axis);
    }
    if (!summed.empty()) term.value = add(ops::RemoveAxis{summed}, {term.value});
    return term;
  }

  // The term with an axis for each of `labels`, of extent 1 for those that it lacks.
  ValueId arrange(const LabelledValue& term, std::span<const int> labels) {
    std::vector<int> pattern;
    std::vector<int> moved;
    std::vector<int> added;
    for (const int label : labels) {
      const int axis = axis_of(term.labels, label);
      if (axis < 0) added.push_back(static_cast<int>(pattern.size()));
      if (axis >= 0) moved.push_back(axis);
      pattern.push_back(axis);
    }
    if (!std::ranges::is_sorted(moved)) return add(ops::Dimshuffle{pattern}, {term.value});
    return added.empty() ? term.value : add(ops::AddAxis{added}, {term.value});
  }

  // With `keep_order`, the order of `kept` is the one wanted, though another may be given.
  LabelledValue join(const LabelledValue& a, const LabelledValue& b, const Labels& kept,
                     bool keep_order) {
    Labels all = kept;
    for (const int label : a.labels) {
      if (!contains(kept, label)) all.push_back(label);
    }
    if (strategy_ == Strategy::kMultiply || all.size() == kept.size()) {
      const ValueId product = elemwise(Pointwise::kMul, {align(a, all), align(b, all)});
      return sum_to({product, all}, kept);
    }
    const std::array forms = {
        product_form(a, b, a, kept, keep_order), product_form(a, b, b, kept, keep_order),
        product_form(b, a, a, kept, keep_order), product_form(b, a, b, kept, keep_order)};
    return matmul(*std::ranges::min_element(forms, {}, &ProductForm::shuffles));
  }

 private:
  template <class Parameters>
  ValueId add(Parameters op, std::vector<ValueId> inputs) {
    return graph_.add(ops::make(std::move(op)), std::move(inputs));
  }

  ValueId elemwise(Pointwise mode, std::vector<ValueId> inputs) {
    return add(ops::Elemwise{mode}, std::move(inputs));
  }

  // Ready to broadcast against `labels`, which needs no leading axes of extent 1.
  ValueId align(const LabelledValue& term, const Labels& labels) {
    return arrange(term, {std::ranges::find_first_of(labels, term.labels), labels.end()});
  }

  LabelledValue matmul(const ProductForm& form) {
    pair_ = {form.a, form.b};
    extents_.clear();
    const ValueId a = to_matrices(*form.a, form.a_groups);
    const ValueId b = to_matrices(*form.b, form.b_groups);
    LabelledValue result{add(form.product, {a, b}), flatten(form.result_groups)};
    if (needs_reshape(form.result_groups)) {
      result.value = add(ops::Reshape{}, {result.value, shape_of(result.labels)});
    } else if (const std::vector<int> axes = empty_axes(form.result_groups); !axes.empty()) {
      result.value = add(ops::RemoveAxis{{axes.rbegin(), axes.rend()}}, {result.value});
    }
    return result;
  }

  ValueId to_matrices(const LabelledValue& term, const Groups& groups) {
    const Labels labels = flatten(groups);
    const ValueId arranged = arrange(term, labels);
    const ValueId full = add(ops::Broadcast{}, {arranged, shape_of(labels)});
    if (needs_reshape(groups)) {
      const ValueId shape =
          add(ops::Concat{}, {size_of(groups[0]), size_of(groups[1]), size_of(groups[2])});
      return add(ops::Reshape{}, {full, shape});
    }
    const std::vector<int> axes = empty_axes(groups);
    return axes.empty() ? full : add(ops::AddAxis{axes}, {full});
  }

  // The label's extent in the pair being joined: of the two, the one that is not 1.
  ValueId extent_of(int label) {
    if (const auto found = extents_.find({label}); found != extents_.end()) return found->second;
    std::vector<ValueId> seen;
    for (const LabelledValue* term : pair_) {
      const int axis = axis_of(term->labels, label);
      if (axis >= 0) seen.push_back(add(ops::GetVarShape{axis}, {term->value}));
    }
    if (seen.size() == 1) return extents_[{label}] = seen[0];
    const ValueId stretches = elemwise(Pointwise::kEq, {seen[0], one()});
    return extents_[{label}] = elemwise(Pointwise::kWhere, {stretches, seen[1], seen[0]});
  }

  ValueId size_of(const Labels& group) {
    if (group.size() <= 1) return group.empty() ? one() : extent_of(group[0]);
    const auto [entry, is_new] = extents_.try_emplace(group);
    if (is_new) entry->second = add(ops::Reduce{ops::ReduceMode::kProduct, 0}, {shape_of(group)});
    return entry->second;
  }

  ValueId shape_of(const Labels& labels) {
    std::vector<ValueId> extents;
    for (const int label : labels) extents.push_back(extent_of(label));
    return extents.size() == 1 ? extents[0] : add(ops::Concat{}, std::move(extents));
  }

  ValueId one() {
    if (!one_) one_ = add(ops::Constant{Tensor::vector_of({1})}, {});
    return *one_;
  }

  Graph& graph_;
  Strategy strategy_;
  std::optional<ValueId> one_;
  std::array<const LabelledValue*, 2> pair_{};
  std::map<Labels, ValueId> extents_;  // Of labels and groups, in that pair.
};

bool written_order_fits(const Equation& equation) {
  if (equation.operands.size() > kMaxExpandedOperands) return false;
  Network network(equation);
  for (const auto& [a, b] : pairwise_steps(network.size(), nullptr)) {
    const Labels both = distinct(flatten({network.labels(a), network.labels(b)}));
    if (both.size() > kMaxRank) return false;
    network.join(a, b);
  }
  return true;
}

Graph einsum_inputs(const Equation& equation, DType dtype) {
  Graph graph{.name = "Einsum", .dtype = dtype, .output_has_grad = {true}};
  graph.equation = to_string(equation);
  graph.einsum = ops::make(ops::Einsum{graph.equation});
  for (const Labels& operand : equation.operands) {
    graph.inputs.push_back(
        graph.add(ops::make(ops::Input{dtype, static_cast<int>(operand.size())}), {}));
  }
  return graph;
}

}  // namespace

ValueId expand_einsum(Graph& graph, const Equation& equation, std::span<const ValueId> operands,
                      Strategy strategy, const ContractionPath* path) {
  ensure(operands.size() == equation.operands.size(), "an einsum with the wrong operand count");
  Expander expander(graph, strategy);
  Network network(equation);
  std::vector<LabelledValue> terms;
  for (int i = 0; i < network.size(); ++i) {
    const LabelledValue operand = expander.take_diagonals({operands[i], equation.operands[i]});
    terms.push_back(expander.sum_to(operand, network.labels(i)));
  }
  for (const auto& [a, b] : pairwise_steps(network.size(), path)) {
    const Labels& kept = network.labels(network.join(a, b));
    const bool last = terms.size() + 2 == 2 * operands.size();
    terms.push_back(expander.join(terms[a], terms[b], last ? equation.output : kept, last));
  }
  return expander.arrange(terms.back(), equation.output);
}

Graph build_einsum_graph(const Equation& equation, DType dtype, Strategy strategy) {
  if (!written_order_fits(equation)) return build_einsum_node(equation, dtype);
  Graph graph = einsum_inputs(equation, dtype);
  graph.outputs = {expand_einsum(graph, equation, graph.inputs, strategy)};
  return graph;
}

Graph build_einsum_node(const Equation& equation, DType dtype) {
  Graph graph = einsum_inputs(equation, dtype);
  graph.outputs = {graph.add(graph.einsum, graph.inputs)};
  return graph;
}

}  // namespace einjit
