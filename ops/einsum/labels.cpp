#include "ops/einsum/labels.h"

#include <array>
#include <unordered_map>

#include "core/error.h"

namespace einjit {

std::string encode_utf8(WrittenLabel code_point) {
  if (code_point < 0x80) return {static_cast<char>(code_point)};
  constexpr std::array kLeads = {0xc0, 0xe0, 0xf0};
  int tail = 1;
  if (code_point >= 0x800) tail = code_point < 0x10000 ? 2 : 3;
  std::string bytes{static_cast<char>(kLeads.at(tail - 1) | (code_point >> (6 * tail)))};
  while (tail-- > 0) bytes += static_cast<char>(0x80 | ((code_point >> (6 * tail)) & 0x3f));
  return bytes;
}

std::string quote_label(WrittenLabel label, bool sublist) {
  return sublist ? std::to_string(label) : concat('\'', encode_utf8(label), '\'');
}

std::optional<std::pair<size_t, std::string>> find_bad_output(const WrittenEquation& equation) {
  if (!equation.output) return std::nullopt;
  const std::vector<WrittenLabel>& output = *equation.output;
  const auto problem = [&](size_t place, const char* what) {
    return std::pair{
        place, concat("the output's label ", quote_label(output[place], equation.sublist), what)};
  };
  std::unordered_map<WrittenLabel, bool> in_an_operand;
  for (size_t place = 0; place < output.size(); ++place) {
    if (output[place] != kEllipsis && !in_an_operand.emplace(output[place], false).second) {
      return problem(place, " is repeated");
    }
  }
  for (const std::vector<WrittenLabel>& operand : equation.operands) {
    for (const WrittenLabel label : operand) {
      if (const auto found = in_an_operand.find(label); found != in_an_operand.end()) {
        found->second = true;
      }
    }
  }
  for (size_t place = 0; place < output.size(); ++place) {
    if (output[place] != kEllipsis && !in_an_operand[output[place]]) {
      return problem(place, " is in no operand");
    }
  }
  return std::nullopt;
}

}  // namespace einjit
