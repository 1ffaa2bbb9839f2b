#include "ops/traced/external.h"

#include <atomic>

namespace einjit::ops {
namespace {

std::atomic<External::Host> external_host = nullptr;

[[noreturn]] void refuse_derivative(const std::string& function) {
  throw TypeError(concat(function,
                         " runs as a step in NumPy, and has no derivative; compute it "
                         "outside the differentiated function"));
}

}  // namespace

void External::set_host(Host host) { external_host = host; }

void External::run(Tensors inputs, const Tensor& result) const {
  const Host host = external_host;
  if (host == nullptr) throw TypeError(concat(function, " can run only inside Python"));
  host(*this, inputs, result);
}

void External::fields(Fields& field) {
  field("function", function);
  field("arguments", arguments);
  field("dtype", dtype);
  field("shape", shape);
}

void External::validate() const {
  if (!all_known(shape)) throw ValueError("External needs the shape of its result");
}

ValueInfo External::infer(Infos inputs) const {
  for (const ValueInfo* input : inputs) {
    for (const Size extent : input->shape) {
      if (extent.is_open()) extent.fix();
    }
  }
  return {dtype, shape};
}

Tensor External::evaluate(Tensors inputs, const ValueInfo& /*result*/) const {
  Tensor result = Tensor::zeros(carrier_of(dtype), shape);
  run(inputs, result);
  return result;
}

ValueId External::vjp(Derivation& /*node*/, ValueId /*cotangent*/, int /*input*/) const {
  refuse_derivative(function);
}

ValueId External::jvp(Derivation& /*node*/, Tangents /*tangents*/) const {
  refuse_derivative(function);
}

ValueId External::batch(Batching& /*node*/) const {
  throw TypeError(concat(function, " is mapped item by item"));
}

}  // namespace einjit::ops
