#pragma once

#include <vector>

#include "jit/ir/request.h"
#include "jit/lower/terms.h"
#include "jit/target/costs.h"

// The phases of `lower_graph`, in order.
namespace einjit::jit {

// `values` is what inference knows of the graph's nodes.
TermGraph lower_to_terms(const Graph& graph, const std::vector<ValueInfo>& values,
                         const PlanRequest& request);

// What it takes to compute an element of a term from values in memory.
struct TermCost {
  double per_element = 0;
  // When it is pointwise work on a fold that serves nothing else, and so belongs in that fold's
  // epilogue: the fold's operations. Otherwise 0.
  double fold_operations = 0;
  // It is a mask or the like, made of indices, constants and seeds by a few simple ops.
  bool generated = false;
  bool is_random = false;   // Generated, and from random bits.
  bool reads_fold = false;  // Stored or not.

  double source_bytes = 0;  // Of the largest buffer or fold that it is computed from.

  bool follows_fold() const { return fold_operations > 0; }
};
std::vector<TermCost> estimate_costs(const TermGraph& graph, const Costs& costs);

enum class Fusion : uint8_t {
  kNone,
  kBounded,  // Within the budgets of budget.h.
  kWhole,    // An einsum is one statement, in whatever order its graph multiplies.
};

// Decides which terms are stored, and writes a statement for each with all else folded into it.
Program fuse_terms(TermGraph graph, Fusion fusion, const Costs& costs);

// A sort that is stored keeps only the ranks that are read: sorting and slicing becomes selecting.
void trim_sorts(Program& program);

// A temporary that is mostly one copy, as a roll or a padding is, is not made if all its readers
// are pointwise. They are cut where its pieces meet, and read from where those came from.
void read_through_pieces(Program& program);

// Where a buffer starts as a copy of a temporary, the two share their memory, and what later writes
// would hide from its readers is saved, if that is little. Updates then cost what they touch.
void write_in_place(Program& program);

// A call reads a dense input or another call's result, and writes a dense result, where it lies.
void bypass_call_copies(Program& program, const PlanRequest& request);

// Makes each output that updates an input safe to share that input's memory. The copy that it
// starts as goes, and what its writes would hide from the input's readers is saved.
void update_inputs(Program& program, const PlanRequest& request);

// Where a buffer is copied or filled, and then mostly overwritten, only the frame is written first.
void trim_overwritten(Program& program);

// Sums windows of three taps in about half the products, where that saves time. The rounding error
// about doubles, and a NaN or an infinity spoils up to eight neighbouring results in place of
// three.
void apply_winograd(Program& program, const Costs& costs);

// Splits the dimensions of temporaries along which a statement runs several loops.
void refine_temporaries(Program& program);

// Restates integer arithmetic in int32 wherever the values are sure to fit, as those made of
// indices and small constants do. It then takes no more room in a vector than float32, and never
// wraps.
void narrow_integers(Program& program);

}  // namespace einjit::jit
