#include "jit/lower/fields.h"

#include <algorithm>
#include <utility>

#include "jit/ir/indexing.h"

namespace einjit::jit {
namespace {

constexpr size_t kMostFields = 8;
constexpr size_t kMostTermsOfAField = 12;
constexpr double kFewestElements = 1024;

bool takes_bits(Pointwise mode) {
  using enum Pointwise;
  return mode == kAnd || mode == kShiftRight || mode == kFloorDiv || mode == kMod;
}

// The pointwise work that leads to a part.
struct Field {
  std::vector<int> terms;
  std::vector<Access> sources;  // Integers, of which each element of the part has its own.
  bool takes_bits = false;
};

std::optional<Field> field_of(const TermGraph& graph, const Value& part) {
  Field field;
  for (std::vector<Access> pending = {part.index}; !pending.empty();) {
    const Access index = std::move(pending.back());
    pending.pop_back();
    const Term& term = graph.terms[index.buffer];
    if (axes_of(index) != axes_of(part.index)) continue;
    if (!term.is_pointwise() || term.is_gather()) {
      if (is_integer(term.dtype)) field.sources.push_back(index);
      continue;
    }
    const bool applies = term.kind == Term::Kind::kApply;
    const bool on_bits = applies && is_integer(term.dtype) && takes_bits(term.mode);
    if (field.terms.size() == kMostTermsOfAField ||
        (applies && !on_bits && instructions_of(term.mode) > 2))
      return std::nullopt;
    field.takes_bits |= on_bits;
    field.terms.push_back(index.buffer);
    for (const Access& operand : term.operands) pending.push_back(compose(index, operand));
  }
  return field;
}

// The terms of all the fields, if the parts are such.
std::optional<std::vector<int>> field_terms(const TermGraph& graph,
                                            const std::vector<Value>& parts) {
  Field all;
  for (const Value& part : parts) {
    const std::optional<Field> field =
        part.shape == parts[0].shape ? field_of(graph, part) : std::nullopt;
    if (!field) return std::nullopt;
    if (&part == parts.data()) all.sources = field->sources;
    std::erase_if(all.sources, [&](const Access& source) {
      return std::ranges::count(field->sources, source) == 0;
    });
    all.terms.insert(all.terms.end(), field->terms.begin(), field->terms.end());
    all.takes_bits |= field->takes_bits;
  }
  return all.takes_bits && !all.sources.empty() ? std::optional(all.terms) : std::nullopt;
}

}  // namespace

std::optional<Value> join_fields(TermGraph& graph, const std::vector<Value>& parts, int axis,
                                 const Sizes& shape) {
  if (parts.size() < 2 || parts.size() > kMostFields || volume(parts[0].shape) < kFewestElements)
    return std::nullopt;
  const std::optional<std::vector<int>> terms = field_terms(graph, parts);
  if (!terms) return std::nullopt;
  for (const int id : *terms) graph.terms[id].is_field = true;

  Sizes stacked = parts[0].shape;
  stacked.insert(stacked.begin() + axis, std::ssize(parts));
  Access within;
  for (int dim = 0; dim < std::ssize(shape); ++dim)
    within.motions.push_back({dim < axis ? dim : dim + 1, dim});
  const Value number = view(graph.indices(std::ssize(parts)), stacked, {.motions = {{axis, 0}}});
  const auto apply = [&](Pointwise mode, DType dtype, const std::vector<Value>& arguments) {
    Value value = graph.apply(mode, dtype, arguments);
    graph.terms[value.index.buffer].is_field = true;
    return value;
  };
  Value chosen = view(parts.back(), stacked, within);
  for (auto i = std::ssize(parts) - 2; i >= 0; --i) {
    const Value is_own =
        apply(Pointwise::kEq, DType::kBool,
              {number, graph.filled(static_cast<double>(i), DType::kInt32, stacked)});
    chosen = apply(Pointwise::kWhere, graph.term_of(chosen).dtype,
                   {is_own, view(parts[i], stacked, within), chosen});
  }
  // The whole is an ordinary term, which several readers may want stored.
  return graph.reshape(graph.copy(chosen), shape);
}

}  // namespace einjit::jit
