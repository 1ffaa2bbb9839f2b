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

constexpr int kMostClassesPerOctave = 16;

int64_t octave_of(int64_t size) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)));
}

// Of its loops, and as many more as its reads and writes are worth.
double points_of(const Statement& statement) {
  constexpr double kPointsPerElement = 8;
  double points = volume(statement.extents);
  for_each_access(statement, [&](const Access& access) {
    points += kPointsPerElement * volume(statement.extents, axes_of(access));
  });
  return points;
}

}  // namespace

bool SizeRules::opens(int64_t size) const {
  if (size < least_open || size > kLargestOpen) return false;
  const int zeros = std::countr_zero(static_cast<uint64_t>(size));
  return !keeps_round || size >> zeros > (size < 256 ? 1 : 7);
}

// An octave at first. Longer work gains more from a plan that fits, so later classes are narrower.
SizeRange SizeRules::range_of(int64_t size) const {
  int64_t width = octave_of(size);
  if (size < kFewRows) width = std::min<int64_t>(width, 4);
  for (const int64_t bound : {least_in_half_octaves, int64_t{2048}, int64_t{8192}})
    width /= size >= bound ? 2 : 1;
  const int64_t least = size / width * width;
  return {std::max(least, least_open), least + width - 1};
}

int SizeRules::classes_per_octave(const Program& program) const {
  constexpr double kManyPoints = 3e7;
  constexpr int64_t kFarLonger = 16;
  double on_many_axes = 0;
  double on_a_width = 0;  // A short open axis beside a long one shapes the kernels.
  for_each_statement(program, [&](const Statement& statement) {
    Dims open;
    for (const Size extent : statement.extents) {
      if (extent.is_open()) open.push_back(extent.most());
    }
    if (open.size() > 2) on_many_axes += points_of(statement);
    if (open.size() == 2 && std::ranges::max(open) / kFarLonger >= std::ranges::min(open))
      on_a_width += points_of(statement);
  });
  if (!narrows_long_work || on_many_axes + on_a_width < kManyPoints) return 1;
  return on_many_axes >= on_a_width ? kMostClassesPerOctave : 4;
}

// Among the narrowest classes, the size that starts each stands alone.
SizeRange SizeRules::narrow_range_of(int64_t size, int classes_per_octave) {
  const int64_t width = std::max<int64_t>(octave_of(size) / classes_per_octave, 1);
  const int64_t start = size / width * width;
  if (classes_per_octave < kMostClassesPerOctave) return {start, start + width - 1};
  return start == size ? SizeRange{size, size} : SizeRange{start + 1, start + width - 1};
}

}  // namespace einjit::jit
