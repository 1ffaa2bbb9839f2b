#pragma once

#include <array>

#include "core/scalar.h"
#include "core/strided.h"
#include "core/tensor.h"

// The arithmetic of the reference's reductions and products, which is done in the widest types.
namespace einjit::ops {

// Wrapping in 64 bits and then cutting gives what wrapping in fewer would.
inline DType accumulator_of(DType dtype) {
  if (!is_integer(dtype)) return widened(dtype);
  return dtype == DType::kUInt64 ? dtype : DType::kInt64;
}

// Calls visit(T{}) with the type of an accumulator.
template <class Visitor>
void visit_accumulator(DType dtype, Visitor visit) {
  visit_dtype(dtype, [&visit]<class T>(T zero) {
    if constexpr (std::same_as<T, bool> || std::same_as<T, std::complex<double>> ||
                  (sizeof(T) == sizeof(int64_t) && !Complex<T>)) {
      visit(zero);
    } else {
      throw InternalError("not an accumulator's type");
    }
  });
}

// totals[i * stride] = fold(totals[i * stride], term(i)) for each i below `count`. A run that goes
// into one total is folded by itself first, which keeps long sums accurate.
template <class T, class Fold, class Term>
void accumulate_run(T* totals, int64_t stride, int64_t count, Fold fold, Term term) {
  if (stride != 0) {
    for (int64_t i = 0; i < count; ++i) totals[i * stride] = fold(totals[i * stride], term(i));
    return;
  }
  T partial = term(0);
  for (int64_t i = 1; i < count; ++i) partial = fold(partial, term(i));
  *totals = fold(*totals, partial);
}

}  // namespace einjit::ops
