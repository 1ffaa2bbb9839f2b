// Any text is refused with a ValueError, or has a stable canonical form and graphs that agree.
#include <cstdlib>
#include <cstring>

#include "core/error.h"
#include "ops/einsum/build.h"

namespace {

using namespace einjit;

constexpr int kMaxEvaluatedLabels = 10;

void require(bool condition) {
  if (!condition) std::abort();
}

void compare_graphs(const Equation& equation) {
  std::vector<Tensor> operands;
  std::vector<View> views;
  for (const std::vector<int>& labels : equation.operands) {
    Dims shape;
    for (const int label : labels) shape.push_back((label + operands.size()) % 3 == 0 ? 1 : 2);
    if (shape.size() > kMaxEvaluatedLabels) return;
    const Tensor& operand = operands.emplace_back(Tensor::zeros(DType::kInt32, shape));
    for (int i = 0; i < operand.size(); ++i) operand.elements<int32_t>()[i] = 2 * i + 1;
    views.push_back(operand.view());
  }
  const Tensor expected = interpret(build_einsum_node(equation, DType::kInt32), views)[0];
  for (const Strategy strategy : {Strategy::kMatmul, Strategy::kMultiply}) {
    const Tensor actual =
        interpret(build_einsum_graph(equation, DType::kInt32, strategy), views)[0];
    require(actual.shape == expected.shape && std::memcmp(actual.data.get(), expected.data.get(),
                                                          actual.size() * sizeof(int32_t)) == 0);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  std::string canonical;
  Equation equation;
  try {
    canonical = normalize(text, std::nullopt, false);
    const WrittenEquation written = parse_equation(text);
    std::vector<int> ndims;
    for (const std::vector<WrittenLabel>& term : written.operands) {
      const bool longer_ellipsis = !term.empty() && term[0] == kEllipsis;
      ndims.push_back(static_cast<int>(term.size()) + (longer_ellipsis ? 1 : 0));
    }
    equation = bind_ranks(written, ndims);
  } catch (const ValueError&) {
    return 0;
  }
  require(normalize(normalize(text, std::nullopt, true), std::nullopt, false) == canonical);
  require(normalize(to_string(equation), std::nullopt, false) == to_string(equation));
  verify(build_einsum_graph(equation, DType::kFloat32, Strategy::kMatmul));
  if (equation.label_count() <= kMaxEvaluatedLabels) compare_graphs(equation);
  return 0;
}
