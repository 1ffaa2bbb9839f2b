#include "jit/plan/checked_plan.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstring>
#include <limits>
#include <memory>
#include <span>
#include <utility>

#include "core/error.h"
#include "core/walk.h"
#include "ops/ops.h"

namespace einjit::jit {
namespace {

using Number = std::complex<double>;

// Relative to the largest element of a result.
double tolerance_of(DType dtype) {
  if (dtype == DType::kBFloat16) return 4e-2;
  if (dtype == DType::kFloat16) return 5e-3;
  return real_of(dtype) == DType::kFloat32 ? 2e-4 : 1e-10;
}

// Below this, precision is lost to underflow.
double smallest_normal(DType dtype) {
  if (dtype == DType::kFloat16) return 0x1p-14;
  return real_of(dtype) == DType::kFloat64 ? std::numeric_limits<double>::min()
                                           : std::numeric_limits<float>::min();
}

std::span<const Number> numbers_of(const Tensor& tensor) {
  return {tensor.elements<const Number>(), static_cast<size_t>(tensor.size())};
}

bool is_finite(Number value) { return std::isfinite(value.real()) && std::isfinite(value.imag()); }

// Rounds up or down to a multiple of 2^`bits` units in the last place. With `always`, a number
// that is such a multiple moves too.
template <class Real, class Bits>
void coarsen(const Tensor& tensor, int bits, bool up, bool always) {
  const Bits low = (Bits{1} << bits) - 1;
  const size_t count = tensor.size() * (is_complex(tensor.dtype) ? 2 : 1);
  for (Real& value : std::span(tensor.elements<Real>(), count)) {
    if (!std::isnormal(value)) continue;
    const Bits nudge = always ? 1 : 0;
    const auto own = std::bit_cast<Bits>(value);
    value = std::bit_cast<Real>((up == (value > 0) ? own + low + nudge : own - nudge) & ~low);
  }
}

// The values that owe something to the inputs' elements, and not just to their shapes.
std::vector<bool> depends_on_data(const Graph& graph) {
  std::vector<bool> depends;
  for (const Node& node : graph.nodes) {
    const OpKind kind = node.op->kind();
    depends.push_back(kind == OpKind::kInput ||
                      (kind != OpKind::kGetVarShape &&
                       std::ranges::any_of(node.inputs, [&](ValueId id) { return depends[id]; })));
  }
  return depends;
}

// How far one result is from another.
struct Distance {
  double finite = 0;
  bool in_kind = false;  // Some element is finite in just one, or the infinities are opposite.
  bool identical = true;
};

class CheckedPlan final : public Plan {
 public:
  CheckedPlan(PlanPtr plan, GraphPtr graph, std::vector<Layout> inputs, bool updates_inputs)
      : plan_(std::move(plan)),
        graph_(std::move(graph)),
        inputs_(std::move(inputs)),
        updates_inputs_(updates_inputs),
        has_empty_input_(std::ranges::any_of(
            inputs_, [](const Layout& input) { return element_count(input.shape) == 0; })) {
    summary_ = plan_->summary();
    summary_.estimated_seconds = std::max(1e-3, 100 * summary_.estimated_seconds);
  }

  void run(char* const* inputs, char* const* outputs) const override {
    std::vector<View> views;
    for (size_t i = 0; i < inputs_.size(); ++i) views.push_back({inputs[i], inputs_[i]});
    std::vector<Tensor> originals;
    for (size_t i = 0; i < views.size() && updates_inputs_; ++i)
      views[i] = originals.emplace_back(Tensor::copy_of(views[i], inputs_[i].dtype)).view();
    const std::vector<Tensor> expected = interpret(*graph_, views);
    plan_->run(inputs, outputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (!agrees(views, i, {outputs[i], summary_.outputs[i]}, expected[i])) {
        throw InternalError(
            concat("output ", i, " of ", graph_->name, " differs from the interpreter's"));
      }
    }
  }

  std::vector<double> profile(char* const* inputs, char* const* outputs) const override {
    return plan_->profile(inputs, outputs);
  }

  std::vector<StepReport> steps() const override { return plan_->steps(); }

