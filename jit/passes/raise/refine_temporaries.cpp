#include <algorithm>
#include <cstdlib>

#include "jit/passes/raise/indexing.h"
#include "jit/passes/raise/steps.h"

namespace einjit::jit {
namespace {

// A split may allow another in a neighbouring statement. Sweeps alternate in direction, so a few
// carry it through any chain.
constexpr int kMaxSweeps = 4;

struct Use {
  LoopSpace* space;
  Access* access;
};

// Renumbers the dimensions after `dim`, to make room for a new one or to close up its place.
void shift_dims_after(Access& access, int dim, int shift) {
  for (IndexTerm& term : access.terms) {
    if (term.dim > dim) term.dim += shift;
  }
  if (access.start.size() <= dim) return;
  if (shift > 0) {
    access.start.insert(access.start.begin() + dim + 1, 0);
  } else {
    access.start.erase(access.start.begin() + dim);
  }
}

void drop_unit_dims(Dims& shape, const std::vector<Use>& uses) {
  for (int dim = static_cast<int>(shape.size()) - 1; dim >= 0; --dim) {
    if (shape[dim] != 1) continue;
    shape.erase(shape.begin() + dim);
    for (const Use& use : uses) shift_dims_after(*use.access, dim, -1);
  }
}

// The steps of the outer loops, where several run along `dim`.
Dims candidate_radices(int dim, int64_t extent, const std::vector<Use>& uses) {
  Dims radices;
  for (const Use& use : uses) {
    use.space->resolve(*use.access);
    if (std::ranges::count(use.access->terms, dim, &IndexTerm::dim) < 2) continue;
    for (const IndexTerm& term : use.access->terms) {
      const int64_t step = std::abs(term.step);
      if (term.dim == dim && step > 1 && extent % step == 0 &&
          std::ranges::count(radices, step) == 0) {
        radices.push_back(step);
      }
    }
  }
  return radices;
}

// Dividing one access may split a loop under another, so it is tried on copies first.
bool can_divide_all(int dim, int64_t radix, int spare_dim, const std::vector<Use>& uses) {
  LoopSpace space;
  for (size_t i = 0; i < uses.size(); ++i) {
    if (i == 0 || uses[i].space != uses[i - 1].space) space = *uses[i].space;
    Access access = *uses[i].access;
    space.resolve(access);
    if (!space.can_divide(access, dim, radix)) return false;
    space.divide(access, dim, radix, spare_dim);
  }
  return true;
}

bool split_dim(Dims& shape, int dim, const std::vector<Use>& uses) {
  for (int64_t radix : candidate_radices(dim, shape[dim], uses)) {
    if (!can_divide_all(dim, radix, static_cast<int>(shape.size()), uses)) continue;
    for (const Use& use : uses) {
      shift_dims_after(*use.access, dim, 1);
      use.space->resolve(*use.access);
      use.space->divide(*use.access, dim, radix, dim + 1);
    }
    shape[dim] /= radix;
    shape.insert(shape.begin() + dim + 1, radix);
    return true;
  }
  return false;
}

bool split_dims(Dims& shape, const std::vector<Use>& uses) {
  const size_t rank = shape.size();
  for (int dim = 0; dim < shape.size();) {
    if (!split_dim(shape, dim, uses)) ++dim;
  }
  return shape.size() != rank;
}

}  // namespace

void refine_temporaries(Program& program) {
  std::vector<int> temporaries;
  for (int i = 0; i < program.buffers.size(); ++i) {
    if (program.buffers[i].role == Buffer::Role::kTemporary) temporaries.push_back(i);
  }
  if (temporaries.empty()) return;

  std::vector<LoopSpace> spaces;
  spaces.reserve(program.statements.size());
  std::vector<std::vector<Use>> uses(program.buffers.size());
  for (Statement& statement : program.statements) {
    LoopSpace* space = &spaces.emplace_back(statement.extents);
    for_each_access(statement,
                    [&](Access& access) { uses[access.buffer].push_back({space, &access}); });
  }
  for (int i : temporaries) drop_unit_dims(program.buffers[i].layout.shape, uses[i]);
  bool changed = true;
  for (int sweep = 0; changed && sweep < kMaxSweeps; ++sweep) {
    changed = false;
    for (int i : temporaries) changed |= split_dims(program.buffers[i].layout.shape, uses[i]);
    std::ranges::reverse(temporaries);
  }
  for (size_t i = 0; i < spaces.size(); ++i) spaces[i].apply_to(program.statements[i]);
}

}  // namespace einjit::jit
