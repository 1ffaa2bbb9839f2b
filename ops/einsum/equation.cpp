// From an equation as written to its canonical form.
#include "ops/einsum/equation.h"

#include <algorithm>
#include <unordered_map>

#include "core/error.h"
#include "ops/einsum/labels.h"

namespace einjit {
namespace {

using Subscripts = std::vector<WrittenLabel>;

bool has_ellipsis(const Subscripts& term) {
  return std::ranges::find(term, kEllipsis) != term.end();
}

// The ellipsis, then the labels that appear once, in order.
Subscripts implicit_output(const std::vector<Subscripts>& operands) {
  std::unordered_map<WrittenLabel, int64_t> counts;
  for (const Subscripts& operand : operands) {
    for (const WrittenLabel label : operand) ++counts[label];
  }
  Subscripts output;
  for (const auto& [label, count] : counts) {
    if (count == 1 || label == kEllipsis) output.push_back(label);
  }
  std::ranges::sort(output);
  return output;
}

std::string counted(size_t count, const char* noun) {
  return concat(count, ' ', noun, count == 1 ? "" : "s");
}

void check_form(const WrittenEquation& written) {
  if (written.operands.empty()) throw ValueError("an einsum needs at least one operand");
  if (written.operands.size() > kMaxOperands) {
    throw LimitError(concat("an einsum takes at most ", kMaxOperands, " operands, not ",
                            written.operands.size()));
  }
  const auto check_term = [](const Subscripts& term) {
    if (std::ranges::count(term, kEllipsis) > 1) {
      throw ValueError("a term may have only one ellipsis");
    }
    if (!term.empty() && std::ranges::min(term) < kEllipsis) {
      throw ValueError(concat("the label ", std::ranges::min(term), " is negative"));
    }
  };
  std::ranges::for_each(written.operands, check_term);
  if (written.output) check_term(*written.output);
  if (const auto bad = find_bad_output(written)) throw ValueError(bad->second);
}

std::string spell(const Subscripts& term, bool sublist = false) {
  std::string text;
  for (const WrittenLabel label : term) {
    if (sublist && !text.empty()) text += ", ";
    if (label == kEllipsis) {
      text += "...";
    } else {
      text += sublist ? std::to_string(label) : encode_utf8(label);
    }
  }
  return text;
}

std::string spell(const WrittenEquation& equation) {
  std::string text;
  for (const Subscripts& operand : equation.operands) text += spell(operand) + ',';
  if (!text.empty()) text.pop_back();
  return equation.output ? text + "->" + spell(*equation.output) : text;
}

// The equation with commas where the ranks put them, if that gives each operand a term.
std::optional<WrittenEquation> with_commas(const WrittenEquation& written,
                                           const std::vector<int>& ndims) {
  WrittenEquation mended{.output = written.output};
  for (const Subscripts& term : written.operands) {
    if (has_ellipsis(term)) return std::nullopt;
    auto first = term.begin();
    do {
      if (mended.operands.size() == ndims.size()) return std::nullopt;
      const int rank = ndims[mended.operands.size()];
      if (rank < 0 || rank > term.end() - first) return std::nullopt;
      mended.operands.emplace_back(first, first + rank);
      first += rank;
    } while (first != term.end());
  }
  if (mended.operands.size() != ndims.size()) return std::nullopt;
  return mended;
}

std::string guess_slip(const WrittenEquation& written, const std::vector<int>& ndims) {
  constexpr size_t kMostQuoted = 16;
  if (ndims.size() > written.operands.size()) {
    const bool quotes = !written.sublist && ndims.size() <= kMostQuoted;
    const auto mended = quotes ? with_commas(written, ndims) : std::nullopt;
    return concat("; is a comma missing?",
                  mended ? " The ranks fit '" + spell(*mended) + '\'' : "");
  }
  const bool may_be_stacked = ndims.size() == 1 && ndims[0] > std::ssize(written.operands[0]);
  return may_be_stacked ? "; pass the operands one by one, not as one list" : "";
}

void check_operand_count(const WrittenEquation& written, const std::vector<int>& ndims) {
  const size_t terms = written.operands.size();
  if (terms == ndims.size()) return;
  throw ValueError(concat("the equation has ", counted(terms, "operand"), ", but ", ndims.size(),
                          ndims.size() == 1 ? " was" : " were", " given",
                          guess_slip(written, ndims)));
}

void check_rank(int64_t rank, const char* whose) {
  if (rank <= kMaxRank) return;
  throw LimitError(concat(whose, " has rank ", rank, ", above the limit of ", kMaxRank));
}

// How many axes the operand's ellipsis stands for.
int64_t ellipsis_rank(const WrittenEquation& written, size_t operand, std::optional<int> ndim) {
  const Subscripts& term = written.operands[operand];
  const bool open = has_ellipsis(term);
  const int64_t labels = std::ssize(term) - (open ? 1 : 0);
  if (open && !ndim)
    throw ValueError("an equation with an ellipsis needs ndims, its operands' ranks");
  const int64_t rank = ndim.value_or(labels);
  check_rank(std::max(rank, labels), "an operand");
  if (open ? rank < labels : rank != labels) {
    const std::string text = spell(term, written.sublist);
    throw ValueError(concat("operand ", operand, " has rank ", rank, ", but its subscripts ",
                            written.sublist ? '[' + text + ']' : '\'' + text + '\'', " need ",
                            open ? "at least " : "", labels,
                            rank > labels ? "; '...' can stand for the other axes" : ""));
  }
  return rank - labels;
}

// Numbers labels in order of appearance.
class Numbering {
 public:
  int number(WrittenLabel label) {
    const auto [entry, is_new] = numbers_.try_emplace(label, static_cast<int>(written_.size()));
    if (is_new) written_.push_back(label);
    return entry->second;
  }

