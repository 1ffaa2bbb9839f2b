#include "jit/classes/size_rules.h"

#include <algorithm>
#include <bit>

#include "jit/ir/indexing.h"

namespace einjit::jit {
namespace {

// Larger numbers are no sizes, but stand for "to the end" and the like.
constexpr int64_t kLargestOpen = int64_t{1} << 40;

// So few rows of a product are best taken in one register tile.
constexpr int64_t kFewRows = 16;

int64_t octave_of(int64_t size) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)));
}

}  // namespace

bool SizeRules::opens(int64_t size) const {
  if (size < least_open || size > kLargestOpen) return false;
  const int zeros = std::countr_zero(static_cast<uint64_t>(size));
  return !keeps_round || zeros < 5 || size >> zeros > 7;
}

// An octave at first. A plan takes the memory of its largest sizes, so later classes are narrower.
SizeRange SizeRules::range_of(int64_t size) const {
  int64_t width = octave_of(size);
  if (size < kFewRows) width = std::min<int64_t>(width, 4);
  for (const int64_t bound : {512, 2048, 8192}) width /= size >= bound ? 2 : 1;
  const int64_t least = size / width * width;
  return {std::max(least, least_open), least + width - 1};
}

bool SizeRules::needs_narrow_classes(const Program& program) const {
  constexpr int kManyAxes = 3;
  constexpr double kManyPoints = 3e7;
  constexpr double kPointsPerElement = 8;  // What reading or writing one is worth.
  double points = 0;
  for_each_statement(program, [&](const Statement& statement) {
    if (std::ranges::count_if(statement.extents, &Size::is_open) < kManyAxes) return;
    points += volume(statement.extents);
    for_each_access(statement, [&](const Access& access) {
      points += kPointsPerElement * volume(statement.extents, axes_of(access));
    });
  });
  return narrows_long_work && points >= kManyPoints;
}

// Sixteen to an octave, and the size that starts each stands alone.
SizeRange SizeRules::narrow_range_of(int64_t size) {
  const int64_t width = std::max<int64_t>(octave_of(size) / 16, 1);
  const int64_t start = size / width * width;
  return start == size ? SizeRange{size, size} : SizeRange{start + 1, start + width - 1};
}

}  // namespace einjit::jit
