#pragma once

#include "python/bindings/calls.h"
#include "python/bindings/einsum_arguments.h"

namespace einjit::python {

// All that an einsum does, given its arguments' layouts.
struct EinsumCall {
  enum class Result : uint8_t {
    kView,      // Of the one operand. There is no plan.
    kNew,       // A new array, or a scalar.
    kInOut,     // Written straight to `out`.
    kCopyToOut  // A new array, which is then copied to `out`.
  };

  Result result = Result::kNew;
  Layout layout;
  int type_number = kNoTypeNumber;
  int64_t temporary_bytes = 0;  // Of the array that is copied to `out`.
  bool drops_imaginary_parts = false;
  Launcher launcher;
};

struct EinsumOperands {
  std::span<const BorrowedArray> inputs;
  const BorrowedArray* out = nullptr;
  bool out_meets_input = false;
  // The `dtype` argument, as an array of no axes.
  std::optional<BorrowedArray> requested;
  bool may_be_view = true;

  void set_out(const BorrowedArray& array);
};

// Checks the arguments against each other and compiles, unless the cache has the call.
std::shared_ptr<const EinsumCall> einsum_call(const EinsumArguments& arguments,
                                              const EinsumOperands& operands);

// A dtype in the form of `EinsumOperands::requested`.
BorrowedArray typed_scalar(DType dtype, int type_number = kNoTypeNumber, bool swapped = false);

}  // namespace einjit::python
