// Makes ops, from their parameters or from attributes.
#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "ops/einsum/equation.h"
#include "ops/rules.h"
#include "ops/transform.h"

namespace einjit::ops {
namespace {

using Value = decltype(Attribute::value);

constexpr auto kReduceModes =
    std::to_array<std::string_view>({"sum", "sum_sqr", "product", "mean", "max", "min"});
constexpr size_t kSliceItemLength = 5;

template <class Parameters, class Member>
struct Field {
  const char* name;
  Member Parameters::* member;
};
template <class Parameters, class Member>
Field(const char*, Member Parameters::*) -> Field<Parameters, Member>;

// The one list of each op's parameters.
template <class P>
constexpr auto fields_of() {
  using enum OpKind;
  constexpr OpKind kKind = P::kKind;
  if constexpr (kKind == kInput) {
    return std::tuple{Field{"cast", &P::cast}, Field{"ndim", &P::ndim}};
  } else if constexpr (kKind == kConstant) {
    return std::tuple{Field{"value", &P::value}};
  } else if constexpr (kKind == kGetVarShape || kKind == kRemoveAxis || kKind == kAddAxis ||
                       kKind == kConcat) {
    return std::tuple{Field{"axis", &P::axis}};
  } else if constexpr (kKind == kReduce) {
    return std::tuple{Field{"mode", &P::mode}, Field{"axis", &P::axis},
                      Field{"keep_dtype", &P::keep_dtype}};
  } else if constexpr (kKind == kDimshuffle) {
    return std::tuple{Field{"pattern", &P::pattern}};
  } else if constexpr (kKind == kSubtensor || kKind == kSetSubtensor) {
    return std::tuple{Field{"items", &P::items}};
  } else if constexpr (kKind == kDiagonal) {
    return std::tuple{Field{"axes", &P::axes}, Field{"offset", &P::offset},
                      Field{"strict", &P::strict}};
  } else if constexpr (kKind == kMatrixMul || kKind == kBatchedMatrixMul) {
    return std::tuple{Field{"transpose_a", &P::transpose_a}, Field{"transpose_b", &P::transpose_b}};
  } else if constexpr (kKind == kEinsum) {
    return std::tuple{Field{"equation", &P::equation}};
  } else if constexpr (kKind == kElemwise) {
    return std::tuple{Field{"mode", &P::mode}};
  } else if constexpr (kKind == kTypeCvt) {
    return std::tuple{Field{"dtype", &P::dtype}};
  } else if constexpr (kKind == kIota) {
    return std::tuple{Field{"axis", &P::axis}, Field{"dtype", &P::dtype}};
  } else if constexpr (kKind == kCustomGrad) {
    return std::tuple{Field{"backward", &P::backward}, Field{"output", &P::output}};
  } else {
    static_assert(std::is_empty_v<P>);
    return std::tuple{};
  }
}

template <class Plain>
Value encode(const Plain& value) {
  return value;
}
Value encode(int value) { return int64_t{value}; }
Value encode(DType dtype) { return std::string(name_of(dtype)); }
Value encode(Pointwise mode) { return std::string(name_of(mode)); }
Value encode(ReduceMode mode) { return std::string(kReduceModes.at(static_cast<size_t>(mode))); }
Value encode(const std::vector<int>& values) { return Dims(values.begin(), values.end()); }
Value encode(const GraphPtr& graph) { return serialize(*graph); }

Value encode(const std::vector<SliceItem>& items) {
  Dims flat;
  for (const SliceItem& item : items) {
    flat.push_back(item.axis);
    for (const bool flag : {item.has_begin, item.has_end, item.has_step, item.has_index}) {
      flat.push_back(flag ? 1 : 0);
    }
  }
  return flat;
}

template <class Inner>
Value encode(const std::optional<Inner>& value) {
  return value ? encode(*value) : Value{};
}

template <class Plain>
const Plain& read(const Value& value) {
  constexpr auto kKinds = std::to_array<const char*>(
      {"None", "a bool", "an integer", "a string", "a list of integers", "an array"});
  if (const Plain* plain = std::get_if<Plain>(&value)) return *plain;
  throw ValueError(concat("expected ", kKinds.at(Value(std::in_place_type<Plain>).index()),
                          ", not ", kKinds.at(value.index())));
}

int narrow(int64_t value) {
  if (!std::in_range<int>(value)) throw ValueError(concat(value, " is out of range"));
  return static_cast<int>(value);
}

template <class Plain>
void decode(const Value& value, Plain& plain) {
  plain = read<Plain>(value);
}
void decode(const Value& value, int& number) { number = narrow(read<int64_t>(value)); }
void decode(const Value& value, DType& dtype) { dtype = parse_dtype(read<std::string>(value)); }
void decode(const Value& value, Pointwise& mode) {
  mode = parse_pointwise(read<std::string>(value));
}
void decode(const Value& value, GraphPtr& graph) {
  graph = std::make_shared<Graph>(deserialize(read<std::string>(value)));
}

void decode(const Value& value, ReduceMode& mode) {
  const auto& name = read<std::string>(value);
  const auto* found = std::ranges::find(kReduceModes, name);
  if (found == kReduceModes.end()) {
    throw ValueError(concat("'", name, "' is none of sum, sum_sqr, product, mean, max and min"));
  }
  mode = static_cast<ReduceMode>(found - kReduceModes.begin());
}

void decode(const Value& value, std::vector<int>& numbers) {
  const Dims& wide = read<Dims>(value);
  if (wide.size() > kMaxRank) throw ValueError(concat("more than ", kMaxRank, " axes"));
  numbers.resize(wide.size());
  std::ranges::transform(wide, numbers.begin(), narrow);
}

void decode(const Value& value, std::vector<SliceItem>& items) {
  const Dims& flat = read<Dims>(value);
  if (flat.size() % kSliceItemLength != 0) throw ValueError("an item is an axis and four flags");
  items.clear();
  for (auto at = flat.begin(); at != flat.end(); at += kSliceItemLength) {
    items.push_back({narrow(at[0]), at[1] != 0, at[2] != 0, at[3] != 0, at[4] != 0});
  }
}

template <class Inner>
void decode(const Value& value, std::optional<Inner>& optional) {
  if (!std::holds_alternative<std::monostate>(value)) decode(value, optional.emplace());
}

// What can be refused before the op has inputs.
template <class Parameters>
void validate(const Parameters& /*op*/) {}
void validate(const Einsum& op) { parse_equation(op.equation); }
void validate(const Constant& op) {
  if (!op.value.data) throw ValueError("Constant needs a value");
}
void validate(const CustomGrad& op) {
  if (!op.backward || op.output < 0 ||
      op.output + op.backward->outputs.size() >= op.backward->inputs.size()) {
    throw ValueError("CustomGrad needs a backward graph that takes its output's cotangent");
  }
}

template <class Parameters>
OpPtr from_attributes(const std::vector<Attribute>& attributes) {
  Parameters parameters;
  for (const Attribute& attribute : attributes) {
    const auto take = [&](const auto& field) {
      if (attribute.name != field.name) return false;
      decode(attribute.value, parameters.*field.member);
      return true;
    };
    try {
      if (!std::apply([&](auto... field) { return (take(field) || ...); },
                      fields_of<Parameters>())) {
        throw ValueError("there is no such parameter");
      }
    } catch (const Error& error) {
      throw ValueError(
          concat("bad ", attribute.name, " for ", name_of(Parameters::kKind), ": ", error.what()));
    }
  }
  validate(parameters);
  return make(std::move(parameters));
}

}  // namespace

template <class Parameters>
std::vector<Attribute> OpOf<Parameters>::attributes() const {
  return std::apply(
      [&](auto... field) {
        return std::vector<Attribute>{{field.name, encode(parameters_.*field.member)}...};
      },
      fields_of<Parameters>());
}

template <class Parameters>
OpPtr make(Parameters parameters) {
  return std::make_shared<OpOf<Parameters>>(std::move(parameters));
}

#define EINJIT_INSTANTIATE(Name) template OpPtr make(Name);
EINJIT_FOR_EACH_OP(EINJIT_INSTANTIATE)
#undef EINJIT_INSTANTIATE

OpPtr make_op(std::string_view name, const std::vector<Attribute>& attributes) {
#define EINJIT_MAKE_IF_NAMED(Name) \
  if (name == #Name) return from_attributes<Name>(attributes);
  EINJIT_FOR_EACH_OP(EINJIT_MAKE_IF_NAMED)
#undef EINJIT_MAKE_IF_NAMED
  throw ValueError(concat("unknown op '", name, "'"));
}

}  // namespace einjit::ops
