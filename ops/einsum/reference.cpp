#include "ops/einsum/reference.h"

#include <utility>

#include "core/scalar.h"
#include "core/strided.h"
#include "ops/einsum/greedy.h"
#include "ops/einsum/network.h"
#include "ops/rules.h"

namespace einjit {
namespace {

// Calls visit(T{}) with the type of an accumulator.
template <class Visitor>
void visit_accumulator(DType dtype, Visitor visit) {
  visit_dtype(dtype, [&visit]<class T>(T zero) {
    if constexpr (std::same_as<T, bool> || std::same_as<T, std::complex<double>> ||
                  (sizeof(T) == sizeof(int64_t) && !Complex<T>)) {
      visit(zero);
    } else {
      throw InternalError("not an accumulator's type");
    }
  });
}

// totals[i * stride] = fold(totals[i * stride], term(i)) for each i below `count`. A run that goes
// into one total is folded by itself first, which keeps long sums accurate.
template <class T, class Fold, class Element>
void accumulate_run(T* totals, int64_t stride, int64_t count, Fold fold, Element term) {
  if (stride != 0) {
    for (int64_t i = 0; i < count; ++i) totals[i * stride] = fold(totals[i * stride], term(i));
    return;
  }
  T partial = term(0);
  for (int64_t i = 1; i < count; ++i) partial = fold(partial, term(i));
  *totals = fold(*totals, partial);
}

struct LabelledTensor {
  Tensor value;
  Labels labels;
};

Dims shape_of(const Labels& labels, const Dims& extents) {
  Dims shape;
  for (const int label : labels) shape.push_back(extents[label]);
  return shape;
}

// How many elements a step of `label` moves the term: none where it broadcasts.
int64_t stride_of(const LabelledTensor& term, int label) {
  int64_t stride = 0;
  int64_t step = 1;
  for (size_t axis = term.labels.size(); axis-- > 0; step *= term.value.shape[axis]) {
    if (term.labels[axis] == label && term.value.shape[axis] != 1) stride += step;
  }
  return stride;
}

// Sums a * b, or a alone, over the labels that `labels` lacks.
LabelledTensor contract(const LabelledTensor& a, const LabelledTensor* b, const Labels& labels,
                        const Dims& extents) {
  LabelledTensor result{Tensor::zeros(a.value.dtype, shape_of(labels, extents)), labels};
  Labels loops = a.labels;
  if (b != nullptr) loops.insert(loops.end(), b->labels.begin(), b->labels.end());
  loops = distinct(loops);
  const auto strides_of = [&](int label) {
    return std::array{stride_of(result, label), stride_of(a, label),
                      b != nullptr ? stride_of(*b, label) : 0};
  };
  // The loop with the shortest steps goes innermost.
  std::ranges::stable_sort(loops, std::greater{},
                           [&](int label) { return std::ranges::max(strides_of(label)); });
  std::array<Dims, 3> strides;
  for (const int label : loops) {
    const auto steps = strides_of(label);
    for (size_t i = 0; i < steps.size(); ++i) strides[i].push_back(steps[i]);
  }
  visit_accumulator(result.value.dtype, [&]<class T>(T) {
    for_each_run(shape_of(loops, extents), strides, [&](const auto& at, const auto& run) {
      const T* first = a.value.elements<T>() + at[1];
      const T* second = b != nullptr ? b->value.elements<T>() + at[2] : nullptr;
      accumulate_run(
          result.value.elements<T>() + at[0], run.strides[0], run.extent,
          [](T x, T y) { return scalar::add(x, y); },
          [&](int64_t i) {
            const T x = first[i * run.strides[1]];
            return second != nullptr ? scalar::mul(x, second[i * run.strides[2]]) : x;
          });
    });
  });
  return result;
}

}  // namespace

Tensor evaluate_einsum(const Equation& equation, std::span<const Tensor> operands, DType dtype) {
  std::vector<Dims> shapes;
  for (const Tensor& operand : operands) shapes.push_back(operand.shape);
  const Dims extents = label_extents(equation, shapes);
  if (std::ranges::find(extents, 0) != extents.end()) {
    return Tensor::zeros(carrier_of(dtype), shape_of(equation.output, extents));
  }
  Network network(equation);
  std::vector<LabelledTensor> terms;
  for (int i = 0; i < std::ssize(operands); ++i) {
    LabelledTensor term{operands[i].as(ops::accumulator_of(dtype)), equation.operands[i]};
    const bool reduces = term.labels != network.labels(i);
    terms.push_back(reduces ? contract(term, nullptr, network.labels(i), extents) : term);
  }
  for (const std::vector<int>& pair : greedy_path(equation, extents)) {
    const LabelledTensor a = std::move(terms[pair[0]]);
    const LabelledTensor b = std::move(terms[pair[1]]);
    terms.push_back(contract(a, &b, network.labels(network.join(pair[0], pair[1])), extents));
  }
  LabelledTensor& last = terms.back();
  if (last.labels != equation.output) last = contract(last, nullptr, equation.output, extents);
  return last.value.as(carrier_of(dtype));
}

}  // namespace einjit
