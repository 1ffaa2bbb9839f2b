#include "core/pointwise.h"

#include <algorithm>
#include <array>

#include "core/error.h"

namespace einjit {
namespace {

// What a mode does to the promotion of its arguments' types.
enum TypeRule : uint8_t {
  kPlain = 0,
  kNoBool = 1 << 0,
  kNoComplex = 1 << 1,
  kExactOnly = 1 << 2,
  kBoolAsInt8 = 1 << 3,
  kExactAsFloat = 1 << 4,  // The narrowest that holds it.
  kExactAsDouble = 1 << 5,
  kGivesBool = 1 << 6,
  kGivesReal = 1 << 7,
};

struct ModeInfo {
  std::string_view name;
  int arity;
  int rules;
};

// In the order of the enum.
constexpr auto kModes = std::to_array<ModeInfo>({
    {"add", 2, kPlain},
    {"sub", 2, kNoBool},
    {"mul", 2, kPlain},
    {"div", 2, kExactAsDouble},
    {"floor_div", 2, kBoolAsInt8 | kNoComplex},
    {"mod", 2, kBoolAsInt8 | kNoComplex},
    {"pow", 2, kBoolAsInt8},
    {"max", 2, kPlain},
    {"min", 2, kPlain},
    {"lt", 2, kGivesBool},
    {"le", 2, kGivesBool},
    {"eq", 2, kGivesBool},
    {"ne", 2, kGivesBool},
    {"ge", 2, kGivesBool},
    {"gt", 2, kGivesBool},
    {"and", 2, kExactOnly},
    {"or", 2, kExactOnly},
    {"xor", 2, kExactOnly},
    {"not", 1, kExactOnly},
    {"neg", 1, kNoBool},
    {"abs", 1, kGivesReal},
    {"sign", 1, kNoBool},
    {"floor", 1, kNoComplex},
    {"ceil", 1, kNoComplex},
    {"round", 1, kPlain},
    {"relu", 1, kNoComplex},
    {"conj", 1, kBoolAsInt8},
    {"real", 1, kGivesReal},
    {"imag", 1, kGivesReal},
    {"exp", 1, kExactAsFloat},
    {"log", 1, kExactAsFloat},
    {"log1p", 1, kExactAsFloat},
    {"expm1", 1, kExactAsFloat},
    {"sqrt", 1, kExactAsFloat},
    {"rsqrt", 1, kExactAsFloat},
    {"tanh", 1, kExactAsFloat},
    {"sigmoid", 1, kExactAsFloat},
    {"erf", 1, kExactAsFloat | kNoComplex},
    {"sin", 1, kExactAsFloat},
    {"cos", 1, kExactAsFloat},
    {"where", 3, kPlain},
    {"fma3", 3, kPlain},
    {"fma4", 4, kPlain},
    {"switch_gt0", 2, kNoComplex},
    {"abs_grad", 2, kNoBool | kNoComplex},
    {"cond_leq_mov", 3, kNoComplex},
});
static_assert(kModes.size() == static_cast<size_t>(Pointwise::kCondLeqMov) + 1);

const ModeInfo& info_of(Pointwise mode) { return kModes.at(static_cast<size_t>(mode)); }

}  // namespace

int arity_of(Pointwise mode) { return info_of(mode).arity; }

std::string_view name_of(Pointwise mode) { return info_of(mode).name; }

Pointwise parse_pointwise(std::string_view name) {
  const auto* found = std::ranges::find(kModes, name, &ModeInfo::name);
  if (found == kModes.end()) throw ValueError(concat("unknown Elemwise mode '", name, "'"));
  return static_cast<Pointwise>(found - kModes.begin());
}

DType promote_all(std::span<const DType> dtypes) {
  // Promotion is not associative. As in NumPy, the most general type meets each of the others.
  DType common = dtypes.empty() ? DType::kBool : std::ranges::max(dtypes);
  for (const DType dtype : dtypes) common = promote(common, dtype);
  return common;
}

PointwiseTypes resolve_types(Pointwise mode, std::span<const DType> arguments) {
  const ModeInfo& info = info_of(mode);
  if (std::ssize(arguments) != info.arity) {
    throw ValueError(concat(info.name, " takes ", info.arity,
                            info.arity == 1 ? " input" : " inputs", ", not ", arguments.size()));
  }
  const auto has = [&info](TypeRule rule) { return (info.rules & rule) != 0; };
  DType common = promote_all(arguments.subspan(mode == Pointwise::kWhere ? 1 : 0));
  if ((has(kNoBool) && common == DType::kBool) || (has(kNoComplex) && is_complex(common)) ||
      (has(kExactOnly) && is_inexact(common))) {
    throw TypeError(concat(info.name, " is not defined for ", name_of(common)));
  }
  if (has(kBoolAsInt8) && common == DType::kBool) common = DType::kInt8;
  if (has(kExactAsFloat) && !is_inexact(common)) common = promote(common, DType::kFloat16);
  if (has(kExactAsDouble) && !is_inexact(common)) common = DType::kFloat64;
  if (has(kGivesBool)) return {common, DType::kBool};
  return {common, has(kGivesReal) ? real_of(common) : common};
}

}  // namespace einjit