 private:
  // Where terms cancel or a comparison is close, rounding alone moves a result far. How far is
  // found by interpreting again with fewer digits.
  bool agrees(std::span<const View> inputs, size_t output, const View& result,
              const Tensor& reference) const {
    constexpr double kMargin = 4;
    const DType stored = result.layout.dtype;
    const Tensor expected = reference.as(stored);
    const Distance error = distance(Tensor::copy_of(result, stored), expected);
    if (error.identical) return true;
    const double allowed = usual_error(reference, stored);
    Distance doubt;
    const int trials = 2 * (static_cast<int>(std::bit_width(graph_->nodes.size())) + 1);
    for (int trial = 0;; ++trial) {
      const double reach = allowed + (kMargin * doubt.finite);
      if (reach > 0 && error.finite <= reach && (!error.in_kind || doubt.in_kind)) return true;
      if (trial == trials) return false;
      const Distance moved =
          distance(interpret_coarsely(inputs, trial)[output].as(stored), expected);
      doubt = {std::max(doubt.finite, moved.finite), doubt.in_kind || moved.in_kind};
    }
  }

  static double usual_error(const Tensor& reference, DType stored) {
    if (!is_inexact(reference.dtype)) return 0;
    const double tolerance = std::max(tolerance_of(reference.dtype), tolerance_of(stored));
    double largest = smallest_normal(reference.dtype);
    if (is_inexact(stored)) largest = std::max(largest, smallest_normal(stored));
    const Tensor wide = reference.as(DType::kComplex128);
    for (const Number value : numbers_of(wide))
      largest = is_finite(value) ? std::max(largest, std::abs(value)) : largest;
    return (tolerance * largest) + (is_inexact(stored) ? 0 : 1);
  }

  // The first two trials round all values one way. The others go by a bit of each value's number,
  // so that any two values are rounded apart in some trial.
  std::vector<Tensor> interpret_coarsely(std::span<const View> inputs, int trial) const {
    const std::vector<bool> depends = depends_on_data(*graph_);
    return interpret_altered(*graph_, inputs, [&](ValueId id, Tensor value) {
      if (!depends[id] || !is_inexact(value.dtype)) return value;
      Tensor coarse = Tensor::copy_of(value.view(), value.dtype);
      const bool up = ((2 * int64_t{id} >> trial / 2) + trial) % 2 != 0;
      const bool is_input = graph_->nodes[id].op->kind() == OpKind::kInput;
      if (real_of(value.dtype) == DType::kFloat32)
        coarsen<float, uint32_t>(coarse, 7, up, is_input);
      if (real_of(value.dtype) == DType::kFloat64)
        coarsen<double, uint64_t>(coarse, 13, up, is_input);
      return coarse;
    });
  }

  Distance distance(const Tensor& actual, const Tensor& expected) const {
    if (expected.size() == 0 || std::memcmp(actual.data.get(), expected.data.get(),
                                            expected.size() * item_size(expected.dtype)) == 0) {
      return {};
    }
    const Tensor got = actual.as(DType::kComplex128);
    const Tensor wanted = expected.as(DType::kComplex128);
    const std::span<const Number> left = numbers_of(got);
    const std::span<const Number> right = numbers_of(wanted);
    Distance result{.identical = false};
    for (size_t i = 0; i < left.size(); ++i) {
      const Number a = left[i];
      const Number b = right[i];
      if (is_finite(a) && is_finite(b)) {
        result.finite = std::max(result.finite, std::abs(a - b));
      } else if (!is_empty_sum(a, b)) {
        // Another order may turn a NaN into an infinity, but not change an infinity's sign.
        result.in_kind = result.in_kind || is_finite(a) != is_finite(b) || a == -b;
      }
    }
    return result;
  }

  // A sum of no terms is 0, but op by op that 0 may be multiplied by an infinity or a NaN.
  bool is_empty_sum(Number actual, Number expected) const {
    return has_empty_input_ && is_finite(actual) && std::isnan(expected.real() + expected.imag());
  }

  PlanPtr plan_;
  GraphPtr graph_;
  std::vector<Layout> inputs_;
  bool updates_inputs_;
  bool has_empty_input_;
};

}  // namespace

PlanPtr with_checks(PlanPtr plan, GraphPtr graph, const PlanRequest& request) {
  return std::make_shared<CheckedPlan>(std::move(plan), std::move(graph), request.input_layouts(),
                                       request.updates_inputs());
}

}  // namespace einjit::jit
