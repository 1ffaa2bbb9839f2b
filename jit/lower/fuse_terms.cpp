// One pass from the last term to the first builds every statement at once. When a term's turn
// comes, all its users have said where they need it and at which index, so it is known exactly
// what computing it in place would repeat.

#include <algorithm>
#include <deque>
#include <numeric>
#include <utility>

#include "core/interrupt.h"
#include "jit/ir/work.h"
#include "jit/lower/draft.h"
#include "jit/lower/lines.h"
#include "jit/lower/phases.h"

namespace einjit::jit {
namespace {

constexpr size_t kMaxRepeats = 8;
constexpr double kMaxRedraws = 2;

// A slot that waits for a term's value: `index` leads from the draft's loops to the term's axes.
struct Demand {
  int draft = 0;
  int formula = StatementDraft::kResult;
  int slot = FormulaDraft::kRoot;
  Access index;

  bool is_whole_result() const {
    return formula == StatementDraft::kResult && slot == FormulaDraft::kRoot;
  }
  bool is_whole_factor() const {
    return formula != StatementDraft::kResult && slot == FormulaDraft::kRoot;
  }
};

// A term is computed just before the copies that need nothing later.
int position_of_term(int id) { return 2 * id; }
int position_of_copy(int id) { return 2 * id + 1; }

bool holds_exactly(const OpenLayout& layout, const Term& term) {
  return (layout.dtype == term.dtype || layout.dtype == term.moved_half) && !layout.swapped &&
         layout.aligned;
}

bool is_looked_up(const std::vector<Demand>& demands) {
  return std::ranges::any_of(demands,
                             [](const Demand& demand) { return !demand.index.lookups.empty(); });
}

class Placer {
 public:
  Placer(TermGraph graph, Fusion fusion, const Costs& costs)
      : graph_(std::move(graph)),
        costs_(costs),
        estimates_(estimate_costs(graph_, costs)),
        demands_(estimates_.size()),
        fusion_(fusion) {}

  Program run() {
    if (fusion_ == Fusion::kBounded) memory_.emplace(graph_);
    demand_outputs();
    for (int id = static_cast<int>(demands_.size()) - 1; id >= 0; --id) {
      check_interrupt();
      if (!demands_[id].empty()) place(id, std::move(demands_[id]));
      if (graph_.terms[id].kind == Term::Kind::kCheck) place_check(id);
    }
    std::vector<int> order(drafts_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int i) { return std::pair(drafts_[i].position, i); });
    Program program = {.buffers = std::move(graph_.buffers), .origins = std::move(graph_.origins)};
    const auto run_calls_before = [&](int position) {
      for (; !calls_.empty() && calls_.back().first < position; calls_.pop_back())
        program.steps.emplace_back(std::move(calls_.back().second));
    };
    for (int i : order) {
      if (drafts_[i].formulas[StatementDraft::kResult].is_blank()) continue;
      run_calls_before(drafts_[i].position);
      if (fusion_ == Fusion::kWhole) drafts_[i].nestings.clear();
      program.steps.emplace_back(drafts_[i].finish(program.buffers));
    }
    run_calls_before(position_of_term(static_cast<int>(demands_.size())));
    return program;
  }

 private:
  FormulaDraft& formula_of(const Demand& demand) {
    return drafts_[demand.draft].formulas[demand.formula];
  }

  void await(Demand demand) {
    if (memory_ && graph_.terms[demand.index.buffer].kind != Term::Kind::kScalar) {
      memory_->need(demand.index.buffer, drafts_[demand.draft].position / 2);
      drafts_[demand.draft].work.add_operand(demand.index);
    }
    demands_[demand.index.buffer].push_back(std::move(demand));
  }

  int add_draft(StatementDraft draft) {
    drafts_.push_back(std::move(draft));
    return static_cast<int>(drafts_.size()) - 1;
  }

  int add_temporary(const Term& term) {
    graph_.buffers.push_back({.layout = {.dtype = term.narrow_dtype(), .shape = term.shape}});
    return static_cast<int>(graph_.buffers.size()) - 1;
  }

  void demand_outputs() {
    for (int buffer = 0; buffer < graph_.buffers.size(); ++buffer) {
      if (graph_.buffers[buffer].role != Buffer::Role::kOutput) continue;
      const OpenLayout& layout = graph_.buffers[buffer].layout;
      if (volume(layout.shape) == 0) continue;
      const Value& value = graph_.outputs[graph_.buffers[buffer].index];
      StatementDraft draft(layout.shape, identity_access(buffer, layout.shape),
                           position_of_copy(value.index.buffer));
      draft.readable = holds_exactly(layout, graph_.term_of(value));
      await({.draft = add_draft(std::move(draft)), .index = value.index});
    }
  }

