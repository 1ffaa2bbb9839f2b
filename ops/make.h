#pragma once

#include <string_view>
#include <vector>

#include "core/op.h"

// Between an op and its struct of parameters. The templates exist for each op of ops/ops.h.
namespace einjit::ops {

template <class Parameters>
OpPtr make(Parameters parameters);

// The op's parameters, or null when it is another op.
template <class Parameters>
const Parameters* as(const Op& op);

// The inverse of `op.name()` and `op.attributes()`; absent attributes take their defaults.
// Throws ValueError for anything malformed.
OpPtr make_op(std::string_view name, const std::vector<Attribute>& attributes);

}  // namespace einjit::ops
