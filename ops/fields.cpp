#include "ops/fields.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/error.h"
#include "core/pointwise.h"
#include "ops/transform.h"

namespace einjit::ops {
namespace {

using Value = decltype(Attribute::value);

template <class Plain>
Value encode(const Plain& value) {
  return value;
}
Value encode(int value) { return int64_t{value}; }
Value encode(DType dtype) { return std::string(name_of(dtype)); }
Value encode(Pointwise mode) { return std::string(name_of(mode)); }
Value encode(const std::vector<int>& values) { return Dims(values.begin(), values.end()); }
Value encode(const GraphPtr& graph) { return serialize(*graph); }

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

void decode(const Value& value, std::vector<int>& numbers) {
  const Dims& wide = read<Dims>(value);
  if (wide.size() > kMaxRank) throw ValueError(concat("more than ", kMaxRank, " axes"));
  numbers.resize(wide.size());
  std::ranges::transform(wide, numbers.begin(), narrow);
}

template <class Inner>
void decode(const Value& value, std::optional<Inner>& optional) {
  if (!std::holds_alternative<std::monostate>(value)) decode(value, optional.emplace());
}

}  // namespace

void Fields::refuse(std::string_view name, std::string_view why) const {
  throw ValueError(concat("bad ", name, " for ", op_, ": ", why));
}

template <class Member>
void Fields::operator()(const char* name, Member& member) {
  if (op_.empty()) return attributes_.push_back({name, encode(member)});
  const auto is_named = [name](const Attribute& attribute) { return attribute.name == name; };
  try {
    for (const Attribute& attribute : attributes_) {
      if (is_named(attribute)) decode(attribute.value, member);
    }
  } catch (const Error& error) {
    refuse(name, error.what());
  }
  std::erase_if(attributes_, is_named);
}

size_t Fields::choose(const char* name, size_t index, std::span<const std::string_view> names) {
  std::string chosen(names[index]);
  (*this)(name, chosen);
  const auto found = std::ranges::find(names, chosen);
  if (found != names.end()) return found - names.begin();
  std::string why = concat("'", chosen, "' is none of ", names.front());
  for (size_t i = 1; i < names.size(); ++i) {
    why += concat(i + 1 < names.size() ? ", " : " and ", names[i]);
  }
  refuse(name, why);
}

template void Fields::operator()(const char*, bool&);
template void Fields::operator()(const char*, int&);
template void Fields::operator()(const char*, int64_t&);
template void Fields::operator()(const char*, std::optional<int>&);
template void Fields::operator()(const char*, std::vector<int>&);
template void Fields::operator()(const char*, Dims&);
template void Fields::operator()(const char*, std::string&);
template void Fields::operator()(const char*, DType&);
template void Fields::operator()(const char*, std::optional<DType>&);
template void Fields::operator()(const char*, Pointwise&);
template void Fields::operator()(const char*, Tensor&);
template void Fields::operator()(const char*, GraphPtr&);

}  // namespace einjit::ops
