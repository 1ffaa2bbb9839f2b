#pragma once

#include <gtest/gtest.h>

#include <complex>
#include <random>
#include <string>
#include <vector>

#include "core/error.h"
#include "ops/einsum/build.h"
#include "ops/ops.h"
#include "ops/transform.h"

namespace einjit::test {

using Number = std::complex<double>;
using Numbers = std::vector<Number>;
using Tensors = std::vector<Tensor>;

inline Tensor tensor(const Dims& shape, const Numbers& values, DType dtype = DType::kFloat64) {
  const Tensor wide = Tensor::zeros(DType::kComplex128, shape);
  std::copy(values.begin(), values.end(), wide.elements<Number>());
  return wide.as(dtype);
}

inline Numbers numbers(const Tensor& value) {
  const Tensor wide = value.as(DType::kComplex128);
  return {wide.elements<Number>(), wide.elements<Number>() + wide.size()};
}

inline Tensor random_tensor(std::mt19937& random, const Dims& shape, DType dtype) {
  std::uniform_real_distribution<double> uniform(0.25, 2);
  Numbers values(element_count(shape));
  for (Number& value : values) value = {uniform(random), uniform(random) - 1};
  return tensor(shape, values, dtype);
}

inline Tensors run(const Graph& graph, const Tensors& inputs) {
  std::vector<View> views;
  for (const Tensor& input : inputs) views.push_back(input.view());
  return interpret(graph, views);
}

inline std::vector<ValueInfo> infos_of(const Tensors& inputs, bool with_sizes = true) {
  std::vector<ValueInfo> infos;
  for (const Tensor& input : inputs) {
    infos.push_back({input.dtype, with_sizes ? input.shape : Dims(input.shape.size(), kUnknown)});
  }
  return infos;
}

inline Equation equation_of(std::string_view text) {
  return bind_ranks(parse_equation(text), std::nullopt);
}

inline int count_nodes(const Graph& graph, OpKind kind) {
  int count = 0;
  for (const Node& node : graph.nodes) count += node.op->kind() == kind ? 1 : 0;
  return count;
}

// A graph being written. Its inputs are the values 0 to n-1.
struct Body {
  explicit Body(int inputs) {
    graph.name = "Test";
    for (int i = 0; i < inputs; ++i) graph.inputs.push_back(f(ops::Input{}, {}));
  }

  template <class Parameters>
  ValueId f(Parameters op, std::vector<ValueId> inputs) {
    return graph.add(ops::make(std::move(op)), std::move(inputs));
  }
  ValueId f(Pointwise mode, std::vector<ValueId> inputs) {
    return f(ops::Elemwise{mode}, std::move(inputs));
  }
  ValueId ints(const Dims& values) { return f(ops::Constant{Tensor::vector_of(values)}, {}); }
  ValueId number(double value) {
    return f(ops::Constant{Tensor::scalar(value, DType::kFloat64)}, {});
  }

  Graph returning(std::vector<ValueId> outputs) {
    graph.output_has_grad.assign(outputs.size(), true);
    graph.outputs = std::move(outputs);
    return graph;
  }

  Graph graph;
};

// One op on `inputs` of the graph, followed by a constant for each of `integers`.
template <class Parameters>
Graph graph_of(Parameters op, int inputs, const std::vector<Dims>& integers = {}) {
  Body body(inputs);
  std::vector<ValueId> arguments = body.graph.inputs;
  for (const Dims& values : integers) arguments.push_back(body.ints(values));
  return body.returning({body.f(std::move(op), arguments)});
}

inline void expect_close(const Tensor& actual, const Tensor& expected, double tolerance = 1e-12) {
  ASSERT_EQ(actual.shape, expected.shape);
  ASSERT_EQ(name_of(actual.dtype), name_of(expected.dtype));
  const Numbers got = numbers(actual);
  const Numbers wanted = numbers(expected);
  for (size_t i = 0; i < got.size(); ++i) {
    ASSERT_LE(std::abs(got[i] - wanted[i]), tolerance * (1 + std::abs(wanted[i])))
        << "element " << i << " is " << got[i] << ", not " << wanted[i];
  }
}

template <class Exception, class Call>
void expect_error(Call call, const std::vector<std::string>& parts) {
  try {
    call();
    ADD_FAILURE() << "no error with: " << parts.front();
  } catch (const Exception& error) {
    for (const std::string& part : parts) {
      EXPECT_NE(std::string(error.what()).find(part), std::string::npos) << error.what();
    }
  }
}

struct EinsumCase {
  Equation equation;
  Tensors operands;
};

// With diagonals, scalars, broadcasting and now and then an empty label.
inline EinsumCase random_einsum(std::mt19937& random, DType dtype) {
  constexpr int kLabels = 5;
  Dims extents(kLabels);
  for (int64_t& extent : extents) extent = random() % 30 == 0 ? 0 : 1 + random() % 3;
  std::vector<std::vector<int>> terms(1 + random() % 4);
  std::vector<int> output;
  Tensors operands;
  for (std::vector<int>& term : terms) {
    const auto stretched = random() % (2 * kLabels);
    Dims shape;
    for (auto rank = random() % 5; rank > 0; --rank) {
      const int label = term.emplace_back(random() % kLabels);
      shape.push_back(label == stretched ? 1 : extents[label]);
      if (random() % 3 == 0 && std::count(output.begin(), output.end(), label) == 0) {
        output.insert(output.begin() + random() % (output.size() + 1), label);
      }
    }
    operands.push_back(random_tensor(random, shape, dtype));
  }
  return {make_equation(terms, output), operands};
}

}  // namespace einjit::test
