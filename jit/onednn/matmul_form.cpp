#include "jit/onednn/matmul_form.h"

#include <algorithm>
#include <limits>

#include "jit/kernel/kernel.h"
#include "jit/kernel/open_sizes.h"

namespace einjit::jit {
namespace onednn {
namespace {

constexpr size_t kOperands = 3;
constexpr int kLeft = 0;
constexpr int kRight = 1;
constexpr int kOutput = 2;
// oneDNN's generated code addresses a matrix with 32-bit offsets.
constexpr int64_t kLargestMatrix = std::numeric_limits<int32_t>::max();

bool is_native(DType dtype, const Target& target) {
  if (dtype == DType::kFloat32 || (dtype == DType::kBFloat16 && target.multipliers.tiles))
    return true;
  if (target.isa != Isa::kAvx512) return false;
  return (dtype == DType::kBFloat16 && target.multipliers.bfloat16) ||
         (dtype == DType::kFloat16 && target.multipliers.float16);
}

bool has_matmul_types(const Nest& nest, const Operand& left, const Operand& right,
                      const Target& target) {
  if (!left.is_plain() || !right.is_plain() || !nest.output.is_plain()) return false;
  // Without VNNI its bytes saturate, and with that alone ours are as fast.
  if (nest.body.dtype() == DType::kInt32) {
    return target.multipliers.tiles && is_byte(left.dtype) && right.dtype == DType::kInt8 &&
           nest.output.dtype == DType::kInt32;
  }
  return nest.body.dtype() == DType::kFloat32 && left.dtype == right.dtype &&
         (nest.output.dtype == DType::kFloat32 || nest.output.dtype == left.dtype) &&
         is_native(left.dtype, target);
}

// Whether the operand is dense along `inner`, in lines that follow each other along `outer`.
bool is_matrix(const NestLoop& outer, const NestLoop& inner, int operand, int64_t item_bytes) {
  const int64_t pitch = outer.extent == 1 ? inner.extent * item_bytes : outer.strides[operand];
  return inner.strides[operand] == item_bytes && pitch % item_bytes == 0 &&
         pitch >= inner.extent * item_bytes && pitch <= kLargestMatrix / outer.extent;
}

bool is_matrix_either_way(const NestLoop& a, const NestLoop& b, int operand, int64_t item_bytes) {
  return is_matrix(a, b, operand, item_bytes) || is_matrix(b, a, operand, item_bytes);
}

// Chooses m and k for the largest product, given n.
bool complete(MatmulForm& form, int64_t input_bytes, int64_t output_bytes) {
  const auto rows_for = [&](const NestLoop& k) {
    return [&](const NestLoop& m) {
      const bool fits = m.strides[kRight] == 0 && is_matrix(m, form.n, kOutput, output_bytes) &&
                        is_matrix_either_way(m, k, kLeft, input_bytes);
      return fits ? m.extent : 0;
    };
  };
  const auto work_with = [&](const NestLoop& k) -> int64_t {
    if (!k.folds() || !is_matrix_either_way(k, form.n, kRight, input_bytes)) return 0;
    int64_t rows = rows_for(k)({.strides = Dims(kOperands)});
    for (const NestLoop& m : form.outer) rows = std::max(rows, rows_for(k)(m));
    return rows * k.extent;
  };
  form.k = take_best_loop(form.outer, kOperands, work_with);
  form.m = take_best_loop(form.outer, kOperands, rows_for(form.k));
  form.inner = {form.m, form.n, form.k};
  return form.k.extent > 1;
}

// The same, if n runs along a panel's row of words.
bool complete_with_panels(MatmulForm& form, int64_t input_bytes, int64_t output_bytes) {
  const int64_t width = form.n.extent;
  if (width % kTileSide != 0 || width > 4 * kTileSide) return false;
  const auto take = [&](const Dims& strides) {
    return take_best_loop(form.outer, kOperands,
                          [&](const NestLoop& loop) { return loop.strides == strides; });
  };
  const NestLoop word = take({input_bytes, input_bytes, 0});
  const NestLoop rows = take({kWordBytes, width * kWordBytes, 0});
  if (word.extent * input_bytes != kWordBytes || rows.extent % kTileSide != 0) return false;
  const NestLoop panels = take({0, rows.extent * width * kWordBytes, width * output_bytes});
  const NestLoop columns = form.n;
  form.panel_width = width;
  form.n.extent *= panels.extent;
  form.k = {rows.extent * word.extent, word.strides};
  form.m = take_best_loop(form.outer, kOperands, [&](const NestLoop& m) {
    const bool fits = m.strides[kRight] == 0 && is_matrix(m, form.n, kOutput, output_bytes) &&
                      is_matrix(m, form.k, kLeft, input_bytes);
    return fits ? m.extent : 0;
  });
  form.inner = {form.m, panels, columns, rows, word};
  return form.n.extent * form.k.extent * input_bytes <= kLargestMatrix;
}

}  // namespace

Lines lines_of(const MatmulForm& form, int operand, int64_t item_bytes) {
  const NestLoop& rows = operand == kRight ? form.k : form.m;
  const NestLoop& columns = operand == kLeft ? form.k : form.n;
  if (operand == kRight && form.panel_width > 0)
    return {.bytes = rows.extent * columns.extent * item_bytes};
  const bool are_columns = columns.strides[operand] != item_bytes;
  const NestLoop& across = are_columns ? columns : rows;
  const int64_t bytes = (are_columns ? rows : columns).extent * item_bytes;
  return {across.extent, bytes, across.extent == 1 ? bytes : across.strides[operand], are_columns};
}

std::optional<MatmulForm> matmul_form(const Nest& nest, const Target& target) {
  const auto factors = factors_of(nest);
  if (!factors || target.isa == Isa::kPortable) return std::nullopt;
  const int64_t output_bytes = item_size(nest.output.dtype);
  MatmulForm form{.left = factors->first, .right = factors->second, .outer = product_loops(nest)};
  form.n = take_best_loop(form.outer, kOperands, [output_bytes](const NestLoop& loop) {
    return loop.strides[kOutput] == output_bytes;
  });
  if (form.n.strides[kLeft] != 0) {
    std::swap(form.left, form.right);
    std::swap(form.n.strides[kLeft], form.n.strides[kRight]);
    for (NestLoop& loop : form.outer) std::swap(loop.strides[kLeft], loop.strides[kRight]);
  }
  if (form.n.extent == 1 || form.n.strides[kLeft] != 0 ||
      !has_matmul_types(nest, nest.inputs[form.left], nest.inputs[form.right], target)) {
    return std::nullopt;
  }
  const DType dtype = nest.inputs[form.left].dtype;
  const bool is_in_panels = target.leaves_to_onednn(dtype) && form.n.strides[kRight] == kWordBytes;
  if (!(is_in_panels ? complete_with_panels : complete)(form, item_size(dtype), output_bytes) ||
      (is_byte(dtype) && lines_of(form, kLeft, 1).are_columns)) {
    return std::nullopt;
  }
  std::stable_partition(form.outer.begin(), form.outer.end(),
                        [](const NestLoop& loop) { return !loop.folds(); });
  form.accumulates = nest.may_accumulate || std::ranges::any_of(form.outer, &NestLoop::folds);
  if (form.accumulates && nest.output.dtype != DType::kFloat32) return std::nullopt;
  return form;
}

}  // namespace onednn

bool has_onednn_form(const Nest& nest, const Target& target) {
  return !has_open_sizes(nest) && onednn::matmul_form(nest, target).has_value();
}

}  // namespace einjit::jit
