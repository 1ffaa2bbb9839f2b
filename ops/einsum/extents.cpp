// The sizes of an equation's labels. Each negative extent but kUnknown stands for one name.
#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/op.h"
#include "ops/einsum/labels.h"

namespace einjit {
namespace {

std::string describe_label(const Equation& equation, int label) {
  const WrittenLabel written = equation.written[label];
  if (written < 0) return concat("axis ", written, " of the ellipsis '...'");
  return "label " + quote_label(written, equation.sublist);
}

// The extent of the label on `axis`, over all of its places in one operand: a diagonal does not
// broadcast.
template <class Shape>
Size extent_in_operand(const Equation& equation, size_t operand, const Shape& shape, size_t axis) {
  const std::vector<int>& labels = equation.operands[operand];
  Size extent = kUnknown;
  for (size_t other = 0; other < labels.size(); ++other) {
    if (labels[other] != labels[axis]) continue;
    if (extent >= 0 && shape[other] >= 0 && !agree(shape[other], extent)) {
      throw ValueError(concat(describe_label(equation, labels[axis]), " is repeated in operand ",
                              operand, ", of shape ", format_shape(shape), ", with sizes ", extent,
                              " and ", shape[other], ": a diagonal needs equal sizes"));
    }
    if (shape[other] >= 0 || extent == kUnknown) extent = shape[other];
  }
  return extent;
}

}  // namespace

template <class Shape>
Shape label_extents(const Equation& equation, const std::vector<Shape>& shapes) {
  if (shapes.size() != equation.operands.size()) {
    throw ValueError(concat("the equation has ", equation.operands.size(), " operands, but ",
                            shapes.size(), " were given"));
  }
  Shape extents(equation.label_count(), 1);
  std::vector<size_t> sources(extents.size());
  for (size_t operand = 0; operand < shapes.size(); ++operand) {
    const std::vector<int>& labels = equation.operands[operand];
    const Shape& shape = shapes[operand];
    if (shape.size() != labels.size()) {
      throw ValueError(concat("operand ", operand, " has rank ", shape.size(),
                              ", but its subscripts need ", labels.size()));
    }
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      const int label = labels[axis];
      const Size extent = extent_in_operand(equation, operand, shape, axis);
      auto& merged = extents[label];
      if (extent == 1 || extent == Size(merged)) continue;
      if (merged == 1 || (merged < 0 && extent >= 0)) {
        merged = extent;
        sources[label] = operand;
      } else if (merged < 0) {
        merged = kUnknown;  // Either of the two may turn out to be 1.
      } else if (extent >= 0 && !agree(extent, merged)) {
        throw ValueError(concat(describe_label(equation, label), " has size ", merged,
                                " in operand ", sources[label], ", of shape ",
                                format_shape(shapes[sources[label]]), ", but size ", extent,
                                " in operand ", operand, ", of shape ", format_shape(shape)));
      }
    }
  }
  return extents;
}
template Dims label_extents(const Equation&, const std::vector<Dims>&);
template Sizes label_extents(const Equation&, const std::vector<Sizes>&);

std::vector<SymbolicExtent> einsum_shape(const Equation& equation,
                                         std::span<const std::vector<SymbolicExtent>> shapes) {
  std::vector<SymbolicExtent> symbols = {std::monostate{}};  // That of extent -1 - index.
  std::map<std::string, int64_t> codes;
  const auto encode = [&](const SymbolicExtent& extent) {
    if (const auto* size = std::get_if<int64_t>(&extent)) {
      if (*size < 0) throw ValueError(concat("a size cannot be negative, as ", *size, " is"));
      return *size;
    }
    const auto* name = std::get_if<std::string>(&extent);
    if (name == nullptr) return kUnknown;
    const auto [entry, is_new] = codes.try_emplace(*name, -1 - std::ssize(symbols));
    if (is_new) symbols.push_back(extent);
    return entry->second;
  };
  std::vector<Dims> encoded;
  for (const std::vector<SymbolicExtent>& shape : shapes) {
    std::ranges::transform(shape, encoded.emplace_back(shape.size()).begin(), encode);
  }
  const Dims extents = label_extents(equation, encoded);
  std::vector<SymbolicExtent> result;
  for (const int label : equation.output) {
    const int64_t extent = extents[label];
    result.push_back(extent >= 0 ? SymbolicExtent{extent} : symbols[-1 - extent]);
  }
  return result;
}

}  // namespace einjit
