#pragma once

#include <optional>
#include <vector>

#include "ops/einsum/build.h"
#include "ops/ops.h"

namespace einjit::python {

// Builds a graph node by node. A node whose arguments are all known is inferred at once, and is
// not added if that fails.
class GraphBuilder {
 public:
  GraphBuilder(std::string name, DType dtype);

  ValueId add_input(const ops::Input& input, const std::optional<ValueInfo>& info);
  ValueId add(OpPtr op, std::vector<ValueId> arguments, std::string origin);
  std::vector<ValueId> add_graph(const Graph& callee, std::span<const ValueId> arguments);
  ValueId add_einsum(const Equation& equation, std::span<const ValueId> operands, Strategy strategy,
                     const ContractionPath* path);

  const std::optional<ValueInfo>& info(ValueId value) const;
  const Graph& graph() const { return graph_; }
  Graph finish(std::vector<ValueId> outputs, std::vector<bool> has_grad) const;

 private:
  // Nothing unless all are known.
  std::optional<std::vector<const ValueInfo*>> infos_of(std::span<const ValueId> values) const;
  std::optional<ValueInfo> infer(const Op& op, std::span<const ValueId> arguments) const;

  Graph graph_;
  std::vector<std::optional<ValueInfo>> infos_;
};

}  // namespace einjit::python
