// Runs an einsum on the program's own buffers, then builds and runs a subgraph.
#include <einjit/einjit.h>

#include <cmath>
#include <iostream>
#include <vector>

namespace {

einjit::Subgraph build_softmax() {
  einjit::SubgraphBuilder builder("Softmax");
  const einjit::Value x = builder.input();
  const einjit::Value top = builder.apply("Reduce", {x}, {{"mode", "max"}, {"axis", -1}});
  const einjit::Value powers = builder.elemwise("exp", {builder.elemwise("sub", {x, top})});
  const einjit::Value total = builder.apply("Reduce", {powers}, {{"mode", "sum"}, {"axis", -1}});
  return builder.build({builder.elemwise("div", {powers, total})});
}

void print(const char* name, const std::vector<float>& values) {
  std::cout << name << ':';
  for (const float value : values) std::cout << ' ' << value;
  std::cout << '\n';
}

}  // namespace

int main() try {
  const std::vector<float> queries = {1, 0, 2, 0, 1, 1};
  const std::vector<float> keys = {1, 1, 0, 0, 2, 1};
  std::vector<float> scores(4);
  einjit::einsum("qd,kd->qk", {{queries.data(), {2, 3}}, {keys.data(), {2, 3}}},
                 {scores.data(), {2, 2}});
  print("scores", scores);

  const einjit::Subgraph softmax = build_softmax();
  std::vector<float> weights(4);
  softmax.run({{scores.data(), {2, 2}}}, {{weights.data(), {2, 2}}});
  print("weights", weights);

  const bool right = scores == std::vector<float>{1, 2, 1, 3} &&
                     std::abs(weights[0] - 1 / (1 + std::exp(1.0))) < 1e-6;
  return right ? 0 : 1;
} catch (const einjit::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
