#include "ops/rolling/turns.h"

#include <algorithm>
#include <cstring>

#include "core/interrupt.h"
#include "ops/ops.h"

namespace einjit::rolling {
namespace {

using Source = Turns::Source;
using Operands = std::vector<ValueId>;  // One for each turn.

// Fewer turns on arrays of their own are a network's layers, which fuse better one by one.
constexpr int kLeastTurnsWithLists = 64;
// A history that is mostly unread may take this much.
constexpr double kSmallHistoryBytes = 1 << 20;

size_t bytes_in(const Tensor& tensor) { return tensor.size() * item_size(tensor.dtype); }

bool hold_the_same(const Tensor& a, const Tensor& b) {
  return a.dtype == b.dtype && a.shape == b.shape &&
         (a.data == b.data || std::memcmp(a.data.get(), b.data.get(), bytes_in(a)) == 0);
}

// The index of the item, which is added if it is new.
template <class Item, class Equal = std::equal_to<>>
int index_in(std::vector<Item>& items, Item item, Equal equal = {}) {
  const auto found = std::ranges::find_if(items, [&](const Item& x) { return equal(x, item); });
  const auto index = static_cast<int>(found - items.begin());
  if (found == items.end()) items.push_back(std::move(item));
  return index;
}

class Follower {
 public:
  Follower(const Timeline& timeline, const Run& run)
      : timeline_(timeline), infos_(timeline.infos), run_(run) {
    turns_.run = run;
    turns_.positions.resize(run.period);
  }

  std::optional<Turns> follow() {
    bool computes = false;
    for (int position = 0; position < run_.period; ++position) {
      check_interrupt();
      if (!follow_operands(position)) return std::nullopt;
      const Turns::Position& found = turns_.positions[position];
      computes = computes || !(found.is_invariant || is_view(*node_at(0, position).op));
    }
    for (int position = 0; position < run_.period; ++position) {
      if (!follow_later_uses(position)) return std::nullopt;
    }
    if (!computes || (!turns_.lists.empty() && run_.turns < kLeastTurnsWithLists))
      return std::nullopt;
    return std::move(turns_);
  }

 private:
  const Node& node_at(int turn, int position) const {
    return timeline_.node_at(run_.place(turn, position));
  }

  // Between ops, a half is held wider than memory would hold it.
  bool can_pass(ValueId value) const {
    return !is_half(infos_[value].dtype) && element_count(infos_[value].shape) > 0;
  }

  bool follow_operands(int position) {
    const Node& node = node_at(0, position);
    Turns::Position& own = turns_.positions[position];
    own.is_invariant = true;
    Operands operands(run_.turns);
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      for (int turn = 0; turn < run_.turns; ++turn)
        operands[turn] = node_at(turn, position).inputs[input];
      const bool is_shape = node.op->is_shape_input(input);
      const std::optional<Source> source = source_of(operands, position, is_shape);
      if (!source) return false;
      if (is_shape && source->kind != Source::Kind::kConstant) return follow_windows(position);
      own.sources.push_back(*source);
      const auto* other =
          source->kind == Source::Kind::kPosition ? &turns_.positions[source->index] : nullptr;
      const bool is_fixed = source->kind == Source::Kind::kFixed;
      own.reads_data = own.reads_data || is_fixed || (other != nullptr && other->reads_data);
      own.is_invariant = own.is_invariant && (is_fixed || source->kind == Source::Kind::kConstant ||
                                              (other != nullptr && other->is_invariant));
    }
    own.is_hoisted = own.is_invariant && own.reads_data && !is_view(*node.op) &&
                     can_pass(timeline_.values[run_.place(0, position)]);
    return true;
  }

  std::optional<Tensor> constant_of(ValueId value, bool is_shape) const {
    if (const auto* constant = ops::as<ops::Constant>(*timeline_.graph.nodes[value].op))
      return constant->value;
    const std::optional<Sizes> elements = is_shape ? known_elements(infos_[value]) : std::nullopt;
    if (!elements) return std::nullopt;
    return Tensor{DType::kInt64, infos_[value].shape, Tensor::vector_of(*elements).data};
  }

  std::optional<Source> source_of(const Operands& operands, int position, bool is_shape) {
    const auto is_constant = [&](ValueId value) {
      return constant_of(value, is_shape).has_value();
    };
    if (std::ranges::all_of(operands, is_constant)) return among_constants(operands, is_shape);
    if (is_shape) return std::nullopt;
    if (timeline_.places[operands.back()] >= run_.start) return within_run(operands, position);
    const auto is_outside = [&](ValueId value) { return timeline_.places[value] < run_.start; };
    if (!std::ranges::all_of(operands, is_outside) || !can_pass(operands[0])) return std::nullopt;
    if (std::ranges::count(operands, operands[0]) == run_.turns) return fixed(operands[0]);
    return Source{Source::Kind::kList, index_in(turns_.lists, operands)};
  }

  Source fixed(ValueId value) { return {Source::Kind::kFixed, index_in(turns_.fixed, value)}; }