  void place(int id, std::vector<Demand> demands) {
    const Term& term = graph_.terms[id];
    if (term.kind == Term::Kind::kBuffer) return load(term, term.buffer, demands);
    if (term.kind == Term::Kind::kMerge) return place_merge(id, demands);
    if (term.kind == Term::Kind::kCall) return place_call(id, demands);
    double repeats = 1;  // Of each element, if every demand computes what it needs.
    if (term.kind != Term::Kind::kScalar) {
      share_equal(demands);
      // Each statement may draw its random numbers anew.
      repeats = (estimates_[id].is_random ? most_in_one_draft(demands) : evaluations_for(demands)) /
                volume(term.shape);
      const bool may_take_over = demands.size() > 1 || term.kind == Term::Kind::kPieces;
      if (may_take_over && store_in_result(id, demands)) return;
      if (!is_computed_in_place(id, demands) || !is_within_budgets(id, demands, repeats))
        return store_in_temporary(id, demands);
    }
    for (const Demand& demand : demands) expand(id, demand, repeats);
  }

  void load(const Term& term, int buffer, std::vector<Demand>& demands) {
    for (Demand& demand : demands) {
      demand.index.buffer = buffer;
      formula_of(demand).fill_load(demand.slot, std::move(demand.index), term.dtype);
    }
  }

  // Leaves one demand for each formula and index.
  void share_equal(std::vector<Demand>& demands) {
    for (Demand& demand : demands) drafts_[demand.draft].space.resolve(demand.index);
    const auto before = [](const Demand& a, const Demand& b) {
      if (a.draft != b.draft) return a.draft < b.draft;
      return a.formula != b.formula ? a.formula < b.formula : precedes(a.index, b.index);
    };
    std::ranges::sort(demands, before);
    size_t last = 0;
    for (size_t i = 1; i < demands.size(); ++i) {
      if (!before(demands[last], demands[i])) {
        formula_of(demands[i]).fill_same(demands[i].slot, demands[last].slot);
      } else if (++last != i) {
        demands[last] = std::move(demands[i]);
      }
    }
    demands.resize(last + 1);
  }

  // Whether each element of the draft's result needs an element of its own.
  bool covers_result(const Demand& demand) const {
    const StatementDraft& draft = drafts_[demand.draft];
    return demand.formula == StatementDraft::kResult &&
           draft.formulas[StatementDraft::kResult].is_evaluated_at(
               draft.space.points(demand.index)) &&
           !draft.space.overlaps(demand.index);
  }

  bool is_computed_in_place(int id, const std::vector<Demand>& demands) {
    const Term& term = graph_.terms[id];
    if (term.kind == Term::Kind::kPieces) return false;
    const Demand& first = demands.front();
    const bool is_single = demands.size() == 1;
    if (term.kind == Term::Kind::kFold && first.formula == StatementDraft::kResult &&
        !drafts_[first.draft].takes_folds)
      return false;
    if (term.line && (first.formula != StatementDraft::kResult ||
                      !may_take_line(term, first.index, drafts_[first.draft].space)))
      return false;
    // A table cannot be looked up itself, and a gather may take an element many times.
    if (is_looked_up(demands) &&
        (term.is_gather() ||
         (estimates_[id].follows_fold() && evaluations_for(demands) > volume(term.shape))))
      return false;
    if (term.stored && fusion_ == Fusion::kNone)
      return is_single && first.is_whole_result() && covers_result(first);
    if (term.is_pointwise())
      return fusion_ == Fusion::kNone || term.is_field || is_worth_repeating(id, demands);
    if (!is_single) return false;
    return first.is_whole_factor() ? may_join(term, first)
                                   : !drafts_[first.draft].folds() && covers_result(first);
  }

  // Ordering can take two folds apart again only along axes that some factor reads. Along any
  // other, the outer one would run the inner one again and again.
  bool may_join(const Term& fold, const Demand& demand) {
    const StatementDraft& draft = drafts_[demand.draft];
    if (draft.fold != fold.fold) return false;
    return fusion_ == Fusion::kWhole ||
           (draft.takes_folds && !fold.repeats_itself() && !draft.space.overlaps(demand.index) &&
            formula_of(demand).is_evaluated_at(draft.space.points(demand.index)));
  }

