#include "jit/lower/budget.h"

#include <numeric>
#include <utility>

#include "jit/ir/indexing.h"

namespace einjit::jit {
namespace {

constexpr double kLiveBytesFactor = 2;

// What each term takes op by op. Results, views and implied casts take nothing.
LiveBytes stored_terms(const TermGraph& graph) {
  std::vector<double> bytes;
  bytes.reserve(graph.terms.size());
  for (const Term& term : graph.terms) bytes.push_back(term.stored ? term.bytes() : 0);
  for (const Value& output : graph.outputs) {
    if (volume(output.shape) == volume(graph.term_of(output).shape)) bytes[output.index.buffer] = 0;
  }
  if (std::reduce(bytes.begin(), bytes.end()) <= memory_allowed(0, kLiveBytesFactor)) bytes.clear();
  const size_t positions = bytes.size();
  return {std::move(bytes), positions};
}

}  // namespace

bool WorkBudget::has_room_for(const TermGraph& graph, const Access& index) const {
  // With more streams than this, no cache holds a line until its next use.
  constexpr size_t kMostOperands = 96;
  const auto is_new = [&](const Access& operand) {
    return graph.terms[operand.buffer].kind != Term::Kind::kScalar &&
           !operands_.contains({operand.buffer, compose(index, operand).start});
  };
  return operands_.size() < kMostOperands ||
         std::ranges::count_if(graph.terms[index.buffer].operands, is_new) <= 1;
}

MemoryBudget::MemoryBudget(const TermGraph& graph) : graph_(graph), lives_(stored_terms(graph)) {
  for (const Value& output : graph.outputs) need(output.index.buffer, output.index.buffer);
  for (int id = static_cast<int>(lives_.values()) - 1; id >= 0; --id) {
    if (lives_.life(id).is_empty()) continue;
    for (const Access& operand : graph.terms[id].operands) need(operand.buffer, id);
  }
  allowed_ = memory_allowed(lives_.peak(), kLiveBytesFactor);
  lives_.undo();
}

// A term that is not stored op by op needs its operands for as long as it is needed itself.
void MemoryBudget::need(int term, int at) {
  if (lives_.values() == 0) return;
  for (std::vector<int> pending = {term}; !pending.empty();) {
    const int id = pending.back();
    pending.pop_back();
    if (lives_.life(id).last >= at) continue;
    lives_.set_life(id, {id, at});
    if (graph_.terms[id].stored) continue;
    for (const Access& operand : graph_.terms[id].operands) pending.push_back(operand.buffer);
  }
}

bool MemoryBudget::try_to_dissolve(int term) {
  if (lives_.values() == 0) return true;
  const double allowed = std::max(allowed_, lives_.peak());
  const int at = lives_.life(term).last;
  lives_.keep();
  lives_.set_life(term, {});
  for (const Access& operand : graph_.terms[term].operands) need(operand.buffer, at);
  if (lives_.peak() <= allowed) return true;
  lives_.undo();
  return false;
}

}  // namespace einjit::jit
