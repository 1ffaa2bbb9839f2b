#include "jit/plan/checked_plan.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <memory>
#include <span>
#include <utility>

#include "core/error.h"

namespace einjit::jit {
namespace {

using Number = std::complex<double>;

// Sums in another order round differently, in proportion to their terms and not to their result.
double tolerance_of(DType dtype) {
  if (dtype == DType::kBFloat16) return 4e-2;
  if (dtype == DType::kFloat16) return 5e-3;
  return real_of(dtype) == DType::kFloat32 ? 2e-4 : 1e-10;
}

std::span<const Number> numbers_of(const Tensor& tensor) {
  return {reinterpret_cast<const Number*>(tensor.data.get()), static_cast<size_t>(tensor.size())};
}

bool is_finite(Number value) { return std::isfinite(value.real()) && std::isfinite(value.imag()); }

double largest_of(const Tensor& tensor) {
  double largest = 0;
  for (const Number value : numbers_of(tensor))
    largest = is_finite(value) ? std::max(largest, std::abs(value)) : largest;
  return largest;
}

class CheckedPlan final : public Plan {
 public:
  CheckedPlan(PlanPtr plan, GraphPtr graph, std::vector<Layout> inputs)
      : plan_(std::move(plan)), graph_(std::move(graph)), inputs_(std::move(inputs)) {
    summary_ = plan_->summary();
    summary_.estimated_seconds = std::max(1e-3, 100 * summary_.estimated_seconds);
  }

  void run(char* const* inputs, char* const* outputs) const override {
    std::vector<View> views;
    for (size_t i = 0; i < inputs_.size(); ++i) views.push_back({inputs[i], inputs_[i]});
    const std::vector<Tensor> expected = interpret(*graph_, views);
    plan_->run(inputs, outputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      const View result{outputs[i], summary_.outputs[i]};
      if (!agree(result, expected[i], 0) && !agree(result, expected[i], scale_of(views))) {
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
  // The size of the terms, for results in which they cancel.
  double scale_of(const std::vector<View>& inputs) const {
    double product = 1;
    double largest = 0;
    for (const View& input : inputs) {
      const double own = largest_of(Tensor::copy_of(input, DType::kComplex128));
      product *= own;
      largest = std::max(largest, own);
    }
    return graph_->equation.empty() ? largest : product;
  }

  bool agree(const View& result, const Tensor& reference, double scale) const {
    const DType stored = result.layout.dtype;
    const Tensor expected = Tensor::copy_of(reference.view(), stored);
    if (!is_inexact(reference.dtype)) {
      const Tensor actual = Tensor::copy_of(result, stored);
      return expected.size() == 0 || std::memcmp(actual.data.get(), expected.data.get(),
                                                 expected.size() * item_size(stored)) == 0;
    }
    double tolerance = std::max(tolerance_of(reference.dtype), tolerance_of(stored));
    for (const Layout& input : inputs_) {
      if (graph_->equation.empty() && is_inexact(input.dtype))
        tolerance = std::max(tolerance, tolerance_of(carrier_of(input.dtype)));
    }
    const Tensor wanted = Tensor::copy_of(expected.view(), DType::kComplex128);
    const Tensor actual = Tensor::copy_of(result, DType::kComplex128);
    const double allowed =
        (tolerance * std::max(scale, largest_of(wanted))) + (is_inexact(stored) ? 0 : 1);
    return std::ranges::equal(numbers_of(actual), numbers_of(wanted), [&](Number a, Number b) {
      return is_finite(a) && is_finite(b) ? std::abs(a - b) <= allowed
                                          : is_finite(a) == is_finite(b);
    });
  }

  PlanPtr plan_;
  GraphPtr graph_;
  std::vector<Layout> inputs_;
};

}  // namespace

PlanPtr with_checks(PlanPtr plan, GraphPtr graph, const PlanRequest& request) {
  return std::make_shared<CheckedPlan>(std::move(plan), std::move(graph), request.inputs);
}

}  // namespace einjit::jit
