#include "python/bindings/einsum_layout.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace einjit::python {
namespace {

// NumPy refuses an equation with more labels, so it has no layout to match.
constexpr int kMostLoopsInNumpy = 64;

struct LabelledAxis {
  int label;
  int64_t extent;
  int64_t stride;
};

// A repeated label is one axis, where it first stands.
std::vector<LabelledAxis> merge_diagonals(const std::vector<int>& labels, const Layout& layout) {
  std::vector<LabelledAxis> axes;
  axes.reserve(labels.size());
  for (size_t index = 0; index < labels.size(); ++index) {
    const auto earlier = std::ranges::find(axes, labels[index], &LabelledAxis::label);
    if (earlier == axes.end()) {
      axes.push_back({labels[index], layout.shape[index], layout.strides[index]});
    } else {
      earlier->stride += layout.strides[index];
    }
  }
  return axes;
}

// NumPy starts from the output's labels, then the summed ones alphabetically. Innermost first.
std::vector<int> initial_loops(const Equation& equation) {
  const auto rank = std::ssize(equation.output);
  std::vector<int> loops(equation.label_count() <= kMostLoopsInNumpy ? equation.label_count()
                                                                     : rank);
  std::iota(loops.begin(), loops.end(), 0);
  std::sort(loops.begin() + rank, loops.end(),
            [&](int a, int b) { return equation.written[a] < equation.written[b]; });
  std::ranges::reverse(loops);
  return loops;
}

// Whether loop `a` belongs inside loop `b`: so only if all operands that move along both agree.
std::optional<bool> belongs_inside(const int64_t* a, const int64_t* b, size_t operands) {
  std::optional<bool> inside;
  for (size_t index = 0; index < operands; ++index) {
    if (a[index] == 0 || b[index] == 0) continue;
    if (b[index] <= a[index]) return false;
    inside = true;
  }
  return inside;
}

}  // namespace

std::optional<Layout> view_layout(const Equation& equation, std::span<const Layout> operands) {
  if (operands.size() != 1 || equation.label_count() != std::ssize(equation.output)) {
    return std::nullopt;
  }
  Layout view = operands[0];
  view.shape.resize(equation.output.size());
  view.strides.resize(equation.output.size());
  for (const LabelledAxis& axis : merge_diagonals(equation.operands[0], operands[0])) {
    view.shape[axis.label] = axis.extent;
    view.strides[axis.label] = axis.stride;
  }
  return view;
}

std::vector<int> order_like_operands(const Equation& equation, std::span<const Layout> operands) {
  if (equation.output.size() < 2) return {};
  std::vector<int> loops = initial_loops(equation);
  const size_t count = operands.size();
  Dims steps(loops.size() * count);
  for (size_t index = 0; index < count; ++index) {
    for (const LabelledAxis& axis : merge_diagonals(equation.operands[index], operands[index])) {
      if (axis.label >= std::ssize(loops) || axis.extent == 1) continue;
      steps[axis.label * count + index] = std::abs(axis.stride);
    }
  }
  // The comparison is no strict order, so the result depends on this being an insertion sort.
  for (auto next = loops.begin() + 1; next != loops.end(); ++next) {
    auto place = next;
    for (auto other = next; other != loops.begin();) {
      --other;
      const auto inside = belongs_inside(&steps[*next * count], &steps[*other * count], count);
      if (inside == false) break;
      if (inside) place = other;
    }
    std::rotate(place, next, next + 1);
  }
  std::erase_if(loops, [&](int label) { return label >= std::ssize(equation.output); });
  std::ranges::reverse(loops);
  return loops;
}

bool all_fortran_ordered(const Equation& equation, std::span<const Layout> operands) {
  for (size_t index = 0; index < operands.size(); ++index) {
    if (std::ranges::count(operands[index].shape, 0) > 0) continue;
    int64_t expected = item_size(operands[index].dtype);
    for (const LabelledAxis& axis : merge_diagonals(equation.operands[index], operands[index])) {
      if (axis.extent != 1 && axis.stride != expected) return false;
      expected *= axis.extent;
    }
  }
  return true;
}

}  // namespace einjit::python
