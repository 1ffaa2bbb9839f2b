#include <algorithm>
#include <iterator>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "core/interrupt.h"
#include "jit/ir/work.h"
#include "jit/loops/chain.h"
#include "jit/loops/masks.h"
#include "jit/loops/slicer.h"

namespace einjit::jit {
namespace {

constexpr int64_t kFewestKeys = 256;
constexpr size_t kMostAttentionSteps = 16;
constexpr int kFarthestAttentionStep = 96;
// Looking at the masks and the operands may prove to be in vain.
constexpr double kFlopsPerByteLookedAt = 16;

// A product, and all that follows from it until the keys' axis is folded away.
std::vector<int> steps_along(const Program& program, const BufferUses& uses, int product,
                             int key_axis) {
  std::vector<int> members;
  std::map<int, int> key_dims;  // Per buffer that the members write; -1 if it has none.
  for (int step = product, last = product; step <= last; ++step) {
    bool follows = step == product;
    int axis = follows ? key_axis : -1;
    for_each_use(program.steps[step], [&](const Access& access, bool) {
      if (!key_dims.contains(access.buffer)) return;
      follows = true;
      const auto motion = std::ranges::find(access.motions, key_dims[access.buffer], &Motion::dim);
      if (motion != access.motions.end()) axis = motion->axis;
    });
    if (!follows) continue;
    if (!program.is_statement(step) || members.size() == kMostAttentionSteps) return {};
    members.push_back(step);
    const Access& output = program.statement(step).output;
    const auto motion = std::ranges::find(output.motions, axis, &Motion::axis);
    key_dims[output.buffer] = motion == output.motions.end() ? -1 : motion->dim;
    if (motion != output.motions.end()) last = std::max(last, uses.last(output.buffer));
    if (last > product + kFarthestAttentionStep) return {};
  }
  return members;
}

// Whether the members may all run where the last one stands.
bool may_run_together(const Program& program, const BufferUses& uses,
                      const std::vector<int>& members) {
  return std::ranges::all_of(members, [&](int step) {
    const Statement& statement = program.statement(step);
    const int result = statement.output.buffer;
    bool may = !statement.line && !scatters(statement) &&
               (step == members.back() ||
                (uses.writers[result].size() == 1 && !program.buffers[result].is_updated));
    for_each_read(statement, [&](const Access& read) {
      may = may && !uses.is_written_between(read.buffer, step, members.back());
    });
    return may;
  });
}

// Whether only the group's own temporaries hold the axis, each use running through it alike.
bool is_private_axis(const Group& group, int axis) {
  for (int member = 0; member < group.size(); ++member) {
    for (int own = group.own_axis(member, axis) + 1;
         own < std::ssize(group.statement(member).extents); ++own) {
      if (group.axis_of(member, own) == axis) return false;
    }
  }
  return std::ranges::all_of(group.written(), [&](const auto& entry) {
    const Group::Written& buffer = entry.second;
    const auto dims = std::ranges::count(buffer.dim_axes, axis);
    return (dims == 0 || (dims == 1 && buffer.is_own)) &&
           std::ranges::all_of(buffer.uses, [&](const Group::Use& use) {
             const int own = group.own_axis(use.member, axis);
             const auto looks_along = [&](const Lookup& lookup) {
               return moves(lookup.table, own);
             };
             return std::ranges::count(use.access->motions, own, &Motion::axis) == dims &&
                    std::ranges::none_of(use.access->lookups, looks_along);
           });
  });
}

bool sums_products_along(const Group& group, int axis) {
  for (int member = 0; member < group.size(); ++member) {
    const Statement& statement = group.statement(member);
    const int own = group.own_axis(member, axis);
    if (statement.factors.size() == 2 && own >= 0 && !moves(statement.output, own)) return true;
  }
  return false;
}

struct Attention {
  Chain chain;
  int key_axis = 0;
  std::vector<Need> needs;

  bool is_worth_looking() const {
    const Group& group = chain.group;
    double flops = 0;
    for (int member = 0; member < group.size(); ++member)
      flops += flops_of(group.statement(member));
    double bytes = 0;
    for (const Need& need : needs) {
      for (const Access& input : need.formula.inputs) {
        const Buffer& buffer = group.program().buffers[input.buffer];
        if (buffer.is_index) continue;
        bytes +=
            (need.is_mask ? 2 : 1) * bytes_touched(group.statement(need.member), input, buffer);
      }
    }
    return !needs.empty() && kFlopsPerByteLookedAt * bytes <= flops;
  }

