#include "ops/rolling/roll.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "ops/ops.h"
#include "ops/rolling/body.h"
#include "ops/rolling/runs.h"
#include "ops/transform.h"

namespace einjit {
namespace rolling {
namespace {

// Runs that turn out not to be loops may cost so many passes over the graph.
constexpr int64_t kMostPasses = 32;

// Histories and lists are copied on their way out and in. Large ones take a longer loop to pay.
bool is_worth_rolling(const Timeline& timeline, const Turns& turns, int least_nodes) {
  constexpr double kLargeBytes = 1 << 22;
  constexpr int kLonger = 20;
  const Run& run = turns.run;
  double bytes = 0;
  for (const int position : turns.histories) bytes += timeline.bytes_at(run.start + position);
  for (const std::vector<ValueId>& list : turns.lists) {
    if (const int place = timeline.places[list[0]]; place >= 0) bytes += timeline.bytes_at(place);
  }
  return bytes * run.turns < kLargeBytes || run.turns * run.period >= kLonger * least_nodes;
}

std::vector<Turns> find_loops(const Timeline& timeline, int least_nodes) {
  // The turns to leave out at the start and at the end.
  constexpr auto kTrims = std::to_array<std::pair<int, int>>(
      {{0, 0}, {1, 0}, {0, 1}, {1, 1}, {2, 1}, {2, 2}, {3, 3}, {kMaxLag, kMaxLag}});
  std::vector<Turns> loops;
  std::vector<bool> is_taken(timeline.size());
  int64_t allowance = kMostPasses * timeline.size();
  for (const Run& found : find_runs(timeline, least_nodes)) {
    if (is_taken[found.place(found.turns / 2, 0)]) continue;
    const Run whole = with_whole_turns(timeline, found, is_taken);
    for (const auto& [first, last] : kTrims) {
      const Run run = {whole.place(first, 0), whole.period, whole.turns - first - last};
      if (run.turns < 3 || 2 * run.turns * run.period < least_nodes || allowance < 0) break;
      if (std::optional<Turns> turns = follow_turns(timeline, run)) {
        std::fill(is_taken.begin() + run.start, is_taken.begin() + run.end(), true);
        if (is_worth_rolling(timeline, *turns, least_nodes)) loops.push_back(std::move(*turns));
        break;
      }
      allowance -= run.end() - run.start;
    }
  }
  std::ranges::sort(loops, {}, [](const Turns& turns) { return turns.run.start; });
  return loops;
}

class Roller {
 public:
  Roller(const Timeline& timeline, std::vector<Turns> loops, int least_nodes)
      : timeline_(timeline),
        graph_(timeline.graph),
        loops_(std::move(loops)),
        least_nodes_(least_nodes),
        copies_(graph_.nodes.size(), kNoValue) {}

  Graph roll() {
    result_ = {.name = graph_.name, .dtype = graph_.dtype};
    for (const ValueId input : graph_.inputs) result_.inputs.push_back(copy_of(input));
    for (int place = 0; place < timeline_.size(); ++place) {
      if (rolled_.size() < loops_.size() && loops_[rolled_.size()].run.start == place) {
        place = add_loop(loops_[rolled_.size()]) - 1;
      } else {
        add_node(timeline_.values[place]);
      }
    }
    result_.outputs = copies_of(graph_.outputs);
    result_.output_has_grad = graph_.output_has_grad;
    return simplify(result_);
  }

 private:
  struct Rolled {
    ValueId result = kNoValue;
    ops::Repeat::Form form;
    std::vector<ValueId> histories;
  };

  // Where a value lies in a loop that has been added.
  struct Moment {
    size_t loop = 0;
    int turn = 0;
    int position = 0;
  };

  struct Row {
    ValueId history = kNoValue;
    int turn = 0;
    const Op* shuffle = nullptr;  // What the row passes through, if anything.
  };

  template <class Parameters>
  ValueId add(Parameters op, std::vector<ValueId> inputs) {
    return result_.add(ops::make(std::move(op)), std::move(inputs));
  }
  ValueId integers(const Dims& values) { return add(ops::Constant{Tensor::vector_of(values)}, {}); }

  void add_node(ValueId id) {
    const Node& node = graph_.nodes[id];
    const auto* concat = ops::as<ops::Concat>(*node.op);
    copies_[id] = result_.add(
        node.op, concat != nullptr ? joined_rows(node, concat->axis) : copies_of(node.inputs),
        node.origin);
  }

  std::vector<ValueId> copies_of(std::vector<ValueId> values) {
    for (ValueId& value : values) value = copy_of(value);
    return values;
  }

  ValueId copy_of(ValueId id) {
    if (copies_[id] != kNoValue) return copies_[id];
    const std::optional<Moment> moment = moment_of(id);
    copies_[id] = moment ? left_by_loop(*moment) : result_.add(graph_.nodes[id].op, {});
    return copies_[id];
  }

  std::optional<Moment> moment_of(ValueId id) const {
    const int place = timeline_.places[id];
    const auto loop = std::ranges::upper_bound(loops_, place, {},
                                               [](const Turns& turns) { return turns.run.end(); });
    if (loop == loops_.end() || place < loop->run.start) return std::nullopt;
    const auto [turn, position] = std::div(place - loop->run.start, loop->run.period);
    return Moment{static_cast<size_t>(loop - loops_.begin()), turn, position};
  }

