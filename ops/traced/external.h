#pragma once

#include <string>

#include "ops/rules.h"

namespace einjit::ops {

// A call of a function that the host program has, such as numpy.linalg.solve. The inputs are its
// arrays, of the sizes for which it was made.
struct External {
  std::string function;
  std::string arguments;  // The rest of the call, in the host's own notation.
  DType dtype = DType::kFloat64;
  Dims shape;

  // Fills `result`, or throws. It is called on the thread that runs or compiles the graph.
  using Host = void (*)(const External& call, Tensors inputs, const Tensor& result);
  static void set_host(Host host);
  void run(Tensors inputs, const Tensor& result) const;

  void fields(Fields& field);
  void validate() const;
  ValueInfo infer(Infos inputs) const;
  Tensor evaluate(Tensors inputs, const ValueInfo& result) const;
  ValueId vjp(Derivation& node, ValueId cotangent, int input) const;
  ValueId jvp(Derivation& node, Tangents tangents) const;
  ValueId batch(Batching& node) const;
};

}  // namespace einjit::ops
