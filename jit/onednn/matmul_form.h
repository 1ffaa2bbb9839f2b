#pragma once

#include <optional>
#include <vector>

#include "jit/kernel/loops.h"
#include "jit/target/target.h"

namespace einjit::jit::onednn {

// A nest as loops around output[m, n] = sum over k of left[m, k] * right[k, n], in layouts that
// oneDNN has fast code for. Strides are those of left, right and output.
struct MatmulForm {
  int left = 0;
  int right = 1;
  NestLoop m;
  NestLoop n;
  NestLoop k;
  // If not 0, `right` lies in panels of so many columns, each a run of rows of words. Its strides
  // in `n` and `k` then mean nothing.
  int64_t panel_width = 0;
  std::vector<NestLoop> inner;  // The nest's loops that those three stand for.
  std::vector<NestLoop> outer;
  bool accumulates = false;  // The caller or an outer loop may add to the output.
};

// An operand of the product, as lines that are each contiguous.
struct Lines {
  int64_t count = 1;
  int64_t bytes = 0;
  int64_t pitch = 0;
  bool are_columns = false;

  bool is_dense() const { return count == 1 || pitch == bytes; }
};
// `operand` is 0, 1 or 2 for left, right and output.
Lines lines_of(const MatmulForm& form, int operand, int64_t item_bytes);

std::optional<MatmulForm> matmul_form(const Nest& nest, const Target& target);

}  // namespace einjit::jit::onednn
