#include "core/polynomial.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace einjit::polynomial {
namespace {

constexpr unsigned kMostDegree = 64 / kAtomBits;

uint64_t with_atom(uint64_t atoms, int atom) {
  if (atoms >> (kAtomBits * (kMostDegree - 1)) != 0) give_up();
  const auto field = static_cast<uint64_t>(atom) + 1;
  if (field >= (atoms & kAtomField)) return atoms << kAtomBits | field;
  return with_atom(atoms >> kAtomBits, atom) << kAtomBits | (atoms & kAtomField);
}

// The atoms that are left when those of `part` are taken out, if it has them all.
std::optional<uint64_t> without(uint64_t atoms, uint64_t part) {
  uint64_t rest = 0;
  for_each_atom(atoms, [&](int atom) {
    if ((part & kAtomField) == static_cast<uint64_t>(atom) + 1) {
      part >>= kAtomBits;
    } else {
      rest = with_atom(rest, atom);
    }
  });
  return part == 0 ? std::optional(rest) : std::nullopt;
}

int64_t times(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) give_up();
  return a;
}

int64_t plus(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) give_up();
  return a;
}

int64_t floor_of(int64_t a, int64_t b) {
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

void add_term(Monomials& terms, Monomial term) {
  auto place = std::ranges::lower_bound(terms, term.atoms, {}, &Monomial::atoms);
  if (place == terms.end() || place->atoms != term.atoms) place = terms.insert(place, {term.atoms});
  place->coefficient = plus(place->coefficient, term.coefficient);
  if (place->coefficient == 0) terms.erase(place);
}

// Counted from their least values, the atoms are not negative, and terms of opposite signs have
// cancelled as far as they can.
SizeRange range_by_terms(const Monomials& terms, const SizeClass& owner) {
  Monomials shifted;
  for (const auto& [atoms, coefficient] : terms) {
    Monomials expanded = {{0, coefficient}};
    for_each_atom(atoms, [&](int atom) {
      expanded = product(expanded, {{0, owner.atom(atom).range.least}, {with_atom(0, atom), 1}});
    });
    shifted = sum(std::move(shifted), expanded, {0, 1});
  }
  SizeRange range;
  for (const auto& [atoms, coefficient] : shifted) {
    int64_t extreme = coefficient;
    for_each_atom(atoms, [&](int atom) {
      extreme = times(extreme, owner.atom(atom).range.most - owner.atom(atom).range.least);
    });
    if (atoms == 0 || extreme < 0) range.least = plus(range.least, extreme);
    if (atoms == 0 || extreme > 0) range.most = plus(range.most, extreme);
  }
  return range;
}

// A quotient q of n by d is (n - r) / d, for some r below d. That shows 2 * (n / 2) - n to be
// small.
std::optional<SizeRange> range_through_quotient(Monomials terms, const SizeClass& owner) {
  const auto last =
      std::ranges::max_element(terms, {}, [](Monomial term) { return term.atoms & kAtomField; });
  if (terms.size() < 2 || last->atoms > kAtomField) return std::nullopt;
  const SizeClass::Atom& atom = owner.atom(static_cast<int>(last->atoms) - 1);
  if (atom.kind != SizeClass::Atom::Kind::kQuotient || atom.divisor.is_open()) return std::nullopt;
  const int64_t divisor = atom.divisor.most();
  const int64_t factor = last->coefficient;
  terms.erase(last);
  const SizeRange scaled =
      range_of(sum(sum({}, terms, {0, divisor}), terms_of(atom.whole), {0, factor}), owner);
  const int64_t slack = times(-factor, divisor - 1);
  return SizeRange{-floor_of(-plus(scaled.least, std::min<int64_t>(slack, 0)), divisor),
                   floor_of(plus(scaled.most, std::max<int64_t>(slack, 0)), divisor)};
}

}  // namespace

void give_up() { throw ClassTooWide{.variables = ~uint64_t{0}}; }

Monomials terms_of(Size size) {
  if (size.is_open()) return size.form()->terms;
  return size.most() == 0 ? Monomials() : Monomials{{0, size.most()}};
}

Monomials sum(Monomials a, const Monomials& b, Monomial factor) {
  for (Monomial term : b) {
    for_each_atom(factor.atoms, [&](int atom) { term.atoms = with_atom(term.atoms, atom); });
    add_term(a, {term.atoms, times(term.coefficient, factor.coefficient)});
  }
  return a;
}

Monomials product(const Monomials& a, const Monomials& b) {
  Monomials total;
  for (const Monomial factor : b) total = sum(std::move(total), a, factor);
  return total;
}

Monomials divide(Monomials& dividend, const Monomials& divisor) {
  const Monomial leader = divisor.back();
  Monomials quotient;
  for (uint64_t below = ~uint64_t{0};;) {
    const auto next = std::ranges::lower_bound(dividend, below, {}, &Monomial::atoms);
    if (next == dividend.begin()) return quotient;
    const Monomial term = *std::prev(next);
    below = term.atoms;
    const std::optional<uint64_t> atoms = without(term.atoms, leader.atoms);
    if (!atoms) continue;
    const int64_t count = floor_of(term.coefficient, leader.coefficient);
    add_term(quotient, {*atoms, count});
    dividend = sum(std::move(dividend), divisor, {*atoms, times(count, -1)});
  }
}

SizeRange range_of(const Monomials& terms, const SizeClass& owner) {
  const SizeRange plain = range_by_terms(terms, owner);
  if (terms.empty()) return plain;
  const SizeRange other = range_through_quotient(terms, owner).value_or(plain);
  return {std::max(plain.least, other.least), std::min(plain.most, other.most)};
}

}  // namespace einjit::polynomial