  bool moves_need(const Need& need, int axis) const {
    return std::ranges::count(axes_of(need.formula), chain.group.own_axis(need.member, axis)) > 0;
  }

  // The share of the work that is left, if the mask is a triangle over its longest other axis.
  double share_left(const std::vector<Cut>& cuts) const {
    int rows = -1;
    for (const int axis : chain.axes) {
      const auto is_moved = [&](const Need& need) {
        return need.is_mask && moves_need(need, axis);
      };
      if (std::ranges::any_of(needs, is_moved) &&
          (rows < 0 || chain.extent(axis) > chain.extent(rows)))
        rows = axis;
    }
    const auto cut = std::ranges::find(cuts, rows, &Cut::axis);
    if (cut == cuts.end()) return 1;
    return 0.5 + (0.5 * static_cast<double>(cut->slice) / static_cast<double>(chain.extent(rows)));
  }
};

std::optional<Attention> attention_from(const Program& program, const BufferUses& uses, int step) {
  if (!program.is_statement(step)) return std::nullopt;
  const Statement& product = program.statement(step);
  if (product.factors.size() != 2 || !folds(product)) return std::nullopt;
  for (const Motion& motion : product.output.motions) {
    const int64_t keys = product.extents[motion.axis].most();
    if (keys < kFewestKeys || keys >= std::numeric_limits<int32_t>::max()) continue;
    std::vector<int> members = steps_along(program, uses, step, motion.axis);
    if (members.size() < 2 || !may_run_together(program, uses, members)) continue;
    Attention found = {Chain(program, uses, std::move(members))};
    const Group& group = found.chain.group;
    found.key_axis = group.axis_of(0, motion.axis);
    if (found.chain.axes.empty() || !sums_products_along(group, found.key_axis) ||
        !is_private_axis(group, found.key_axis))
      continue;
    found.needs = needs_along(group, found.key_axis);
    if (found.is_worth_looking()) return found;
  }
  return std::nullopt;
}

// Each has a body to compile. They lie just past round numbers, since a slice needs one position
// more than its mask leaves.
Dims lengths_below(int64_t extent) {
  constexpr int64_t kUnit = 64;
  constexpr int64_t kPast = 16;
  const int64_t longest_step = round_up(ceil_div(extent, 16), kUnit);
  Dims lengths;
  for (int64_t length = kUnit; 16 * (length + kPast) <= 15 * extent;
       length += std::clamp(length / 2 / kUnit * kUnit, kUnit, longest_step))
    lengths.push_back(length + kPast);
  return lengths;
}

class KeySkipper {
 public:
  KeySkipper(Program& program, const Planning& planning)
      : program_(program), uses_(program), planning_(planning) {}

  void run() {
    std::vector<Attention> found;
    for (int step = static_cast<int>(program_.steps.size()) - 2; step >= 0; --step) {
      check_interrupt();
      std::optional<Attention> attention = attention_from(program_, uses_, step);
      if (!attention) continue;
      // Two that overlap might have to wait for each other.
      const std::vector<int>& members = attention->chain.group.members();
      if (found.empty() || members.back() < found.back().chain.group.members().front())
        found.push_back(std::move(*attention));
    }
    if (found.empty()) return;
    schedule_steps(program_, planning_.roughly());
    std::map<int, std::vector<Step>> replacements;
    for (auto each = found.rbegin(); each != found.rend(); ++each) {
      std::vector<Step> steps = steps_for(*each);
      if (steps.empty()) continue;
      for (const int member : each->chain.group.members()) replacements[member];
      replacements[each->chain.group.members().back()] = std::move(steps);
    }
    for (int index = 0; Step& step : std::exchange(program_.steps, {})) {
      const auto replacement = replacements.find(index++);
      if (replacement == replacements.end()) {
        program_.steps.push_back(std::move(step));
      } else {
        std::ranges::move(replacement->second, std::back_inserter(program_.steps));
      }
    }
  }

