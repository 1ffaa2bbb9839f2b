#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "einjit/array.h"
#include "einjit/error.h"
#include "einjit/runtime.h"

namespace einjit {

struct ArrayType {
  DType dtype = DType::kFloat32;
  Shape shape;
};

// A graph of ops that serves inputs of any size. Immutable, cheap to copy, and safe to run from
// many threads at once.
class Subgraph {
 public:
  std::vector<ArrayType> output_types(const std::vector<ConstArrayRef>& inputs) const;

  // Outputs may overlap the inputs. Invalid arguments throw, and leave the outputs as they were.
  void run(const std::vector<ConstArrayRef>& inputs, const std::vector<ArrayRef>& outputs,
           const Options& options = {}) const;

  std::string to_string() const;

  std::string to_bytes() const;
  static Subgraph from_bytes(std::string_view bytes);

 private:
  friend class SubgraphBuilder;
  struct Impl;
  explicit Subgraph(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
};

// A value of the subgraph being built, valid in the builder that gave it.
class Value {
  friend class SubgraphBuilder;
  Value(const void* builder, int32_t id) : builder_(builder), id_(id) {}

  const void* builder_;
  int32_t id_;
};

struct OpParameter {
  std::string name;
  std::variant<bool, int64_t, std::string, std::vector<int64_t>> value;
};

class SubgraphBuilder {
 public:
  // `dtype` is that of scalar constants.
  explicit SubgraphBuilder(std::string name, DType dtype = DType::kFloat32);
  SubgraphBuilder(SubgraphBuilder&&) noexcept;
  SubgraphBuilder& operator=(SubgraphBuilder&&) noexcept;
  ~SubgraphBuilder();

  Value input();
  Value scalar(double value);
  Value constant(const ConstArrayRef& array);  // Copies it.

  // Any op by name, as in apply("Reduce", {x}, {{"mode", "sum"}, {"axis", 1}}).
  Value apply(std::string_view op, const std::vector<Value>& inputs,
              const std::vector<OpParameter>& parameters = {});
  Value elemwise(std::string_view mode, const std::vector<Value>& inputs);
  Value einsum(std::string_view equation, const std::vector<Value>& operands);
  // Inlines another subgraph, and gives its outputs.
  std::vector<Value> call(const Subgraph& callee, const std::vector<Value>& inputs);

  Subgraph build(const std::vector<Value>& outputs) const;

 private:
  struct Impl;
  std::vector<int32_t> ids_of(const std::vector<Value>& values) const;

  std::unique_ptr<Impl> impl_;
};

}  // namespace einjit