  bool is_within_budgets(int id, const std::vector<Demand>& demands, double repeats) {
    if (fusion_ != Fusion::kBounded) return true;
    const Term& term = graph_.terms[id];
    const TermCost& cost = estimates_[id];
    if (cost.is_random && repeats > kMaxRedraws) return false;
    if (term.kind == Term::Kind::kApply && !term.is_field) {
      // A mask is stored at its root or not at all, since its parts are wide integers.
      const double operations = cost.generated && !cost.is_random ? cost.per_element : 1;
      const double weight = flops_per_operation(term.dtype);
      double asked = 0;
      double unfused = 0;
      for (size_t i = 0; i < demands.size(); ++i) {
        if (i > 0 && demands[i].draft != demands[i - 1].draft) asked = unfused = 0;
        const double flops = weight * formula_of(demands[i]).points();
        asked += operations * flops;
        unfused += flops / repeats;
        const WorkBudget& work = drafts_[demands[i].draft].work;
        if (!work.allows(asked, unfused) || !work.has_room_for(graph_, demands[i].index))
          return false;
      }
    }
    return memory_->try_to_dissolve(id);
  }

  double evaluations_for(const std::vector<Demand>& demands) {
    double evaluations = 0;
    for (const Demand& demand : demands) evaluations += formula_of(demand).points();
    return evaluations;
  }

  double most_in_one_draft(const std::vector<Demand>& demands) {
    double most = 0;
    double evaluations = 0;
    for (size_t i = 0; i < demands.size(); ++i) {
      if (i > 0 && demands[i].draft != demands[i - 1].draft) evaluations = 0;
      evaluations += formula_of(demands[i]).points();
      most = std::max(most, evaluations);
    }
    return most;
  }

  // Whether it is a factor of a matrix product, and each of its elements meets many of the other's.
  bool is_widely_used(const Demand& demand) {
    if (!demand.is_whole_factor()) return false;
    const double uses = drafts_[demand.draft].points / formula_of(demand).points();
    return uses >= costs_.stored_factor_uses && formula_of(demand).points() >= 16 * 1024;
  }

  // Dot products take their narrow factors from memory. Narrower weights are still not stored.
  bool is_narrow_factor(int id, const Demand& demand) {
    const Term& term = graph_.terms[id];
    const StatementDraft& draft = drafts_[demand.draft];
    const double bytes = volume(term.shape) * static_cast<double>(item_size(term.narrow_dtype()));
    return (graph_.quantises(term) ||
            (term.rounding == DType::kBFloat16 && demand.is_whole_factor())) &&
           demand.formula != StatementDraft::kResult && bytes <= estimates_[id].source_bytes &&
           draft.points >= costs_.narrow_factor_uses * formula_of(demand).points();
  }

  bool is_worth_repeating(int id, const std::vector<Demand>& demands) {
    const TermCost& cost = estimates_[id];
    if (cost.follows_fold()) return demands.size() == 1 && covers_result(demands.front());
    if (std::ranges::any_of(demands,
                            [&](const Demand& each) { return is_narrow_factor(id, each); }))
      return false;
    const Term& term = graph_.terms[id];
    const bool converts_a_load = term.kind == Term::Kind::kCast && cost.per_element <= kLoadWeight;
    const bool is_hidden = demands.size() == 1 &&
                           demands.front().formula == StatementDraft::kResult &&
                           cost.per_element <= costs_.hidden_weight;
    if (cost.generated || converts_a_load || is_hidden) return true;
    // Such as a layer norm before a wide product. Weights are never stored in a wider form.
    const auto is_repacked = [&](const Demand& demand) { return is_widely_used(demand); };
    if (cost.reads_fold && std::ranges::any_of(demands, is_repacked)) return false;
    return demands.size() <= kMaxRepeats &&
           is_cheaper_to_repeat(cost.per_element, volume(term.shape), evaluations_for(demands),
                                costs_);
  }

  void store_in_temporary(int id, std::vector<Demand>& demands) {
    const Term& term = graph_.terms[id];
    const int buffer = add_temporary(term);
    load(term, buffer, demands);
    const int draft =
        add_draft({term.shape, identity_access(buffer, term.shape), position_of_term(id)});
    drafts_[draft].readable = true;
    expand(id, {.draft = draft, .index = identity_access(id, term.shape)});
  }

