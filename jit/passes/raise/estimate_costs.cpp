#include <algorithm>

#include "jit/passes/raise/formulas.h"
#include "jit/passes/raise/indexing.h"
#include "jit/passes/raise/steps.h"

namespace einjit::jit {
namespace {

constexpr int kUnused = -1;
constexpr int kShared = -2;
constexpr double kMaxCost = 1e6;
constexpr double kMaxGeneratedCost = 64;

bool is_transparent(const RaisedTerm& term) {
  return term.is_pointwise() || term.kind == RaisedTerm::Kind::kMerge;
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
    const RaisedTerm& term = graph.terms[id];
    const int sink = is_transparent(term) && sinks[id] != kShared ? sinks[id] : id;
    for (const Access& operand : term.operands) use(operand.buffer, sink);
  }
  return sinks;
}

TermCost leaf_cost(const TermGraph& graph, const RaisedTerm& term) {
  if (term.kind == RaisedTerm::Kind::kScalar) return {.generated = true};
  const bool is_small_constant = term.kind == RaisedTerm::Kind::kBuffer && term.shape.size() == 1 &&
                                 graph.buffers[term.buffer].role == Buffer::Role::kConstant;
  return {kLoadCost, term.kind == RaisedTerm::Kind::kFold, is_small_constant};
}

}  // namespace

std::vector<TermCost> estimate_costs(const TermGraph& graph) {
  const std::vector<int> sinks = find_sinks(graph);
  std::vector<TermCost> costs;
  costs.reserve(graph.terms.size());
  for (const RaisedTerm& term : graph.terms) {
    if (!is_transparent(term)) {
      costs.push_back(leaf_cost(graph, term));
      continue;
    }
    TermCost cost = {.per_element = term.kind == RaisedTerm::Kind::kApply ? cost_of(term.mode) : 0};
    cost.generated = cost.per_element < kTranscendentalCost;
    const double size = volume(term.shape);
    for (const Access& operand : term.operands) {
      const TermCost& part = costs[operand.buffer];
      const double part_size = volume(graph.terms[operand.buffer].shape);
      const bool is_costly = part.follows_fold || part.per_element >= kTranscendentalCost;
      const bool is_stored =
          !part.generated && (part_size < size || (is_costly && sinks[operand.buffer] == kShared));
      cost.per_element += is_stored ? kLoadCost : part.per_element;
      cost.follows_fold |= part.follows_fold && !is_stored && part_size == size;
      cost.generated &= part.generated;
    }
    cost.per_element = std::min(cost.per_element, kMaxCost);
    cost.generated &= cost.per_element <= kMaxGeneratedCost;
    costs.push_back(cost);
  }
  return costs;
}

}  // namespace einjit::jit
