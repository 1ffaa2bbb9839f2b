#pragma once

#include <compare>
#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <vector>

#include "core/error.h"
#include "core/size.h"

namespace einjit {

class SizeClass;

struct SizeRange {
  int64_t least = 0;
  int64_t most = 0;

  bool operator==(const SizeRange&) const = default;
};

// A sum of products of atoms. Its class holds each polynomial once.
struct Polynomial {
  struct Monomial {
    uint64_t atoms = 0;  // A field for each, with its number plus 1. They descend from the lowest.
    int64_t coefficient = 0;

    auto operator<=>(const Monomial&) const = default;
  };
  using Monomials = std::vector<Monomial>;  // Ascending, so a constant comes first.

  SizeClass* owner = nullptr;
  Monomials terms;
  SizeRange range;
  uint64_t variables = 0;  // A bit for each that it depends on.
  int number = 0;          // From 1.
};

inline constexpr unsigned kAtomBits = 10;
inline constexpr uint64_t kAtomField = (uint64_t{1} << kAtomBits) - 1;

template <class Visitor>
void for_each_atom(uint64_t atoms, Visitor visit) {
  for (; atoms != 0; atoms >>= kAtomBits) visit(static_cast<int>(atoms & kAtomField) - 1);
}

// Thrown when compiling needs to know more of its sizes than their class says. It is no error.
struct ClassTooWide {
  enum class Remedy : uint8_t {
    kFix,     // Make constants of `variables`.
    kSplit,   // Part the values of the one variable below `value` from the others.
    kDerive,  // Count the one variable from `value`, if the call has it near that.
  };

  Remedy remedy = Remedy::kFix;
  uint64_t variables = 0;
  Size value;
};

// The sizes that one plan serves: some variables, each with a range. It owns the open sizes that
// are made from them, and only one thread may make any.
class SizeClass {
 public:
  static constexpr int kMostVariables = 64;

  struct Atom {
    enum class Kind : uint8_t { kVariable, kPart, kQuotient };

    Kind kind = Kind::kVariable;
    SizeRange range;
    uint64_t variables = 0;
    int number = 0;  // Of a variable among the call's, or of a part.
    Size whole;      // What is cut or divided.
    Size divisor;
  };

  SizeClass() = default;
  SizeClass(const SizeClass&) = delete;
  SizeClass& operator=(const SizeClass&) = delete;

  Size variable(int number, SizeRange range);
  // The extent of a slice or a tile of an open size. Whoever cuts gives its
  // value.
  static Size part(Size whole, int number, SizeRange range);
  // Of a dividend that is not negative and a positive divisor, when it is no polynomial.
  Size floor_quotient(Size dividend, Size divisor);
  Size size_of(Polynomial::Monomials terms);

  const Atom& atom(int number) const { return atoms_[number]; }

 private:
  Size add_atom(const Atom& atom);

  std::vector<Atom> atoms_;
  std::deque<Polynomial> polynomials_;
  std::map<Polynomial::Monomials, const Polynomial*> by_terms_;
};

// A size with other numbers in place of its variables and parts: integers, or another class's
// sizes.
template <class Number>
Number substitute(Size size, std::span<const Number> variables,
                  std::span<const Number> parts = {}) {
  if (!size.is_open()) return size.most();
  Number total = 0;
  for (const auto& [atoms, coefficient] : size.form()->terms) {
    Number product = coefficient;
    for_each_atom(atoms, [&](int number) {
      const SizeClass::Atom& atom = size.form()->owner->atom(number);
      if (atom.kind == SizeClass::Atom::Kind::kQuotient) {
        product *=
            substitute(atom.whole, variables, parts) / substitute(atom.divisor, variables, parts);
      } else {
        const auto values = atom.kind == SizeClass::Atom::Kind::kPart ? parts : variables;
        ensure(atom.number < std::ssize(values), "an open size has no value");
        product *= values[atom.number];
      }
    });
    total += product;
  }
  return total;
}

// What a class's open sizes are in one call, and in one slice of a loop.
struct SizeValues {
  Dims variables;
  Dims parts;

  int64_t operator()(Size size) const { return substitute<int64_t>(size, variables, parts); }
  void set_part(int number, int64_t extent) {
    if (number >= std::ssize(parts)) parts.resize(number + 1);
    parts[number] = extent;
  }
  Dims operator()(const Sizes& sizes) const {
    Dims values(sizes.size());
    for (size_t i = 0; i < sizes.size(); ++i) values[i] = (*this)(sizes[i]);
    return values;
  }
};

}  // namespace einjit
