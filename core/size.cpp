#include "core/size.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/error.h"
#include "core/layout.h"
#include "core/polynomial.h"

namespace einjit {
namespace {

using polynomial::terms_of;
using Kind = SizeClass::Atom::Kind;

SizeClass& owner_of(Size a, Size b) { return *(a.is_open() ? a : b).form()->owner; }

// Any that the size depends on, or null.
const SizeClass::Atom* find_atom(Size size, Kind kind) {
  if (!size.is_open()) return nullptr;
  const SizeClass::Atom* found = nullptr;
  for (const Polynomial::Monomial& term : size.form()->terms) {
    for_each_atom(term.atoms, [&](int number) {
      const SizeClass::Atom& atom = size.form()->owner->atom(number);
      if (found == nullptr) found = atom.kind == kind ? &atom : find_atom(atom.whole, kind);
      if (found == nullptr) found = find_atom(atom.divisor, kind);
    });
  }
  return found;
}

// Narrows the class to where the size is a constant, by solving for the last variable that allows
// it.
[[noreturn]] void solve(Size size) {
  if (find_atom(size, Kind::kPart) != nullptr) size.fix();
  SizeClass& owner = *size.form()->owner;
  const Polynomial::Monomials& terms = size.form()->terms;
  for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
    if (term->atoms == 0 || term->atoms > kAtomField) continue;
    const SizeClass::Atom atom = owner.atom(static_cast<int>(term->atoms) - 1);
    Polynomial::Monomials rest = polynomial::sum({*term}, terms, {0, -1});
    const Size value = owner.size_of(polynomial::divide(rest, {{0, term->coefficient}}));
    if (atom.kind == Kind::kVariable && rest.empty() &&
        (!value.is_open() || (value.form()->variables & atom.variables) == 0))
      throw ClassTooWide{ClassTooWide::Remedy::kDerive, atom.variables, value};
  }
  size.fix();
}

// Narrows the class towards one in which the size is negative throughout, or nowhere.
[[noreturn]] void decide_sign(Size size) {
  const uint64_t variables = size.form()->variables;
  if (!std::has_single_bit(variables) || find_atom(size, Kind::kPart) != nullptr) solve(size);
  const SizeClass::Atom* variable = find_atom(size, Kind::kVariable);
  const auto is_negative_at = [&](int64_t value) {
    return substitute<int64_t>(size, Dims(variable->number + 1, value)) < 0;
  };
  auto [low, high] = variable->range;
  if (is_negative_at(low) == is_negative_at(high)) size.fix();
  while (high - low > 1) {
    const int64_t middle = std::midpoint(low, high);
    (is_negative_at(middle) == is_negative_at(low) ? low : high) = middle;
  }
  throw ClassTooWide{ClassTooWide::Remedy::kSplit, variables, high};
}

// So that equal quotients are written alike: (n / 2 + 1) / 2 is (n + 2) / 4, as (2 * n + 5) / 8 is.
Size in_lowest_terms(Size dividend, int64_t divisor) {
  SizeClass& owner = *dividend.form()->owner;
  Polynomial::Monomials terms = dividend.form()->terms;
  int64_t common = divisor;
  for (const Polynomial::Monomial& term : terms) {
    if (term.atoms == 0) continue;
    common = std::gcd(common, term.coefficient);
    if (term.atoms > kAtomField || term.coefficient != 1) continue;
    const SizeClass::Atom inner = owner.atom(static_cast<int>(term.atoms) - 1);
    if (inner.kind != Kind::kQuotient || inner.divisor.is_open()) continue;
    const Size others = dividend - owner.size_of({term});
    return (inner.whole + (inner.divisor * others)) / checked_mul(inner.divisor, divisor);
  }
  if (common == 1) return owner.floor_quotient(dividend, divisor);
  return owner.size_of(polynomial::divide(terms, {{0, common}})) / (divisor / common);
}

std::string to_string(const SizeClass::Atom& atom) {
  if (atom.kind == Kind::kQuotient)
    return concat("((", to_string(atom.whole), ")/(", to_string(atom.divisor), "))");
  return concat(atom.kind == Kind::kPart ? "part" : "n", atom.number);
}

}  // namespace

