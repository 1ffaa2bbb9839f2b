#pragma once

#include <string>
#include <vector>

#include "jit/classes/size_rules.h"
#include "jit/ir/request.h"

namespace einjit::jit {

// A request with variables in place of some sizes. Equal sizes share one.
class Pattern {
 public:
  Pattern(const PlanRequest& request, const SizeRules& rules);

  const SizeRules& rules() const { return rules_; }
  // Their values in this request.
  const Dims& variables() const { return variables_; }
  // Appends bytes that are equal just for requests that differ in no more than those.
  void append_to(std::string& key) const;
  PlanRequest request_with(const Sizes& variables) const;

 private:
  // factor, times a variable or times the bytes that another dimension of its layout spans.
  struct Entry {
    int64_t factor = 0;
    int32_t variable = -1;
    int32_t inner_dim = -1;
  };

  void choose_variables();
  Entry entry_for(int64_t size, bool may_vary) const;
  void add_layout(const OpenLayout& layout, uint64_t varying_axes);
  Entry entry_for_gap(int64_t stride, int64_t item_bytes);
  uint64_t varying_axes(size_t input) const;

  const PlanRequest& request_;
  SizeRules rules_;
  Dims variables_;
  size_t extent_variables_ = 0;  // They come before those of strides.
  // Each layout's extents and strides, the inputs' first. Then the inputs' elements.
  std::vector<Entry> entries_;
};

}  // namespace einjit::jit
