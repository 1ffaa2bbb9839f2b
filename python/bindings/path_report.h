#pragma once

#include <span>
#include <string>

#include "jit/order/path.h"
#include "ops/einsum/equation.h"

// Contraction paths in the forms that `numpy.einsum_path` gives.
namespace einjit::python {

jit::PathProblem path_problem(const Equation& equation, const std::vector<Dims>& shapes,
                              DType dtype);

// Cuts the path short before the first intermediate of more elements; one step joins the rest.
ContractionPath limit_intermediates(const jit::PathProblem& problem, ContractionPath path,
                                    double elements);

// Each step as positions in the list of what remains, to which results are appended.
std::vector<std::vector<int>> path_positions(const ContractionPath& path, size_t operand_count);

std::string path_report(const Equation& equation, const jit::PathProblem& problem,
                        const ContractionPath& path);

}  // namespace einjit::python
