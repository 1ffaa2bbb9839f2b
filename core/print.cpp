#include <algorithm>
#include <array>
#include <complex>
#include <cstdio>

#include "core/error.h"
#include "core/graph.h"

namespace einjit {
namespace {

template <class Range, class Format>
std::string join(const Range& items, Format format) {
  std::string text;
  for (const auto& item : items) text += concat(text.empty() ? "" : ", ", format(item));
  return text;
}

std::string value_name(ValueId value) { return concat('%', value); }

std::string format_number(std::complex<double> number) {
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), number.imag() == 0 ? "%.10g" : "%.10g%+.10gj",
                number.real(), number.imag());
  return text.data();
}

struct AttributePrinter {
  std::string operator()(std::monostate /*none*/) const { return "None"; }
  std::string operator()(bool value) const { return value ? "True" : "False"; }
  std::string operator()(int64_t value) const { return std::to_string(value); }

  std::string operator()(const std::string& value) const {
    const bool binary = std::ranges::any_of(value, [](unsigned char byte) { return byte < '\t'; });
    return binary ? concat('<', value.size(), " bytes>") : concat('"', value, '"');
  }

  std::string operator()(const Dims& values) const { return concat('[', join(values, *this), ']'); }

  std::string operator()(const Tensor& value) const {
    constexpr int64_t kMaxShown = 8;
    if (value.shape.size() > 1 || value.size() > kMaxShown) {
      return concat(name_of(value.dtype), format_shape(value.shape));
    }
    const Tensor wide = value.as(DType::kComplex128);
    const std::string text =
        join(std::span(wide.elements<std::complex<double>>(), wide.size()), format_number);
    return concat(name_of(value.dtype), ' ', value.shape.empty() ? text : concat('[', text, ']'));
  }
};

// Options that are off would only be noise.
bool is_unset(const Attribute& attribute) {
  const bool* flag = std::get_if<bool>(&attribute.value);
  return std::holds_alternative<std::monostate>(attribute.value) || (flag != nullptr && !*flag);
}

}  // namespace

std::string to_string(const Op& op) {
  std::vector<Attribute> attributes = op.attributes();
  std::erase_if(attributes, is_unset);
  const std::string shown = join(attributes, [](const Attribute& attribute) {
    return concat(attribute.name, '=', std::visit(AttributePrinter{}, attribute.value));
  });
  return concat(op.name(), '(', shown, ')');
}

std::string to_string(const Graph& graph) {
  std::string text = concat("subgraph ", graph.name, '(', join(graph.inputs, value_name),
                            "): ", name_of(graph.dtype), '\n');
  ValueId id = 0;
  for (const Node& node : graph.nodes) {
    text += concat("  ", value_name(id++), " = ", to_string(*node.op),
                   node.inputs.empty() ? "" : " ", join(node.inputs, value_name), '\n');
  }
  size_t index = 0;
  return text + "  return " + join(graph.outputs, [&](ValueId output) {
           const bool stopped =
               index < graph.output_has_grad.size() && !graph.output_has_grad[index];
           ++index;
           return value_name(output) + (stopped ? " (no gradient)" : "");
         });
}

}  // namespace einjit
