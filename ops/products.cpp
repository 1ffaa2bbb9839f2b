// Ops that multiply and sum.
#include "ops/einsum/reference.h"
#include "ops/rules.h"

namespace einjit::ops {
namespace {

template <class Product>
ValueInfo infer_product(const Product& op, Infos inputs, size_t rank) {
  expect_inputs(inputs, 2);
  const Dims& a = inputs[0]->shape;
  const Dims& b = inputs[1]->shape;
  if (a.size() != rank || b.size() != rank) {
    throw ValueError(concat("both inputs must have rank ", rank));
  }
  const auto agreed = [](const char* what, int64_t first, int64_t second) {
    const std::optional<int64_t> extent = unify(first, second);
    if (!extent)
      throw ValueError(concat("the ", what, " sizes ", first, " and ", second, " differ"));
    return *extent;
  };
  const size_t rows = rank - 2;
  const size_t columns = rank - 1;
  agreed("inner", a[op.transpose_a ? rows : columns], b[op.transpose_b ? columns : rows]);
  ValueInfo result{common_dtype(inputs), Dims(rank)};
  if (rank == 3) result.shape[0] = agreed("batch", a[0], b[0]);
  result.shape[rows] = a[op.transpose_a ? columns : rows];
  result.shape[columns] = b[op.transpose_b ? rows : columns];
  return result;
}

template <class Product>
Tensor evaluate_product(const Product& op, const char* batch, Tensors inputs, DType dtype) {
  const std::string equation = concat(batch, op.transpose_a ? "ki," : "ik,", batch,
                                      op.transpose_b ? "jk->" : "kj->", batch, "ij");
  return evaluate_einsum(bind_ranks(parse_equation(equation), std::nullopt), inputs, dtype);
}

}  // namespace

template <>
ValueInfo OpOf<MatrixMul>::infer(Infos inputs) const {
  return infer_product(parameters_, inputs, 2);
}

template <>
Tensor OpOf<MatrixMul>::evaluate(Tensors inputs, const ValueInfo& result) const {
  return evaluate_product(parameters_, "", inputs, result.dtype);
}

template <>
ValueInfo OpOf<BatchedMatrixMul>::infer(Infos inputs) const {
  return infer_product(parameters_, inputs, 3);
}

template <>
Tensor OpOf<BatchedMatrixMul>::evaluate(Tensors inputs, const ValueInfo& result) const {
  return evaluate_product(parameters_, "b", inputs, result.dtype);
}

template <>
ValueInfo OpOf<Einsum>::infer(Infos inputs) const {
  std::vector<Dims> shapes;
  shapes.reserve(inputs.size());
  for (const ValueInfo* input : inputs) shapes.push_back(input->shape);
  const Equation equation = bind_shapes(parameters_.equation, shapes);
  // The output's labels are numbered first.
  ValueInfo result{common_dtype(inputs), label_extents(equation, shapes)};
  result.shape.resize(equation.output.size());
  return result;
}

template <>
Tensor OpOf<Einsum>::evaluate(Tensors inputs, const ValueInfo& result) const {
  std::vector<Dims> shapes;
  for (const Tensor& input : inputs) shapes.push_back(input.shape);
  return evaluate_einsum(bind_shapes(parameters_.equation, shapes), inputs, result.dtype);
}

}  // namespace einjit::ops
