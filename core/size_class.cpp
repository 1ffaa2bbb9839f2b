#include "core/size_class.h"

#include <algorithm>
#include <utility>

#include "core/polynomial.h"

namespace einjit {

Size SizeClass::variable(int number, SizeRange range) {
  return add_atom({.range = range, .variables = uint64_t{1} << number, .number = number});
}

Size SizeClass::part(Size whole, int number, SizeRange range) {
  return whole.form()->owner->add_atom({.kind = Atom::Kind::kPart,
                                        .range = range,
                                        .variables = whole.form()->variables,
                                        .number = number,
                                        .whole = whole});
}

Size SizeClass::floor_quotient(Size dividend, Size divisor) {
  const auto variables_of = [](Size size) { return size.is_open() ? size.form()->variables : 0; };
  return add_atom({.kind = Atom::Kind::kQuotient,
                   .range = {dividend.least() / divisor.most(), dividend.most() / divisor.least()},
                   .variables = variables_of(dividend) | variables_of(divisor),
                   .whole = dividend,
                   .divisor = divisor});
}

Size SizeClass::add_atom(const Atom& atom) {
  if (atom.range.least == atom.range.most) return atom.range.least;
  const auto is_same = [&](const Atom& other) {
    return other.kind == atom.kind && other.number == atom.number && other.whole == atom.whole &&
           other.divisor == atom.divisor && other.range == atom.range;
  };
  const size_t number = std::ranges::find_if(atoms_, is_same) - atoms_.begin();
  if (number == kAtomField) polynomial::give_up();
  if (number == atoms_.size()) atoms_.push_back(atom);
  return size_of({{number + 1, 1}});
}

Size SizeClass::size_of(Polynomial::Monomials terms) {
  if (terms.empty()) return 0;
  if (terms.back().atoms == 0) return terms.back().coefficient;
  auto known = by_terms_.find(terms);
  if (known == by_terms_.end()) {
    Polynomial form = {.owner = this,
                       .terms = terms,
                       .range = polynomial::range_of(terms, *this),
                       .number = static_cast<int>(polynomials_.size()) + 1};
    for (const Polynomial::Monomial& term : terms)
      for_each_atom(term.atoms, [&](int number) { form.variables |= atoms_[number].variables; });
    known = by_terms_.emplace(std::move(terms), &polynomials_.emplace_back(std::move(form))).first;
  }
  const Polynomial& form = *known->second;
  return form.range.least == form.range.most ? Size(form.range.most) : Size(form);
}

}  // namespace einjit