Size::Size(const Polynomial& form) : most_(form.range.most), form_(&form) {}

int64_t Size::open_least() const { return form_->range.least; }

int Size::open_number() const { return form_->number; }

int64_t Size::fix() const { throw ClassTooWide{.variables = form_->variables}; }

Size Size::open_sum(Size a, Size b, int sign) {
  if (b == Size(0)) return a;
  if (a == Size(0) && sign > 0) return b;
  return owner_of(a, b).size_of(polynomial::sum(terms_of(a), terms_of(b), {0, sign}));
}

Size Size::open_product(Size a, Size b) {
  if (a == Size(1) || b == Size(0)) return b;
  if (b == Size(1) || a == Size(0)) return a;
  return owner_of(a, b).size_of(polynomial::product(terms_of(a), terms_of(b)));
}

Size Size::open_quotient(Size a, Size b) {
  if (b == Size(1) || a == Size(0)) return a;
  if (b < 0) return -(a / -b);
  if (b < 1) polynomial::give_up();
  SizeClass& owner = owner_of(a, b);
  Polynomial::Monomials rest = terms_of(a);
  const Polynomial::Monomials whole = polynomial::divide(rest, terms_of(b));
  if (rest.empty()) return owner.size_of(whole);
  if (a.least() < 0 && a <= 0) return -(-a / b);
  if (a < 0) polynomial::give_up();
  const Size remainder = owner.size_of(std::move(rest));
  if (is_surely_below(a, b)) return 0;
  if (remainder.least() < 0) return owner.floor_quotient(a, b);
  if (is_surely_below(remainder, b)) return owner.size_of(whole);
  return owner.size_of(whole) +
         (b.is_open() ? owner.floor_quotient(remainder, b) : in_lowest_terms(remainder, b.most()));
}

bool Size::open_is_below(Size a, Size b) {
  if (a.most() < b.least()) return true;
  if (a.least() >= b.most()) return false;
  const Size difference = a - b;
  if (difference.least() < 0 && difference.most() >= 0) decide_sign(difference);
  return difference.most() < 0;
}

bool is_surely_below(Size a, Size b) {
  return a.most() < b.least() || (a.least() < b.most() && (a - b).most() < 0);
}

bool divides(Size divisor, Size dividend) {
  if (!divisor.is_open() && !dividend.is_open()) return dividend.most() % divisor.most() == 0;
  Polynomial::Monomials rest = terms_of(dividend);
  polynomial::divide(rest, terms_of(divisor));
  return rest.empty();
}

Size smaller(Size a, Size b) {
  if (a.most() <= b.least() || b.most() <= a.least()) return a.most() <= b.least() ? a : b;
  return (a - b).most() <= 0 || a < b ? a : b;
}

Size larger(Size a, Size b) { return smaller(a, b) == a ? b : a; }

bool agree(Size a, Size b) {
  if (a == b) return true;
  if (is_surely_below(a, b) || is_surely_below(b, a)) return false;
  const Size difference = a - b;
  if (difference.is_open()) solve(difference);
  return true;
}

std::string to_string(Size size) {
  if (!size.is_open()) return std::to_string(size.most());
  std::string text;
  const Polynomial::Monomials& terms = size.form()->terms;
  for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
    text += concat(text.empty() || term->coefficient < 0 ? "" : "+", term->coefficient);
    for_each_atom(term->atoms,
                  [&](int atom) { text += '*' + to_string(size.form()->owner->atom(atom)); });
  }
  return text;
}

bool Sizes::is_open() const { return std::ranges::any_of(*this, &Size::is_open); }

std::weak_ordering Sizes::operator<=>(const Sizes& other) const {
  return std::lexicographical_compare_three_way(
      begin(), end(), other.begin(), other.end(),
      [](Size a, Size b) { return a.identity() <=> b.identity(); });
}

Dims Sizes::estimates() const {
  Dims values(size());
  std::ranges::transform(*this, values.begin(), &Size::estimate);
  return values;
}

}  // namespace einjit
