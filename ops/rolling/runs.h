#pragma once

#include <vector>

#include "ops/rolling/timeline.h"

namespace einjit::rolling {

// The runs that would save at least so many nodes, the best first. They may overlap. They leave out
// the turns whose nodes have unusual neighbours: the first, the last, and any whose value is set
// aside.
std::vector<Run> find_runs(const Timeline& timeline, int least_nodes);

// The run with up to two more turns at each end, none on a place that is taken, and cut into turns
// where the least memory passes from one to the next.
Run with_whole_turns(const Timeline& timeline, const Run& run, const std::vector<bool>& is_taken);

}  // namespace einjit::rolling
