#include "python/bindings/einsum_call.h"

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "core/overlap.h"
#include "jit/engine.h"
#include "jit/runtime/threads.h"
#include "python/bindings/arrays.h"
#include "python/bindings/einsum_layout.h"
#include "python/bindings/numpy_api.h"

namespace einjit::python {
namespace {

// A smaller result always has NumPy's layout.
constexpr int64_t kReorderableBytes = 64 << 10;

Ref descr_of(const BorrowedArray& operand) {
  const int number =
      operand.type_number == kNoTypeNumber ? type_number_of(operand.dtype) : operand.type_number;
  Ref native(as_object(PyArray_DescrFromType(number)));
  if (!operand.swapped) return native;
  return Ref(as_object(PyArray_DescrNewByteorder(as_descr(native.get()), NPY_SWAP)));
}

// Promoting in pairs depends on their order, so NumPy promotes all at once. It has no rule for
// bfloat16 with most other types; the engine has.
BorrowedArray promote_all(const EinsumOperands& operands) {
  std::vector<Ref> owned;
  std::vector<PyArray_Descr*> distinct;
  const BorrowedArray* bfloat16 = nullptr;
  const auto include = [&](const BorrowedArray& operand) {
    if (operand.dtype == DType::kBFloat16) {
      bfloat16 = &operand;
      return;
    }
    Ref descr = descr_of(typed_scalar(operand.dtype, operand.type_number));
    if (std::ranges::count(distinct, as_descr(descr.get())) > 0) return;
    distinct.push_back(as_descr(descr.get()));
    owned.push_back(std::move(descr));
  };
  std::ranges::for_each(operands.inputs, include);
  if (operands.out) include(*operands.out);

  DType dtype = DType::kBFloat16;
  if (!distinct.empty()) {
    const Ref common(
        as_object(PyArray_ResultType(0, nullptr, std::ssize(distinct), distinct.data())));
    dtype = engine_dtype(common.get()).value();
    if (!bfloat16) return typed_scalar(dtype, as_descr(common.get())->type_num);
    dtype = promote(dtype, DType::kBFloat16);
  }
  return typed_scalar(dtype,
                      dtype == DType::kBFloat16 ? bfloat16->type_number : type_number_of(dtype));
}

bool can_cast(const BorrowedArray& from, const BorrowedArray& to, int casting) {
  if (from.dtype == to.dtype) return casting != NPY_NO_CASTING || from.swapped == to.swapped;
  const auto rule = static_cast<NPY_CASTING>(casting);
  if (from.dtype == DType::kBFloat16 || to.dtype == DType::kBFloat16) {
    if (rule <= NPY_EQUIV_CASTING) return false;
    if (rule == NPY_UNSAFE_CASTING || promote(from.dtype, to.dtype) == to.dtype) return true;
    return rule == NPY_SAME_KIND_CASTING && is_inexact(to.dtype) && !is_complex(from.dtype);
  }
  return PyArray_CanCastTypeTo(as_descr(descr_of(from).get()), as_descr(descr_of(to).get()), rule);
}

// NumPy reads `out` as well as writing it, so both directions must be allowed.
void check_casts(const EinsumOperands& operands, const BorrowedArray& compute, int casting) {
  const auto refuse = [&](const std::string& what, const BorrowedArray& from,
                          const BorrowedArray& to) {
    constexpr const char* kRules[] = {"no", "equiv", "safe", "same_kind", "unsafe"};
    throw TypeError(concat("cannot cast ", what, " from ", from.swapped ? "byte-swapped " : "",
                           name_of(from.dtype), " to ", to.swapped ? "byte-swapped " : "",
                           name_of(to.dtype), " according to the rule '", kRules[casting], "'"));
  };
  for (size_t index = 0; index < operands.inputs.size(); ++index) {
    const BorrowedArray& input = operands.inputs[index];
    if (!can_cast(input, compute, casting)) refuse(concat("operand ", index), input, compute);
  }
  if (!operands.out) return;
  if (!can_cast(compute, *operands.out, casting)) refuse("the result", compute, *operands.out);
  if (!can_cast(*operands.out, compute, casting)) refuse("out", *operands.out, compute);
}

// A copy to `out` is left out: NumPy makes that one, and warns itself.
bool drops_imaginary_parts(const EinsumOperands& operands, DType compute, bool writes_out) {
  if (is_complex(compute)) return writes_out && !is_complex(operands.out->dtype);
  return std::ranges::any_of(operands.inputs, is_complex, &BorrowedArray::dtype);
}

int64_t limit_beside_temporary(int64_t limit, int64_t temporary) {
  if (temporary <= limit) return limit - temporary;
  throw MemoryError(
      concat("memory_limit is too small: out may overlap an operand or itself, or repeats the "
             "result, so the result needs a temporary of ",
             temporary, " bytes, but the limit is ", limit));
}

// As in NumPy, an axis of extent 1 is repeated along a longer one of `out`.
void check_out_shape(const Dims& out, const Dims& result) {
  const auto fits = [](int64_t held, int64_t given) { return held == given || given == 1; };
  if (std::ranges::equal(out, result, fits)) return;
  throw ValueError(concat("out has shape ", format_shape(out), ", but the result has shape ",
                          format_shape(result)));
}

jit::OutputRequest request_new_array(const EinsumArguments& arguments, const Equation& equation,
                                     std::span<const Layout> inputs, int64_t bytes) {
  jit::OutputRequest request;
  if (arguments.order == ResultOrder::kKeep) {
    request.order = order_like_operands(equation, inputs);
    request.may_reorder = arguments.optimize && bytes >= kReorderableBytes;
    if (std::ranges::is_sorted(request.order)) request.order.clear();
  } else if (arguments.order == ResultOrder::kFortran ||
             (arguments.order == ResultOrder::kAny && all_fortran_ordered(equation, inputs))) {
    request.order.resize(equation.output.size());
    std::iota(request.order.rbegin(), request.order.rend(), 0);
  }
  return request;
}

EinsumCall prepare(const EinsumArguments& arguments, const EinsumOperands& operands, int threads) {
  const std::vector<Layout> inputs = layouts_of(operands.inputs);
  jit::PlanRequest request{.inputs = {inputs.begin(), inputs.end()},
                           .gopt_level = arguments.gopt_level,
                           .threads = threads,
                           .highest_precision = arguments.highest_precision,
                           .memory_limit = arguments.memory_limit};
  std::vector<Dims> shapes;
  shapes.reserve(inputs.size());
  for (const Layout& input : inputs) shapes.push_back(input.shape);
  const Equation equation = arguments.equation_for(shapes);
  Dims shape = label_extents(equation, shapes);
  shape.resize(equation.output.size());  // The output's labels come first.
  request.path = arguments.path();
  if (operands.may_be_view && !operands.out) {
    if (auto view = view_layout(equation, inputs)) {
      return {EinsumCall::Result::kView, std::move(*view)};
    }
  }

  EinsumCall call;
  std::optional<Layout> out;
  if (operands.out) {
    out = operands.out->layout();
    check_out_shape(out->shape, shape);
    const bool direct =
        !operands.out_meets_input && out->shape == shape && !may_overlap_itself(*out);
    call.result = direct ? EinsumCall::Result::kInOut : EinsumCall::Result::kCopyToOut;
  }
  const BorrowedArray compute = operands.requested ? *operands.requested : promote_all(operands);
  check_casts(operands, compute, arguments.casting);
  const int64_t bytes = checked_mul(element_count(shape), item_size(compute.dtype));
  const bool writes_out = call.result == EinsumCall::Result::kInOut;
  call.drops_imaginary_parts = drops_imaginary_parts(operands, compute.dtype, writes_out);
  if (call.result == EinsumCall::Result::kCopyToOut) call.temporary_bytes = bytes;
  if (auto& limit = request.memory_limit) {
    limit = limit_beside_temporary(*limit, call.temporary_bytes);
  }
  request.outputs.push_back(writes_out ? jit::OutputRequest{.fixed = std::move(out)}
                                       : request_new_array(arguments, equation, inputs, bytes));

  jit::PlanPtr plan = without_gil(
      [&] { return jit::plan_for(jit::einsum_graph(equation, compute.dtype), request); });
  call.layout = plan->summary().outputs.at(0);
  call.type_number = compute.type_number;
  call.launcher = Launcher(std::move(plan), arguments.gopt_level);
  return call;
}

}  // namespace

void EinsumOperands::set_out(const BorrowedArray& array) {
  out = &array;
  out_meets_input = std::ranges::any_of(inputs, [&](const BorrowedArray& input) {
    return input.type_number != kNoTypeNumber && may_share_memory(input, array);
  });
}

BorrowedArray typed_scalar(DType dtype, int type_number, bool swapped) {
  return {.type_number = type_number, .dtype = dtype, .swapped = swapped, .aligned = true};
}

std::shared_ptr<const EinsumCall> einsum_call(const EinsumArguments& arguments,
                                              const EinsumOperands& operands) {
  const int threads = jit::num_threads();
  CallKey key;
  key.add(kEinsumCall | (operands.out != nullptr) << 8 | operands.out_meets_input << 9 |
          operands.requested.has_value() << 10 | operands.may_be_view << 11 | threads << 16);
  arguments.add_to(key);
  for (const BorrowedArray& input : operands.inputs) key.add(input);
  if (operands.out) key.add(*operands.out);
  if (operands.requested) key.add(*operands.requested);
  return cached_call<EinsumCall>(key, [&] { return prepare(arguments, operands, threads); });
}

}  // namespace einjit::python
