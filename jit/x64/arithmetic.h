#pragma once

#include <functional>
#include <vector>

#include "jit/ir/expr.h"
#include "jit/x64/vector_code.h"

namespace einjit::jit::x64 {

// Complex numbers lie in pairs of lanes, the real part first.

// The values of an expression's first `count` nodes. `load` gives that of a load node.
std::vector<Value> evaluate(VectorCode& code, const Expr& expr, int count,
                            const std::function<Value(const ExprNode&)>& load);

Value fold_identity(VectorCode& code, Fold fold, bool complex);
Value fold_pair(VectorCode& code, Fold fold, bool complex, Value a, Value b);

// a * b from the products of b with a's real part and with its imaginary part.
Value join_complex_product(VectorCode& code, Value by_real, Value by_imaginary);

}  // namespace einjit::jit::x64