  // Where a draft does nothing but copy all of the term, computes the term there instead, and has
  // the other users read what it writes.
  bool store_in_result(int id, std::vector<Demand>& demands) {
    const Term& term = graph_.terms[id];
    const auto writer = std::ranges::find_if(demands, [&](const Demand& demand) {
      const StatementDraft& draft = drafts_[demand.draft];
      return draft.movable && (draft.readable || demands.size() == 1) && copies_all(term, demand);
    });
    if (writer == demands.end()) return false;
    const OpenLayout& home = graph_.buffers[drafts_[writer->draft].output.buffer].layout;
    if (term.accumulates && !holds_exactly(home, term)) return false;
    for (const Piece& piece : term.pieces) {
      LoopSpace space(piece.shape);
      if (!locate(*writer, space, piece.place)) return false;
    }
    std::vector<std::pair<const Demand*, Access>> reads;
    for (const Demand& demand : demands) {
      if (&demand == &*writer) continue;
      std::optional<Access> read = locate(*writer, drafts_[demand.draft].space, demand.index);
      if (!read) return false;
      reads.emplace_back(&demand, std::move(*read));
    }
    for (auto& [demand, read] : reads) {
      formula_of(*demand).fill_load(demand->slot, std::move(read), term.dtype);
    }
    drafts_[writer->draft].position = position_of_term(id);
    expand(id, *writer);
    return true;
  }

  bool copies_all(const Term& term, const Demand& demand) {
    return demand.is_whole_result() && covers_result(demand) &&
           formula_of(demand).is_evaluated_at(Points(term.shape)) && demand.index.start.empty() &&
           demand.index.lookups.empty();
  }

  // Where `writer` puts the elements of its term that `index` names.
  std::optional<Access> locate(const Demand& writer, LoopSpace& space, const Access& index) {
    const std::optional<Access> loops = space.solve(writer.index, index);
    if (!loops) return std::nullopt;
    StatementDraft& draft = drafts_[writer.draft];
    draft.space.resolve(draft.output);
    return compose(*loops, draft.output);
  }

  // A user whose loops cannot be refined to the merged axes reads them from a copy.
  void place_merge(int id, std::vector<Demand>& demands) {
    const Term& term = graph_.terms[id];
    const Piece& source = term.pieces[0];
    std::vector<Demand> unmet;
    for (Demand& demand : demands) {
      if (const auto index = drafts_[demand.draft].space.solve(source.place, demand.index)) {
        drafts_[demand.draft].work.remove_operand(demand.index);
        demand.index = compose(*index, term.operands[0]);
        await(std::move(demand));
      } else {
        unmet.push_back(std::move(demand));
      }
    }
    if (unmet.empty()) return;
    StatementDraft draft(source.shape, source.place, position_of_term(id));
    draft.output.buffer = add_temporary(term);
    draft.readable = true;
    draft.origin = term.origin;
    load(term, draft.output.buffer, unmet);
    await({.draft = add_draft(std::move(draft)), .index = term.operands[0]});
  }

  int add_dense(DType dtype, const Sizes& shape) {
    graph_.buffers.push_back({.layout = dense_layout(dtype, shape)});
    return static_cast<int>(graph_.buffers.size()) - 1;
  }

  void place_check(int id) {
    const Term& term = graph_.terms[id];
    const Term& source = graph_.terms[term.operands[0].buffer];
    Check check = term.check.value();
    check.indices = term.operands[0];
    check.indices.buffer = source.buffer;
    if (source.kind != Term::Kind::kBuffer || graph_.buffers[source.buffer].is_index) {
      check.indices = identity_access(add_dense(term.dtype, term.shape), term.shape);
      const int draft = add_draft({term.shape, check.indices, position_of_term(id)});
      await({.draft = draft, .index = term.operands[0]});
    }
    if (!check.indices.start.empty()) check.indices.start.resize(source.shape.size());
    calls_.emplace_back(position_of_term(id), std::move(check));
  }

  void place_call(int id, std::vector<Demand>& demands) {
    const Term& term = graph_.terms[id];
    Call call = {.op = term.op, .output = {add_dense(term.dtype, term.shape)}};
    load(term, call.output.buffer, demands);
    for (size_t i = 0; i < term.operands.size(); ++i) {
      const Sizes& shape = term.pieces[i].shape;
      const int buffer = add_dense(graph_.terms[term.operands[i].buffer].dtype, shape);
      call.inputs.push_back({buffer});
      if (volume(shape) == 0) continue;
      const int draft = add_draft({shape, identity_access(buffer, shape), position_of_term(id)});
      await({.draft = draft, .index = term.operands[i]});
    }
    calls_.emplace_back(position_of_term(id), std::move(call));
  }

