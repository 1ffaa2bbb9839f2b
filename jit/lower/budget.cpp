#include "jit/lower/budget.h"

#include <numeric>
#include <utility>

#include "jit/ir/indexing.h"

namespace einjit::jit {
namespace {

constexpr double kMemoryFactor = 2;
constexpr int kUnused = -1;

// What each term takes op by op. Results, views and implied casts take nothing.
std::vector<double> stored_bytes(const TermGraph& graph) {
  std::vector<double> bytes;
  bytes.reserve(graph.terms.size());
  for (const Term& term : graph.terms)
    bytes.push_back(term.stored ? volume(term.shape) * static_cast<double>(item_size(term.dtype))
                                : 0);
  for (const Value& output : graph.outputs) {
    if (volume(output.shape) == volume(graph.term_of(output).shape)) bytes[output.index.buffer] = 0;
  }
  if (std::reduce(bytes.begin(), bytes.end()) <= memory_allowed(0, kMemoryFactor)) bytes.clear();
  return bytes;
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

MemoryBudget::MemoryBudget(const TermGraph& graph)
    : graph_(graph),
      bytes_(stored_bytes(graph)),
      last_uses_(bytes_.size(), kUnused),
      live_(bytes_.size()) {
  if (bytes_.empty()) return;
  for (const Value& output : graph.outputs) need(output.index.buffer, output.index.buffer);
  for (int id = static_cast<int>(bytes_.size()) - 1; id >= 0; --id) {
    if (last_uses_[id] == kUnused) continue;
    for (const Access& operand : graph.terms[id].operands) need(operand.buffer, id);
  }
  allowed_ = memory_allowed(live_.peak(), kMemoryFactor);
  live_ = LiveBytes(bytes_.size());
  std::ranges::fill(last_uses_, kUnused);
}

void MemoryBudget::set_last_use(int term, int at) {
  live_.add(term, std::exchange(last_uses_[term], at), -bytes_[term]);
  live_.add(term, at, bytes_[term]);
}

// A term that is not stored op by op needs its operands for as long as it is needed itself.
void MemoryBudget::need(int term, int at) {
  if (bytes_.empty()) return;
  for (std::vector<int> pending = {term}; !pending.empty();) {
    const int id = pending.back();
    pending.pop_back();
    if (last_uses_[id] >= at) continue;
    undo_.emplace_back(id, last_uses_[id]);
    set_last_use(id, at);
    if (graph_.terms[id].stored) continue;
    for (const Access& operand : graph_.terms[id].operands) pending.push_back(operand.buffer);
  }
}

bool MemoryBudget::try_to_dissolve(int term) {
  if (bytes_.empty()) return true;
  const double before = live_.peak();
  const int at = last_uses_[term];
  undo_ = {{term, at}};
  set_last_use(term, kUnused);
  for (const Access& operand : graph_.terms[term].operands) need(operand.buffer, at);
  if (live_.peak() <= std::max(allowed_, before)) return true;
  for (const auto& [id, last_use] : undo_) set_last_use(id, last_use);
  return false;
}

}  // namespace einjit::jit
