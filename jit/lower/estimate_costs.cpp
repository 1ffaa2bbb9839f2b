#include <algorithm>

#include "jit/ir/indexing.h"
#include "jit/ir/work.h"
#include "jit/lower/phases.h"

namespace einjit::jit {
namespace {

constexpr int kUnused = -1;
constexpr int kShared = -2;
constexpr double kMaxCost = 1e6;
constexpr double kMaxGeneratedCost = 64;

bool is_transparent(const Term& term) {
  return term.is_pointwise() || term.kind == Term::Kind::kMerge;
}

// For each term, the one fold, output or shared term that all its uses lead to, else kShared.
std::vector<int> find_sinks(const TermGraph& graph) {
  const int count = static_cast<int>(graph.terms.size());
  std::vector<int> sinks(count, kUnused);
  const auto use = [&](int term, int sink) {
    sinks[term] = sinks[term] == kUnused || sinks[term] == sink ? sink : kShared;
  };
  for (int i = 0; i < graph.outputs.size(); ++i) use(graph.outputs[i].index.buffer, count + i);
  for (int id = count - 1; id >= 0; --id) {
    if (sinks[id] == kUnused) continue;
    const Term& term = graph.terms[id];
    const int sink = is_transparent(term) && sinks[id] != kShared ? sinks[id] : id;
    for (const Access& operand : term.operands) use(operand.buffer, sink);
  }
  return sinks;
}

TermCost leaf_cost(const TermGraph& graph, const Term& term) {
  if (term.kind == Term::Kind::kScalar) return {.generated = true};
  const DType held_as =
      term.kind == Term::Kind::kBuffer ? graph.buffers[term.buffer].layout.dtype : term.dtype;
  const bool is_small_constant = term.kind == Term::Kind::kBuffer && term.shape.size() == 1 &&
                                 graph.buffers[term.buffer].role == Buffer::Role::kConstant;
  const bool folds = term.kind == Term::Kind::kFold;
  return {.per_element = kLoadWeight,
          .fold_operations = folds ? term.fold_operations() : 0,
          .generated = is_small_constant,
          .reads_fold = folds,
          .source_bytes = volume(term.shape) * static_cast<double>(item_size(held_as))};
}

// Whole rows come as fast as any load, and single elements do not.
double gather_weight(const Term& term, const Costs& costs) {
  const std::vector<int> axes = axes_of(term.operands[0]);
  const bool picks_rows = axes.empty() || strides_along(term.operands[0], axes.back());
  return picks_rows ? 0 : costs.transcendental_weight;
}

}  // namespace

std::vector<TermCost> estimate_costs(const TermGraph& graph, const Costs& costs) {
  const std::vector<int> sinks = find_sinks(graph);
  std::vector<TermCost> estimates;
  estimates.reserve(graph.terms.size());
  for (const Term& term : graph.terms) {
    if (!is_transparent(term)) {
      estimates.push_back(leaf_cost(graph, term));
      continue;
    }
    TermCost cost = {.per_element =
                         term.kind == Term::Kind::kApply ? weight_of(term.mode, costs) : 0};
    if (term.is_gather()) cost.per_element = gather_weight(term, costs);
    const bool draws = term.kind == Term::Kind::kApply && term.mode == Pointwise::kRandomBits;
    const auto is_random = [&](const Access& part) { return estimates[part.buffer].is_random; };
    cost.is_random = draws || std::ranges::any_of(term.operands, is_random);
    cost.generated = (draws || cost.per_element < costs.transcendental_weight) && !term.is_gather();
    const double size = volume(term.shape);
    for (const Access& operand : term.operands) {
      const TermCost& part = estimates[operand.buffer];
      const double part_size = volume(graph.terms[operand.buffer].shape);
      const bool is_costly = part.follows_fold() || part.per_element >= costs.transcendental_weight;
      const bool is_quantised = graph.quantises(graph.terms[operand.buffer]);
      const bool is_stored = !part.generated && (is_quantised || part_size < size ||
                                                 (is_costly && sinks[operand.buffer] == kShared));
      cost.reads_fold |= part.reads_fold && !is_quantised;
      cost.source_bytes = std::max(cost.source_bytes, part.source_bytes);
      cost.per_element += is_stored ? kLoadWeight : part.per_element;
      if (!is_stored && part_size == size)
        cost.fold_operations = std::max(cost.fold_operations, part.fold_operations);
      // A seed, an offset or a rate may come from anywhere.
      const bool is_parameter =
          part_size < size &&
          (draws || (part_size == 1 && (cost.is_random || !is_inexact(term.dtype))));
      cost.generated &= part.generated || is_parameter;
    }
    cost.per_element = std::min(cost.per_element, kMaxCost);
    cost.generated &= cost.per_element <= kMaxGeneratedCost;
    cost.is_random &= cost.generated;
    estimates.push_back(cost);
  }
  return estimates;
}

}  // namespace einjit::jit