  std::optional<Source> among_constants(const Operands& operands, bool is_shape) {
    const auto value_of = [&](ValueId value) { return constant_of(value, is_shape).value(); };
    const Tensor first = value_of(operands[0]);
    if (std::ranges::all_of(operands,
                            [&](ValueId x) { return hold_the_same(value_of(x), first); })) {
      turns_.constants.push_back(first);
      return Source{Source::Kind::kConstant, static_cast<int>(turns_.constants.size()) - 1};
    }
    if (is_shape) return Source{Source::Kind::kTable};  // It becomes a window, or is refused.
    if (!can_pass(operands[0])) return std::nullopt;
    Dims shape = first.shape;
    shape.insert(shape.begin(), run_.turns);
    const Tensor table = Tensor::zeros(first.dtype, shape);
    for (int turn = 0; turn < run_.turns; ++turn) {
      std::memcpy(table.data.get() + (turn * bytes_in(first)), value_of(operands[turn]).data.get(),
                  bytes_in(first));
    }
    return Source{Source::Kind::kTable, index_in(turns_.tables, table, hold_the_same)};
  }

  std::optional<Source> within_run(const Operands& operands, int reader) {
    const int offset = timeline_.places[operands.back()] - run_.start;
    const int position = offset % run_.period;
    const int lag = run_.turns - 1 - (offset / run_.period);
    for (int turn = 0; turn < run_.turns; ++turn) {
      const int place = timeline_.places[operands[turn]];
      if (turn < lag ? place >= run_.start : place != run_.place(turn - lag, position))
        return std::nullopt;
    }
    if (lag == 0) {
      ensure(position < reader, "a node reads a later one");
      return turns_.positions[position].is_hoisted ? fixed(operands[0])
                                                   : Source{Source::Kind::kPosition, position};
    }
    if (lag > kMaxLag || !can_pass(operands[0])) return std::nullopt;
    const int state = state_at(position);
    Operands& earlier = turns_.states[state].earlier;
    for (int age = 0; age < lag; ++age) {
      if (age == std::ssize(earlier)) earlier.push_back(operands[lag - 1 - age]);
      if (earlier[age] != operands[lag - 1 - age]) return std::nullopt;
    }
    return Source{Source::Kind::kState, state, lag};
  }

  int state_at(int position) {
    std::optional<int>& state = turns_.positions[position].state;
    if (!state) {
      state = static_cast<int>(turns_.states.size());
      turns_.states.push_back({position});
    }
    return *state;
  }

  // Empty unless all its bounds are known.
  std::vector<ops::AxisSlice> slices_of(const Node& node) const {
    const auto* read = ops::as<ops::Subtensor>(*node.op);
    const auto* write = ops::as<ops::SetSubtensor>(*node.op);
    if (read == nullptr && write == nullptr) return {};
    std::vector<const ValueInfo*> bounds;
    for (size_t input = read != nullptr ? 1 : 2; input < node.inputs.size(); ++input) {
      bounds.push_back(&infos_[node.inputs[input]]);
      if (!known_elements(*bounds.back())) return {};
    }
    return ops::resolve_slices(read != nullptr ? read->items : write->items,
                               infos_[node.inputs[0]].shape, bounds);
  }

  bool follow_windows(int position) {
    const Node& node = node_at(0, position);
    const std::vector<ops::AxisSlice> first = slices_of(node);
    std::vector<Dims> starts(first.size());
    for (int turn = 0; turn < run_.turns; ++turn) {
      const std::vector<ops::AxisSlice> slices = slices_of(node_at(turn, position));
      if (slices.empty() || first.empty()) return false;
      for (size_t axis = 0; axis < first.size(); ++axis) {
        const auto& [start, step, count, dropped] = slices[axis];
        if (dropped || count == 0 || count != first[axis].count || step != first[axis].step)
          return false;
        starts[axis].push_back(start + std::min<int64_t>((count - 1) * step, 0));
      }
    }
    Turns::Position& own = turns_.positions[position];
    own.is_invariant = false;
    own.sources.resize(node.op->kind() == OpKind::kSubtensor ? 1 : 2);
    for (size_t axis = 0; axis < first.size(); ++axis) {
      Turns::Window& window = own.windows.emplace_back(Turns::Window{first[axis]});
      if (std::ranges::count(starts[axis], starts[axis][0]) == run_.turns) continue;
      window.starts = index_in(turns_.tables, Tensor::vector_of(starts[axis]), hold_the_same);
      window.length = ((window.slice.count - 1) * std::abs(window.slice.step)) + 1;
      window.slice.start -= starts[axis][0];
    }
    return true;
  }

  bool follow_later_uses(int position) {
    Turns::Position& own = turns_.positions[position];
    int used = 0;
    int oldest = 0;
    for (int age = 0; age < run_.turns; ++age) {
      if (timeline_.last_uses[run_.place(run_.turns - 1 - age, position)] < run_.end()) continue;
      ++used;
      oldest = age;
    }
    if (used == 0 || own.is_invariant) return true;
    const int place = run_.place(0, position);
    if (!can_pass(timeline_.values[place])) return false;
    if (oldest < std::min(kMaxLag, run_.turns / 2)) {
      const int state = state_at(position);
      turns_.states[state].kept = oldest + 1;
      return true;
    }
    own.history = static_cast<int>(turns_.histories.size());
    turns_.histories.push_back(position);
    return 2 * used >= run_.turns || run_.turns * timeline_.bytes_at(place) <= kSmallHistoryBytes;
  }

  const Timeline& timeline_;
  const std::vector<ValueInfo>& infos_;
  Run run_;
  Turns turns_;
};

}  // namespace

std::optional<Turns> follow_turns(const Timeline& timeline, const Run& run) {
  return Follower(timeline, run).follow();
}

}  // namespace einjit::rolling
