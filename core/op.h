#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/tensor.h"

namespace einjit {

using ValueId = int32_t;
inline constexpr ValueId kNoValue = -1;
inline constexpr int64_t kUnknown = -1;

// What is known of a value before it is computed. The rank always is; an extent may be kUnknown.
struct ValueInfo {
  DType dtype = DType::kFloat32;
  Sizes shape;
  // The elements of a small integer or bool of rank 0 or 1 that follows from shapes and constants.
  std::optional<std::vector<std::optional<Size>>> elements;
};

inline constexpr int64_t kMaxElements = 256;

bool all_known(const Sizes& shape);
bool may_have_elements(DType dtype, const Sizes& shape);
ValueInfo info_of(const Tensor& value);
// The elements, when every one is known.
std::optional<Sizes> known_elements(const ValueInfo& info);

// Listed in ops/ops.h. The first is that of a graph's inputs.
enum class OpKind : uint8_t;

// An op's parameters in a form that printing, comparing, storing and binding can all use.
struct Attribute {
  std::string name;
  std::variant<std::monostate, bool, int64_t, std::string, Dims, Tensor> value;
};

class Batching;
class Derivation;
struct Graph;

// What an op means. Ops are immutable, have one result, and are shared between graphs.
class Op {
 public:
  virtual ~Op() = default;

  virtual OpKind kind() const = 0;
  bool is_input() const { return kind() == OpKind{}; }
  virtual std::string_view name() const = 0;
  virtual std::vector<Attribute> attributes() const = 0;

  // Whether the input is a shape or an index, whose elements decide the result's shape.
  virtual bool is_shape_input(size_t input) const = 0;

  // Throws ValueError or TypeError for inputs that the op does not take.
  virtual ValueInfo infer(std::span<const ValueInfo* const> inputs) const = 0;

  // The plain reference. Tensors of a half type are passed and returned in their carrier type.
  virtual Tensor evaluate(std::span<const Tensor> inputs, const ValueInfo& result) const = 0;

  // Derivatives, built from ordinary ops. kNoValue stands for zero.
  virtual ValueId vjp(Derivation& node, ValueId cotangent, int input) const = 0;
  virtual ValueId jvp(Derivation& node, std::span<const ValueId> tangents) const = 0;

  // The op on a whole batch, which is the result's first axis.
  virtual ValueId batch(Batching& node) const = 0;

  // The same computation in other ops, for inputs on which the back ends lack this one, or null.
  virtual std::shared_ptr<const Graph> decomposition(
      std::span<const ValueInfo* const> inputs) const = 0;
};

using OpPtr = std::shared_ptr<const Op>;

// `Reduce(mode="sum", axis=1)`.
std::string to_string(const Op& op);

}  // namespace einjit
