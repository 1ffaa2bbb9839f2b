#include <algorithm>
#include <cstdlib>

#include "jit/ir/indexing.h"
#include "jit/lower/phases.h"

namespace einjit::jit {
namespace {

// A split may allow another in a neighbouring statement. Rounds alternate in direction, so a few
// carry it through any chain.
constexpr int kMaxRounds = 4;

struct Use {
  LoopSpace* space;
  Access* access;
};

// Renumbers the dimensions after `dim`, to make room for a new one or to close up its place.
void shift_dims_after(Access& access, int dim, int shift) {
  for (Motion& motion : access.motions) {
    if (motion.dim > dim) motion.dim += shift;
  }
  for (Lookup& lookup : access.lookups) {
    if (lookup.dim > dim) lookup.dim += shift;
  }
  if (access.start.size() <= dim) return;
  if (shift > 0) {
    access.start.insert(access.start.begin() + dim + 1, 0);
  } else {
    access.start.erase(access.start.begin() + dim);
  }
}

void drop_unit_dims(Sizes& shape, const std::vector<Use>& uses) {
  for (int dim = static_cast<int>(shape.size()) - 1; dim >= 0; --dim) {
    if (!is_unit(shape[dim])) continue;
    shape.erase(shape.begin() + dim);
    for (const Use& use : uses) shift_dims_after(*use.access, dim, -1);
  }
}

// The steps of the outer loops, where several run along `dim`.
Sizes possible_radices(int dim, Size extent, const std::vector<Use>& uses) {
  Sizes radices;
  for (const Use& use : uses) {
    use.space->resolve(*use.access);
    if (std::ranges::count(use.access->motions, dim, &Motion::dim) < 2) continue;
    for (const Motion& motion : use.access->motions) {
      const Size step = magnitude(motion.step);
      if (motion.dim == dim && step.least() > 1 && divides(step, extent) &&
          std::ranges::count(radices, step) == 0) {
        radices.push_back(step);
      }
    }
  }
  return radices;
}

// Dividing one access may split a loop under another, so it is tried on copies first.
bool can_divide_all(int dim, Size radix, int spare_dim, const std::vector<Use>& uses) {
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

bool split_dim(Sizes& shape, int dim, const std::vector<Use>& uses) {
  for (Size radix : possible_radices(dim, shape[dim], uses)) {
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

bool split_dims(Sizes& shape, const std::vector<Use>& uses) {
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
    const Buffer& buffer = program.buffers[i];
    if (buffer.role == Buffer::Role::kTemporary && buffer.layout.strides.empty())
      temporaries.push_back(i);
  }
  if (temporaries.empty()) return;

  std::vector<LoopSpace> spaces;
  spaces.reserve(program.steps.size());
  std::vector<std::vector<Use>> uses(program.buffers.size());
  for_each_statement(program, [&](Statement& statement) {
    LoopSpace* space = &spaces.emplace_back(statement.extents);
    for_each_access(statement,
                    [&](Access& access) { uses[access.buffer].push_back({space, &access}); });
  });
  for (int i : temporaries) drop_unit_dims(program.buffers[i].layout.shape, uses[i]);
  bool changed = true;
  for (int round = 0; changed && round < kMaxRounds; ++round) {
    changed = false;
    for (int i : temporaries) changed |= split_dims(program.buffers[i].layout.shape, uses[i]);
    std::ranges::reverse(temporaries);
  }
  auto space = spaces.begin();
  for_each_statement(program, [&](Statement& statement) { (space++)->apply_to(statement); });
}

}  // namespace einjit::jit
