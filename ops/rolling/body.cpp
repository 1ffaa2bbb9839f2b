#include "ops/rolling/body.h"

#include <algorithm>

#include "ops/builder.h"
#include "ops/ops.h"

namespace einjit::rolling {
namespace {

using Windows = std::vector<Turns::Window>;

class BodyWriter {
 public:
  BodyWriter(const Timeline& timeline, const Turns& turns)
      : timeline_(timeline), turns_(turns), inputs_(list_inputs()), builder_(inputs_) {}

  Body write() {
    Graph& graph = builder_.graph();
    graph.name = timeline_.graph.name;
    for (int position = 0; position < turns_.run.period; ++position) {
      const Node& node = timeline_.node_at(turns_.run.place(0, position));
      const Turns::Position& own = turns_.positions[position];
      const size_t first = graph.nodes.size();
      std::vector<ValueId> operands;
      operands.reserve(own.sources.size());
      for (const Turns::Source& source : own.sources) operands.push_back(value_of(source));
      if (own.windows.empty()) {
        values_.push_back(builder_.add(node.op, operands));
      } else if (operands.size() == 1) {
        values_.push_back(within(own.windows, {window_of(operands[0], own.windows)}));
      } else {
        values_.push_back(with_written(operands[0], operands[1], own.windows));
      }
      for (size_t id = first; id < graph.nodes.size(); ++id) graph.nodes[id].origin = node.origin;
    }
    for (const Turns::State& state : turns_.states)
      graph.outputs.push_back(values_[state.position]);
    for (const int position : turns_.histories) graph.outputs.push_back(values_[position]);
    graph.output_has_grad.assign(graph.outputs.size(), true);
    return {std::move(graph), std::move(inputs_)};
  }

 private:
  std::vector<ValueInfo> list_inputs() {
    std::vector<ValueInfo> inputs;
    const auto add = [&](ValueId like) {
      inputs.push_back({timeline_.infos[like].dtype, timeline_.infos[like].shape});
    };
    const auto next = [&] { return static_cast<ValueId>(inputs.size()); };
    for (const Turns::State& state : turns_.states) {
      first_of_state_.push_back(next());
      std::ranges::for_each(state.earlier, add);
    }
    first_fixed_ = next();
    std::ranges::for_each(turns_.fixed, add);
    first_table_ = next();
    for (const Tensor& table : turns_.tables)
      inputs.push_back({table.dtype, Dims(table.shape.begin() + 1, table.shape.end())});
    first_list_ = next();
    for (const std::vector<ValueId>& list : turns_.lists) add(list[0]);
    return inputs;
  }

  ValueId value_of(const Turns::Source& source) {
    using enum Turns::Source::Kind;
    if (source.kind == kPosition) return values_[source.index];
    if (source.kind == kState) return first_of_state_[source.index] + source.lag - 1;
    if (source.kind == kConstant)
      return builder_.add(ops::Constant{turns_.constants[source.index]}, {});
    if (source.kind == kFixed) return first_fixed_ + source.index;
    return (source.kind == kTable ? first_table_ : first_list_) + source.index;
  }

  // One index picks among all windows, so its elements are read as a slice's are.
  ValueId window_of(ValueId array, const Windows& windows) {
    const int rank = builder_.rank(array);
    for (int axis = 0; axis < rank; ++axis) {
      const auto& [slice, starts, length] = windows[axis];
      if (!starts) continue;
      std::vector<int> swap = ops::all_axes(rank);
      std::swap(swap[axis], swap.back());
      array = builder_.add(ops::SlidingWindow{{length}}, {builder_.shuffle(array, swap)});
      array = builder_.add(ops::IndexingMultiAxisVec{{rank - 1}, false},
                           {array, first_table_ + *starts});
      array = builder_.shuffle(array, swap);
    }
    return array;
  }

  // Reads the slices of a window, or, given a second operand, writes them.
  ValueId within(const Windows& windows, std::vector<ValueId> operands) {
    const bool reads = operands.size() == 1;
    std::vector<ops::SliceItem> items;
    for (int axis = 0; axis < std::ssize(windows); ++axis) {
      const auto& [start, step, count, dropped] = windows[axis].slice;
      const int64_t end = start + ((count - 1) * step) + (step > 0 ? 1 : -1);
      items.push_back({.axis = axis, .has_begin = true, .has_end = end >= 0, .has_step = true});
      operands.push_back(builder_.integers({start}));
      if (end >= 0) operands.push_back(builder_.integers({end}));
      operands.push_back(builder_.integers({step}));
    }
    return reads ? builder_.slice(items, operands)
                 : builder_.add(ops::SetSubtensor{items}, operands);
  }

  ValueId with_written(ValueId array, ValueId update, const Windows& windows) {
    const ValueId window = within(windows, {window_of(array, windows), update});
    std::vector<int> moving;
    std::vector<int> order;  // Of the axes of what the indices pick.
    for (int axis = 0; axis < std::ssize(windows); ++axis)
      (windows[axis].starts ? moving : order).push_back(axis);
    if (moving.empty()) return window;
    const bool are_adjacent = moving.back() - moving.front() < std::ssize(moving);
    order.insert(order.begin() + (are_adjacent ? moving.front() : 0), moving.begin(), moving.end());
    std::vector<ValueId> operands = {array, builder_.shuffle(window, order)};
    for (int i = 0; i < std::ssize(moving); ++i) {
      const auto& [slice, starts, length] = windows[moving[i]];
      Dims shape(moving.size(), 1);
      shape[i] = length;
      const ValueId start = first_table_ + starts.value();
      operands.push_back(
          length == 1
              ? builder_.shuffle(start, std::vector(moving.size(), -1))
              : builder_.sum(start, builder_.add(ops::Iota{i}, {builder_.integers(shape)})));
    }
    return builder_.add(ops::IndexingSetMultiAxisVec{moving, ops::ScatterMode::kSet, false},
                        operands);
  }

  const Timeline& timeline_;
  const Turns& turns_;
  std::vector<ValueId> first_of_state_;
  ValueId first_fixed_ = 0;
  ValueId first_table_ = 0;
  ValueId first_list_ = 0;
  std::vector<ValueInfo> inputs_;
  GraphBuilder builder_;
  std::vector<ValueId> values_;  // By position.
};

}  // namespace

Body body_of(const Timeline& timeline, const Turns& turns) {
  return BodyWriter(timeline, turns).write();
}

}  // namespace einjit::rolling