  std::vector<int> expand(const Subscripts& term, int64_t ellipsis_axes) {
    std::vector<int> labels;
    labels.reserve(term.size() + ellipsis_axes);
    for (const WrittenLabel label : term) {
      if (label != kEllipsis) {
        labels.push_back(number(label));
        continue;
      }
      for (int64_t place = ellipsis_axes; place > 0; --place) labels.push_back(number(-place));
    }
    return labels;
  }

  Subscripts take_written() { return std::move(written_); }

 private:
  std::unordered_map<WrittenLabel, int> numbers_;
  Subscripts written_;
};

WrittenLabel canonical_label(int number) {
  constexpr std::string_view kLetters = "ijklmnopqrstuvwxyzabcdefghABCDEFGHIJKLMNOPQRSTUVWXYZ";
  constexpr WrittenLabel kFirstSurrogate = 0xd800;
  constexpr WrittenLabel kSurrogates = 0x800;
  if (number < std::ssize(kLetters)) return kLetters[number];
  WrittenLabel point = 0x4e00 + number - std::ssize(kLetters);
  if (point >= kFirstSurrogate) point += kSurrogates;
  if (point >= kByteOrderMark) ++point;
  if (point > 0x10ffff) throw LimitError(concat("an einsum has at most ", number, " labels"));
  return point;
}

WrittenEquation canonical_form(const Equation& equation) {
  const auto rename = [](const std::vector<int>& labels) {
    Subscripts term(labels.size());
    std::ranges::transform(labels, term.begin(), canonical_label);
    return term;
  };
  WrittenEquation form{std::vector<Subscripts>(equation.operands.size()), rename(equation.output)};
  std::ranges::transform(equation.operands, form.operands.begin(), rename);
  return form;
}

// With no ranks to expand them by, the ellipses stay.
WrittenEquation canonical_form(WrittenEquation form) {
  check_form(form);
  if (!form.output) form.output = implicit_output(form.operands);
  Numbering numbering;
  const auto rename = [&numbering](Subscripts& term) {
    for (WrittenLabel& label : term) {
      if (label != kEllipsis) label = canonical_label(numbering.number(label));
    }
  };
  rename(*form.output);
  std::ranges::for_each(form.operands, rename);
  return form;
}

}  // namespace

Equation bind_ranks(const WrittenEquation& written, const std::optional<std::vector<int>>& ndims) {
  check_form(written);
  const size_t count = written.operands.size();
  if (ndims) check_operand_count(written, *ndims);
  Dims ellipsis_axes(count);
  for (size_t i = 0; i < count; ++i) {
    ellipsis_axes[i] = ellipsis_rank(written, i, ndims ? std::optional((*ndims)[i]) : std::nullopt);
  }
  Numbering numbering;
  Equation equation{.sublist = written.sublist};
  equation.output =
      numbering.expand(written.output ? *written.output : implicit_output(written.operands),
                       std::ranges::max(ellipsis_axes));
  check_rank(std::ssize(equation.output), "the result");
  equation.operands.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    equation.operands.push_back(numbering.expand(written.operands[i], ellipsis_axes[i]));
  }
  equation.written = numbering.take_written();
  return equation;
}

template <class Shape>
Equation bind_shapes(std::string_view text, const std::vector<Shape>& shapes) {
  std::vector<int> ndims;
  ndims.reserve(shapes.size());
  for (const Shape& shape : shapes) ndims.push_back(static_cast<int>(shape.size()));
  return bind_ranks(parse_equation(text), std::move(ndims));
}
template Equation bind_shapes(std::string_view, const std::vector<Dims>&);
template Equation bind_shapes(std::string_view, const std::vector<Sizes>&);

Equation make_equation(std::span<const std::vector<int>> operands, const std::vector<int>& output) {
  WrittenEquation written{.output = Subscripts(output.begin(), output.end()), .sublist = true};
  for (const std::vector<int>& labels : operands) {
    written.operands.emplace_back(labels.begin(), labels.end());
  }
  return bind_ranks(written, std::nullopt);
}

std::string to_string(const Equation& equation) { return spell(canonical_form(equation)); }

std::string normalize(std::string_view text, const std::optional<std::vector<int>>& ndims,
                      bool short_form) {
  WrittenEquation form = parse_equation(text);
  const bool expands = ndims || std::ranges::none_of(form.operands, has_ellipsis);
  form = expands ? canonical_form(bind_ranks(form, ndims)) : canonical_form(std::move(form));
  if (short_form && form.output == implicit_output(form.operands)) form.output.reset();
  return spell(form);
}

}  // namespace einjit
