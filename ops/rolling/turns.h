#pragma once

#include <optional>
#include <vector>

#include "ops/geometry.h"
#include "ops/rolling/timeline.h"

namespace einjit::rolling {

// How values flow through the turns of a run. A node of a turn has a position.
struct Turns {
  // Where an operand comes from.
  struct Source {
    enum class Kind : uint8_t { kPosition, kState, kConstant, kFixed, kTable, kList };

    Kind kind = Kind::kPosition;
    int index = 0;
    int lag = 0;  // Of a state.
  };

  // A value that later turns read, or whose last few are read after the loop.
  struct State {
    int position = 0;
    std::vector<ValueId> earlier;  // What stands for it before the first turn, the latest first.
    int kept = 0;
  };

  // One axis of a slice whose place changes with the turn.
  struct Window {
    ops::AxisSlice slice;       // Within the window, if there is one.
    std::optional<int> starts;  // The table of the window's first index.
    int64_t length = 0;
  };

  struct Position {
    std::vector<Source> sources;  // With windows, the bounds are left out.
    std::vector<Window> windows;
    bool is_invariant = false;  // Every turn gives the same.
    bool reads_data = false;    // Not constants alone.
    bool is_hoisted = false;    // The first turn's serves all.
    std::optional<int> state;
    std::optional<int> history;
  };

  Run run;
  std::vector<Position> positions;
  std::vector<State> states;
  std::vector<Tensor> constants;
  std::vector<ValueId> fixed;
  std::vector<Tensor> tables;
  std::vector<std::vector<ValueId>> lists;
  std::vector<int> histories;  // The positions whose every value is kept.
};

// Nothing unless the run is one loop.
std::optional<Turns> follow_turns(const Timeline& timeline, const Run& run);

}  // namespace einjit::rolling
