#pragma once

#include "core/size_class.h"

// Arithmetic on the terms of open sizes. What is too large to hold fixes all variables.
namespace einjit::polynomial {

using Monomial = Polynomial::Monomial;
using Monomials = Polynomial::Monomials;

[[noreturn]] void give_up();

Monomials terms_of(Size size);
// a + factor * b.
Monomials sum(Monomials a, const Monomials& b, Monomial factor);
Monomials product(const Monomials& a, const Monomials& b);
// Leaves the remainder in `dividend`. By a constant, each of its coefficients is then below that.
Monomials divide(Monomials& dividend, const Monomials& divisor);

// Bounds that hold throughout the class.
SizeRange range_of(const Monomials& terms, const SizeClass& owner);

}  // namespace einjit::polynomial
