#pragma once

#include <memory>
#include <vector>

#include "jit/ir/program.h"
#include "jit/plan/choices.h"
#include "jit/schedule/schedule.h"

namespace einjit::jit {

// A program and what the scheduler knows of its buffers.
struct Scope {
  Program program;
  std::vector<BufferTraits> traits;
  std::vector<bool> reorderable;  // Buffers whose strides, though set, may change for a large gain.
};

struct Planning {
  Resources resources;
  bool optimise = true;  // Whether to search for layouts.
  bool fuse = true;

  double care = 1;  // The share of the usual effort to spend.
  Choices* choices = nullptr;

  // The cycles worth spending on the plan of work that takes about `cycles` on one thread.
  double allowance(double cycles) const;
  // For drafts that are only compared.
  Planning roughly() const;
};

struct Draft;

// Statements that run slice by slice.
struct SliceDraft {
  // A buffer of the body that is a window on one of the enclosing scope.
  struct Window {
    int buffer = -1;  // -1 for the body's own temporaries.
    Dims steps;       // Bytes per slice of each axis.
  };

  Dims extents;
  Dims steps;
  std::vector<std::vector<int>> statement_axes;  // Per axis, as in a Slicing.
  std::vector<Window> windows;
  // Bit i of the index says that the i-th axis with a remainder is at its last slice.
  std::vector<Draft> bodies;
  int threads = 1;  // That share out the slices.
};

struct StepDraft {
  std::vector<int> statements;
  double cycles = 0;
  Task task;
  Schedule schedule;
  std::unique_ptr<SliceDraft> slices;  // In place of the task and its schedule.
};

// A scope with every decision made, and nothing compiled.
struct Draft {
  Scope scope;
  std::vector<StepDraft> steps;
  double cycles = 0;
};

Draft draft_scope(Scope scope, const Planning& planning);

Locality locality_of(double bytes);
// The bytes from a buffer's first element to the end of its last, for strides that we chose.
int64_t span_of(const Layout& layout);

}  // namespace einjit::jit