 private:
  // The statements that fill the span's tables, and then the loop.
  std::vector<Step> steps_for(Attention& attention) {
    Chain& chain = attention.chain;
    const Apart apart = cost_apart(chain, planning_);
    std::vector<LoopOption> options;
    add_loop_options(chain, apart, planning_, options);
    if (options.empty()) return {};
    for (LoopOption& option : options)
      option.gain =
          apart.cycles - ((apart.cycles - option.gain) * attention.share_left(option.cuts));
    const LoopOption& picked = pick_option(options, chain.group, planning_);

    const Size keys = chain.group.extents()[attention.key_axis];
    Loop::Span span = {.extent = keys, .lengths = lengths_below(keys.most())};
    for (int member = 0; member < chain.group.size(); ++member)
      span.statement_axis.push_back(chain.group.own_axis(member, attention.key_axis));
    std::vector<Step> steps;
    for (const Need& need : attention.needs) {
      // What is no mask needs all positions, from either end.
      for (const int direction : {1, -1}) {
        std::vector<Access>& tables = direction > 0 ? span.from_start : span.from_end;
        Access table = table_for(attention, need, picked.cuts, need.is_mask ? direction : 0, steps);
        if (std::ranges::count(tables, table) == 0) tables.push_back(std::move(table));
      }
    }
    Loop loop = picked.loop(*planning_.target);
    loop.span = std::move(span);
    schedule_loop(loop, planning_);
    steps.emplace_back(std::move(loop));
    return steps;
  }

  // Each position's count from one end, where the need is true, and elsewhere 0.
  Formula counts_where(Formula need, int key_axis, Size keys, int direction) {
    const auto [entry, is_new] = counts_.try_emplace(keys.identity(), program_.buffers.size());
    if (is_new) {
      program_.buffers.push_back({.role = Buffer::Role::kConstant,
                                  .layout = dense_layout(DType::kInt32, Sizes{keys + 1}),
                                  .is_index = true,
                                  .traits = {.locality = Locality::kNear}});
    }
    Access counts = {.buffer = entry->second, .start = {direction > 0 ? Size(1) : keys}};
    if (direction != 0) counts.motions.push_back({key_axis, 0, direction});
    Expr& expr = need.expr;
    const int condition = expr.root();
    const int count = expr.load(static_cast<int>(need.inputs.size()), DType::kInt32);
    const int zero = expr.add({.kind = ExprNode::Kind::kConstant, .dtype = DType::kInt32});
    expr.apply(Pointwise::kWhere, DType::kInt32, condition, count, zero);
    need.inputs.push_back(std::move(counts));
    return need;
  }

  // Adds the statement that fills it to `steps`, unless an earlier layer's serves.
  Access table_for(const Attention& attention, const Need& need, const std::vector<Cut>& cuts,
                   int direction, std::vector<Step>& steps) {
    const Group& group = attention.chain.group;
    const Statement& member = group.statement(need.member);
    Statement filling = {
        .factors = {counts_where(need.formula, group.own_axis(need.member, attention.key_axis),
                                 group.extents()[attention.key_axis], direction)},
        .fold = Fold::kMax,
        .origin = member.origin};
    Access table;
    Sizes shape;
    for (int axis = 0; axis < std::ssize(cuts); ++axis) {
      if (!attention.moves_need(need, cuts[axis].axis)) continue;
      const int dim = static_cast<int>(shape.size());
      table.motions.push_back({axis, dim});
      filling.output.motions.push_back({group.own_axis(need.member, cuts[axis].axis), dim});
      shape.push_back(group.extents()[cuts[axis].axis]);
    }
    keep_axes(filling, member.extents, axes_of(filling.factors[0]));

    filling.output.buffer = filling.factors[0].inputs.back().buffer;  // Until the table exists.
    Likeness likeness(program_.buffers);
    likeness.add_statement(filling).add(likeness.buffers());
    for (const int buffer : likeness.buffers())
      likeness.add(writes_before(buffer, group.members().back()));
    const auto [entry, is_new] = tables_.try_emplace(likeness.bytes(), program_.buffers.size());
    table.buffer = filling.output.buffer = entry->second;
    if (is_new) {
      program_.buffers.push_back({.layout = dense_layout(DType::kInt32, shape),
                                  .traits = {.locality = Locality::kNear, .aligned = true}});
      steps.emplace_back(std::move(filling));
    }
    return table;
  }

  int64_t writes_before(int buffer, int step) const {
    if (buffer >= std::ssize(uses_.writers)) return 0;
    return std::ranges::lower_bound(uses_.writers[buffer], step) - uses_.writers[buffer].begin();
  }

  Program& program_;
  BufferUses uses_;
  const Planning& planning_;
  std::map<std::pair<int64_t, int>, int> counts_;  // Per extent, a buffer of indices.
  std::map<std::string, int> tables_;
};

}  // namespace

void skip_masked_keys(Program& program, const Planning& planning) {
  if (program.steps.size() > 2) KeySkipper(program, planning).run();
}

}  // namespace einjit::jit
