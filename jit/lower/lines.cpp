#include "jit/lower/lines.h"

#include <algorithm>
#include <array>

#include "ops/make.h"
#include "ops/order/family.h"

namespace einjit::jit {
namespace {

using enum Line::Routine;

Value along(const Value& input, int written_axis, Line line, Fold fold, TermGraph& terms) {
  const int axis = ops::normalize_axis(written_axis, input.shape.size());
  if (input.shape[axis] > 1) return terms.along_line(input, axis, std::move(line), fold);
  return line.gives_positions() ? terms.filled(0, DType::kInt64, input.shape) : input;
}

}  // namespace

std::optional<Value> lower_along_line(const Op& op, const Value& input, TermGraph& terms) {
  constexpr std::array kFolds = {Fold::kSum, Fold::kProduct, Fold::kMax, Fold::kMin};
  if (const auto* scan = ops::as<ops::Cumsum>(op)) {
    const Fold fold = kFolds.at(static_cast<size_t>(scan->mode));
    return along(input, scan->axis, {kScan, scan->reverse}, fold, terms);
  }
  if (is_complex(terms.term_of(input).dtype)) return std::nullopt;
  if (const auto* largest = ops::as<ops::Argmax>(op))
    return along(input, largest->axis, {kArgExtreme}, Fold::kMax, terms);
  if (const auto* smallest = ops::as<ops::Argmin>(op))
    return along(input, smallest->axis, {kArgExtreme}, Fold::kMin, terms);
  constexpr auto kDescending = ops::SortOrder::kDescending;
  if (const auto* sort = ops::as<ops::Sort>(op))
    return along(input, sort->axis, {kSort, sort->order == kDescending}, Fold::kMin, terms);
  if (const auto* sort = ops::as<ops::Argsort>(op))
    return along(input, sort->axis, {kArgsort, sort->order == kDescending}, Fold::kMin, terms);
  return std::nullopt;
}

bool may_take_line(const Term& term, const Access& index, const LoopSpace& space) {
  const Line& line = term.line.value();
  const Access results = compose(index, line.results);
  const auto moves_more = [&](const Motion& motion) {
    return std::ranges::count(index.motions, motion.axis, &Motion::axis) > 1;
  };
  if (!index.lookups.empty() || std::ranges::any_of(results.motions, moves_more)) return false;
  if (line.routine != kScan) return true;
  // A scan gives all its results, in one direction.
  const auto forward = static_cast<size_t>(
      std::ranges::count_if(results.motions, [](const Motion& each) { return each.step > 0; }));
  return space.points(results) == Points(term.shape, axes_of(line.results)) &&
         (forward == 0 || forward == results.motions.size());
}

Line line_in(const Term& term, const Access& loops) {
  Line line = term.line.value();
  line.elements = compose(loops, line.elements);
  line.results = compose(loops, line.results);
  if (line.routine == kScan && start_of(line.results, 0) != 0) {
    for (Motion& motion : line.results.motions) motion.step = -motion.step;
    line.results.start.clear();
    line.elements = line.results;
    line.reverse = !line.reverse;
  }
  return line;
}

}  // namespace einjit::jit
