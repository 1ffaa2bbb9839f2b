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
  std::vector<NestLoop> outer;
  bool accumulates = false;  // The caller or an outer loop may add to the output.
};

std::optional<MatmulForm> matmul_form(const Nest& nest, const Target& target);

}  // namespace einjit::jit::onednn
