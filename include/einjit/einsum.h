#pragma once

#include <string_view>
#include <vector>

#include "einjit/array.h"
#include "einjit/error.h"
#include "einjit/runtime.h"

namespace einjit {

// Writes the einsum to `out`, which may overlap the operands. It is computed in the promotion of
// their dtypes and out's. Invalid arguments throw, and leave `out` as it was.
void einsum(std::string_view equation, const std::vector<ConstArrayRef>& operands,
            const ArrayRef& out, const Options& options = {});

// The shape that `out` must have.
Shape einsum_shape(std::string_view equation, const std::vector<Shape>& shapes);

}  // namespace einjit
