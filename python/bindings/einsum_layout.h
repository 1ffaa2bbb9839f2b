#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ops/einsum/equation.h"

// How NumPy lays out the result of an einsum.
namespace einjit::python {

// The view that the result is, if the equation has one operand and sums over nothing.
std::optional<Layout> view_layout(const Equation& equation, std::span<const Layout> operands);

// The result's axes under order="K", outermost first.
std::vector<int> order_like_operands(const Equation& equation, std::span<const Layout> operands);

// Whether order="A" means Fortran order.
bool all_fortran_ordered(const Equation& equation, std::span<const Layout> operands);

}  // namespace einjit::python