  void expand(int id, const Demand& demand, double repeats = 1) {
    const Term& term = graph_.terms[id];
    StatementDraft& draft = drafts_[demand.draft];
    if (draft.origin < 0 || (term.kind == Term::Kind::kFold && !draft.folds()))
      draft.origin = term.origin;
    WorkBudget& work = draft.work;
    work.remove_operand(demand.index);
    work.expect_fold(estimates_[id].fold_operations);
    const double flops = flops_per_operation(term.dtype) * formula_of(demand).points();
    // Beside a draw, the arithmetic on its counter is not felt.
    const double operations =
        term.mode == Pointwise::kRandomBits ? weight_of(term.mode, costs_) : 1;
    if (term.kind == Term::Kind::kApply && !term.is_field)
      work.spend(operations * flops, operations * flops / repeats);
    if (term.kind == Term::Kind::kFold) return expand_fold(term, demand);
    if (term.kind == Term::Kind::kPieces) return expand_pieces(term, demand);
    FormulaDraft& formula = formula_of(demand);
    ExprNode node = {.kind = ExprNode::Kind::kConstant,
                     .dtype = term.dtype,
                     .mode = term.mode,
                     .bits = term.bits};
    if (term.kind == Term::Kind::kCast) node.kind = ExprNode::Kind::kCast;
    if (term.kind == Term::Kind::kApply) node.kind = ExprNode::Kind::kApply;
    int slot = demand.slot;
    if (term.rounding) {
      node.args[0] = formula.open_slot();
      formula.fill(std::exchange(slot, node.args[0]), node);
      node.dtype = *term.rounding;
    }
    for (size_t i = 0; i < term.operands.size(); ++i) {
      node.args[i] = formula.open_slot();
      await({demand.draft, demand.formula, node.args[i], compose(demand.index, term.operands[i])});
    }
    formula.fill(slot, node);
  }

  void expand_fold(const Term& term, const Demand& demand) {
    StatementDraft& draft = drafts_[demand.draft];
    if (demand.formula == StatementDraft::kResult)
      formula_of(demand).fill_folded(demand.slot, term.dtype);
    draft.fold = term.fold;
    Access loops = demand.index;
    int dim = static_cast<int>(term.shape.size());
    for (Size extent : term.folded) loops.motions.push_back({draft.space.add_axis(extent), dim++});
    draft.points = draft.space.points(loops).estimate;
    std::vector<Access> factors;
    factors.reserve(term.operands.size());
    for (const Access& operand : term.operands) factors.push_back(compose(loops, operand));
    int formula = static_cast<int>(draft.formulas.size());
    draft.add_fold(demand.formula, factors);
    if (term.line) draft.line = line_in(term, loops);
    if (term.line || (fusion_ != Fusion::kWhole && term.repeats_itself()))
      draft.takes_folds = false;
    for (Access& index : factors)
      await({.draft = demand.draft, .formula = formula++, .index = std::move(index)});
  }

  // The demand's own draft stays blank: a draft for each piece takes its place.
  void expand_pieces(const Term& term, const Demand& demand) {
    for (size_t i = 0; i < term.pieces.size(); ++i) {
      const Piece& piece = term.pieces[i];
      StatementDraft draft(piece.shape, {}, drafts_[demand.draft].position);
      draft.output = locate(demand, draft.space, piece.place).value();
      if (i > 0 || !term.overlapping) draft.origin = term.origin;
      draft.movable = i == 0 || !term.overlapping;
      // The readers of a small piece would keep all of a large buffer alive.
      const OpenLayout& home = graph_.buffers[draft.output.buffer].layout;
      draft.readable = drafts_[demand.draft].readable && !term.overlapping &&
                       holds_exactly(home, term) && 2 * volume(piece.shape) >= volume(home.shape);
      draft.accumulates = i > 0 && term.accumulates;
      if (draft.accumulates) draft.fold = term.fold;
      draft.takes_folds = !draft.accumulates && !may_repeat(draft.output);
      await({.draft = add_draft(std::move(draft)), .index = term.operands[i]});
    }
  }

  TermGraph graph_;
  const Costs& costs_;
  std::vector<TermCost> estimates_;
  std::vector<std::vector<Demand>> demands_;
  std::deque<StatementDraft> drafts_;
  std::vector<std::pair<int, Step>> calls_;  // And checks, with their positions, the last first.
  Fusion fusion_;
  std::optional<MemoryBudget> memory_;
};

}  // namespace

Program fuse_terms(TermGraph graph, Fusion fusion, const Costs& costs) {
  return Placer(std::move(graph), fusion, costs).run();
}

}  // namespace einjit::jit