  ValueId left_by_loop(const Moment& moment) {
    const Turns& turns = loops_[moment.loop];
    const Turns::Position& own = turns.positions[moment.position];
    if (own.is_invariant) return copies_[timeline_.values[turns.run.place(0, moment.position)]];
    const auto& [result, form, histories] = rolled_.at(moment.loop);
    if (own.history) {
      return add(ops::Subtensor{{{.axis = 0, .has_index = true}}},
                 {histories[*own.history], integers({moment.turn})});
    }
    const int state = own.state.value();
    return add(ops::Unpack{form.offset_of_kept(state, turns.run.turns - 1 - moment.turn),
                           form.outputs[state].dtype, form.outputs[state].shape},
               {result});
  }

  // Gives the place after it.
  int add_loop(const Turns& turns) {
    const Run& run = turns.run;
    for (int position = 0; position < run.period; ++position) {
      if (turns.positions[position].is_invariant) add_node(timeline_.values[run.start + position]);
    }
    const Body body = body_of(timeline_, turns);
    // Its turns are many times more.
    std::optional<Graph> nested = roll_loops(body.graph, body.inputs, least_nodes_ / 2);
    ops::Repeat repeat = {
        .body = std::make_shared<const Graph>(nested ? std::move(*nested) : simplify(body.graph)),
        .turns = run.turns,
        .tables = static_cast<int>(turns.tables.size()),
        .lists = static_cast<int>(turns.lists.size())};
    std::vector<ValueId> inputs;
    std::vector<const ValueInfo*> infos;
    const auto pass = [&](ValueId value) {
      inputs.push_back(copy_of(value));
      infos.push_back(&timeline_.infos[value]);
    };
    for (const Turns::State& state : turns.states) {
      repeat.lags.push_back(std::ssize(state.earlier));
      repeat.kept.push_back(state.kept);
      std::ranges::for_each(state.earlier, pass);
    }
    std::ranges::for_each(turns.fixed, pass);
    std::vector<ValueInfo> tables;
    tables.reserve(turns.tables.size());
    for (const Tensor& table : turns.tables) {
      inputs.push_back(add(ops::Constant{table}, {}));
      infos.push_back(&tables.emplace_back(info_of(table)));
    }
    for (const std::vector<ValueId>& list : turns.lists) std::ranges::for_each(list, pass);
    Rolled rolled = {result_.add(ops::make(repeat), inputs, timeline_.node_at(run.start).origin),
                     repeat.form_for(infos)};
    for (size_t i = turns.states.size(); i < rolled.form.outputs.size(); ++i) {
      Dims shape = rolled.form.outputs[i].shape;
      shape.insert(shape.begin(), run.turns);
      rolled.histories.push_back(
          add(ops::Unpack{rolled.form.offsets[i], rolled.form.outputs[i].dtype, shape},
              {rolled.result}));
    }
    rolled_.push_back(std::move(rolled));
    return run.end();
  }

  std::optional<Row> row_of(ValueId id) const {
    const Node& node = graph_.nodes[id];
    const bool is_shuffled = node.op->kind() == OpKind::kDimshuffle && !moment_of(id);
    const std::optional<Moment> moment = moment_of(is_shuffled ? node.inputs[0] : id);
    if (!moment || moment->loop >= rolled_.size()) return std::nullopt;
    const std::optional<int> history = loops_[moment->loop].positions[moment->position].history;
    if (!history) return std::nullopt;
    return Row{rolled_[moment->loop].histories[*history], moment->turn,
               is_shuffled ? node.op.get() : nullptr};
  }

  // A Concat's operands, with one slice of a history for each stretch of its rows.
  std::vector<ValueId> joined_rows(const Node& node, int written_axis) {
    std::vector<ValueId> parts;
    for (size_t first = 0, end = 1; first < node.inputs.size(); first = end++) {
      const ValueId value = node.inputs[first];
      const std::optional<Row> row = row_of(value);
      for (; row && end < node.inputs.size(); ++end) {
        const std::optional<Row> next = row_of(node.inputs[end]);
        if (!next || next->history != row->history || next->shuffle != row->shuffle ||
            std::cmp_not_equal(next->turn - row->turn, end - first))
          break;
      }
      const Dims shape = timeline_.infos[value].shape;
      if (!row || end == first + 1 || shape.empty()) {
        end = first + 1;
        parts.push_back(copy_of(value));
        continue;
      }
      parts.push_back(rows_along(*row, static_cast<int64_t>(end - first), shape,
                                 ops::normalize_axis(written_axis, shape.size())));
    }
    return parts;
  }

  ValueId rows_along(const Row& first, int64_t count, Dims shape, int axis) {
    const ValueId rows =
        add(ops::Subtensor{{ops::range_on(0)}},
            {first.history, integers({first.turn}), integers({first.turn + count})});
    std::vector<int> pattern = first.shuffle != nullptr
                                   ? ops::as<ops::Dimshuffle>(*first.shuffle)->pattern
                                   : ops::all_axes(shape.size());
    for (int& each : pattern) each = ops::past_batch(each);
    pattern.insert(pattern.begin() + axis, 0);
    shape[axis] *= count;
    return add(ops::Reshape{}, {add(ops::Dimshuffle{pattern}, {rows}), integers(shape)});
  }

  const Timeline& timeline_;
  const Graph& graph_;
  std::vector<Turns> loops_;
  int least_nodes_;
  std::vector<ValueId> copies_;
  std::vector<Rolled> rolled_;
  Graph result_;
};

}  // namespace
}  // namespace rolling

std::optional<Graph> roll_loops(const Graph& graph, std::span<const ValueInfo> inputs,
                                int least_nodes) {
  if (std::ssize(graph.nodes) < least_nodes) return std::nullopt;
  const rolling::Timeline timeline(graph, inputs);
  std::vector<rolling::Turns> loops = rolling::find_loops(timeline, least_nodes);
  if (loops.empty()) return std::nullopt;
  return rolling::Roller(timeline, std::move(loops), least_nodes).roll();
}

}  // namespace einjit
