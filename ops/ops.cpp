// Gives each struct of parameters the Op interface.
#include "ops/ops.h"

#include <array>
#include <limits>
#include <utility>

namespace einjit {
namespace ops {
namespace {

template <class Parameters>
constexpr OpKind kKindOf = {};
#define EINJIT_KIND(Name) \
  template <>             \
  constexpr OpKind kKindOf<Name> = OpKind::k##Name;
EINJIT_FOR_EACH_OP(EINJIT_KIND)
#undef EINJIT_KIND
static_assert(OpKind::kInput == OpKind{});

template <class Parameters>
concept Source = Parameters::kIsSource;

template <class Parameters>
constexpr size_t first_shape_input() {
  if constexpr (requires { Parameters::kFirstShapeInput; }) return Parameters::kFirstShapeInput;
  return std::numeric_limits<size_t>::max();
}

template <class Parameters>
std::vector<Attribute> show_fields(Parameters& parameters, Fields& fields) {
  if constexpr (!std::is_empty_v<Parameters>) parameters.fields(fields);
  return fields.finish();
}

template <class Parameters>
class OpOf final : public Op {
 public:
  explicit OpOf(Parameters parameters) : op_(std::move(parameters)) {}
  const Parameters& parameters() const { return op_; }

  OpKind kind() const override { return kKindOf<Parameters>; }
  std::string_view name() const override { return name_of(kind()); }
  bool is_shape_input(size_t input) const override { return einjit::is_shape_input(kind(), input); }

  std::vector<Attribute> attributes() const override {
    Parameters copy = op_;
    Fields fields;
    return show_fields(copy, fields);
  }

  ValueInfo infer(Infos inputs) const override { return op_.infer(inputs); }

  Tensor evaluate(Tensors inputs, const ValueInfo& result) const override {
    return op_.evaluate(inputs, result);
  }

  ValueId vjp(Derivation& node, ValueId cotangent, int input) const override {
    if constexpr (!Source<Parameters>) return op_.vjp(node, cotangent, input);
    return kNoValue;
  }

  ValueId jvp(Derivation& node, Tangents tangents) const override {
    if constexpr (!Source<Parameters>) return op_.jvp(node, tangents);
    return kNoValue;
  }

  ValueId batch(Batching& node) const override {
    if constexpr (!Source<Parameters>) return op_.batch(node);
    throw InternalError("a source was given a batch");
  }

  GraphPtr decomposition(Infos inputs) const override {
    if constexpr (requires { op_.decomposition(inputs); }) return op_.decomposition(inputs);
    return nullptr;
  }

 private:
  Parameters op_;
};

template <class Parameters>
OpPtr from_fields(Fields& fields) {
  Parameters parameters;
  const std::vector<Attribute> unknown = show_fields(parameters, fields);
  if (!unknown.empty()) fields.refuse(unknown[0].name, "there is no such parameter");
  if constexpr (requires { parameters.validate(); }) parameters.validate();
  return make(std::move(parameters));
}

struct OpRow {
  std::string_view name;
  size_t first_shape_input;
  OpPtr (*from_fields)(Fields& fields);
};

#define EINJIT_ROW(Name) OpRow{#Name, first_shape_input<Name>(), from_fields<Name>},
constexpr std::array kRows = {EINJIT_FOR_EACH_OP(EINJIT_ROW)};
#undef EINJIT_ROW

}  // namespace

template <class Parameters>
OpPtr make(Parameters parameters) {
  // As a pointer to the base, so that all ops share the code that counts references.
  return OpPtr(static_cast<const Op*>(new OpOf<Parameters>(std::move(parameters))));
}

template <class Parameters>
const Parameters* as(const Op& op) {
  if (op.kind() != kKindOf<Parameters>) return nullptr;
  return &static_cast<const OpOf<Parameters>&>(op).parameters();
}

#define EINJIT_INSTANTIATE(Name) \
  template OpPtr make(Name);     \
  template const Name* as(const Op&);
EINJIT_FOR_EACH_OP(EINJIT_INSTANTIATE)
#undef EINJIT_INSTANTIATE

OpPtr make_op(std::string_view name, const std::vector<Attribute>& attributes) {
  for (const OpRow& row : kRows) {
    if (row.name != name) continue;
    Fields fields(row.name, attributes);
    return row.from_fields(fields);
  }
  throw ValueError(concat("unknown op '", name, "'"));
}

}  // namespace ops

std::vector<OpKind> op_kinds() {
  std::vector<OpKind> kinds;
  for (int i = 0; i < static_cast<int>(OpKind::kExternal); ++i)
    kinds.push_back(static_cast<OpKind>(i));
  return kinds;
}

std::string_view name_of(OpKind kind) { return ops::kRows.at(static_cast<size_t>(kind)).name; }

bool is_shape_input(OpKind kind, size_t input) {
  return input >= ops::kRows.at(static_cast<size_t>(kind)).first_shape_input;
}

}  // namespace einjit
