#pragma once

#include <optional>

#include "jit/ir/program.h"

// Statements that write, or are cut down to, a box of elements.
namespace einjit::jit {

struct Box {
  Sizes start;
  Sizes extents;
};

// Below these, one more statement costs more than the elements that it saves.
inline constexpr double kLeastBoxElements = 4096;
inline constexpr double kLeastBoxShare = 0.75;

// What an access reaches in a buffer of that rank, if that is a box with no gaps or repeats.
std::optional<Box> box_reached(const Sizes& extents, const Access& access, size_t rank);
std::optional<Box> written_box(const Program& program, const Statement& statement);

// Whether it writes each element as one load or one constant.
bool only_moves(const Statement& statement);

// A statement with no fold, on a box of its own axes.
Statement restricted(Statement statement, const Box& part);

}  // namespace einjit::jit
