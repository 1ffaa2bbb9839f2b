#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "core/error.h"
#include "ops/einsum/labels.h"

namespace einjit {
namespace {

std::u32string decode_utf8(std::string_view text) {
  constexpr std::array<char32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  std::u32string decoded;
  decoded.reserve(text.size());
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at]);
    const size_t length = std::countl_one(lead);
    bool valid = length != 1 && length < kSmallest.size() && at + length <= text.size();
    char32_t point = lead & (0x7fU >> length);
    for (size_t i = 1; valid && i < length; ++i) {
      const auto next = static_cast<uint8_t>(text[at + i]);
      valid = (next & 0xc0) == 0x80;
      point = (point << 6) | (next & 0x3fU);
    }
    if (!valid || point < kSmallest[length] || point > 0x10ffff || (point >> 11) == 0x1b) {
      throw ValueError(concat("the equation is not valid UTF-8 at byte ", at));
    }
    decoded += point;
    at += std::max<size_t>(length, 1);
  }
  return decoded;
}

// Unicode's white space, and the invisible marks that come along with pasted or saved text.
bool is_blank(char32_t c) {
  if (c < 0x80) return c == U' ' || (c >= U'\t' && c <= U'\r');
  const auto is_in = [c](char32_t first, char32_t last) { return c >= first && c <= last; };
  constexpr std::u32string_view kOthers = U"\x85\xa0\xad\x1680\x180e\x3000";
  return is_in(0x2000, 0x200f) || is_in(0x2028, 0x202f) || is_in(0x205f, 0x206f) ||
         c == kByteOrderMark || kOthers.find(c) != std::u32string_view::npos;
}

bool is_label(char32_t c) {
  if (c >= 0x80) return c != U'→' && c != U'…';
  return (c >= U'a' && c <= U'z') || (c >= U'A' && c <= U'Z');
}

std::string printable(char32_t c) { return c < U' ' || c == 0x7f ? " " : encode_utf8(c); }

std::string explain_bad_character(char32_t c) {
  if (c == U'→') return "the arrow '→' must be typed as '->'";
  if (c == U'…') return "the ellipsis '…' must be typed as three dots, '...'";
  if (c == U'.') return "an ellipsis is exactly three dots, '...'";
  if (c == U'-' || c == U'>')
    return concat('\'', printable(c), "' is only valid in the arrow '->'");
  if (c < U' ') return concat("the control character ", static_cast<int>(c), " is not a label");
  return concat('\'', printable(c), "' is not a label: labels are letters");
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(decode_utf8(text)) {}

  WrittenEquation parse() {
    equation_.operands.emplace_back();
    while (at_ < text_.size()) at_ += read_token();
    if (const auto bad = find_bad_output(equation_)) {
      at_ = output_places_[bad->first];
      fail(bad->second);
    }
    return std::move(equation_);
  }

 private:
  // Returns the token's length.
  size_t read_token() {
    const std::u32string_view rest = std::u32string_view(text_).substr(at_);
    if (is_blank(rest[0])) return 1;
    if (is_label(rest[0])) {
      append(rest[0]);
      return 1;
    }
    if (rest.starts_with(U"...")) {
      if (std::exchange(term_has_ellipsis_, true)) fail("a term may have only one ellipsis");
      append(kEllipsis);
      return 3;
    }
    term_has_ellipsis_ = false;
    if (rest[0] == U',') {
      if (equation_.output) fail("there is one output, so no comma may follow '->'");
      equation_.operands.emplace_back();
      return 1;
    }
    if (!rest.starts_with(U"->")) fail(explain_bad_character(rest[0]));
    if (equation_.output) fail("there may be only one '->'");
    equation_.output.emplace();
    return 2;
  }

  void append(WrittenLabel label) {
    if (equation_.output) {
      equation_.output->push_back(label);
      output_places_.push_back(at_);
    } else {
      equation_.operands.back().push_back(label);
    }
  }

  // Quotes the equation around the current character, with a caret under it.
  [[noreturn]] void fail(const std::string& problem) const {
    constexpr size_t kContext = 40;
    const size_t first = at_ - std::min(at_, kContext);
    const size_t last = std::min(text_.size(), at_ + kContext);
    std::string excerpt = first > 0 ? "[...] " : "";
    const std::string indent(excerpt.size() + at_ - first, ' ');
    for (size_t i = first; i < last; ++i) excerpt += printable(text_[i]);
    throw ValueError(concat("invalid einsum equation at position ", at_, ": ", problem, "\n  ",
                            excerpt, last < text_.size() ? " [...]" : "", "\n  ", indent, '^'));
  }

  std::u32string text_;
  size_t at_ = 0;
  bool term_has_ellipsis_ = false;
  WrittenEquation equation_;
  std::vector<size_t> output_places_;
};

}  // namespace

WrittenEquation parse_equation(std::string_view text) { return Parser(text).parse(); }

}  // namespace einjit
