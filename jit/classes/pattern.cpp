#include "jit/classes/pattern.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <limits>
#include <span>

#include "jit/runtime/cache.h"

namespace einjit::jit {
namespace {

constexpr uint64_t kAllAxes = ~uint64_t{0};

// Calls `visit(layout, input)` on each that the caller has fixed. An output has no number.
template <class Request, class Visitor>
void for_each_layout(Request& request, Visitor visit) {
  for (size_t input = 0; input < request.inputs.size(); ++input)
    visit(request.inputs[input], input);
  for (auto& output : request.outputs) {
    if (output.fixed) visit(*output.fixed, request.inputs.size());
  }
}

}  // namespace

Pattern::Pattern(const PlanRequest& request, const SizeRules& rules)
    : request_(request), rules_(rules) {
  choose_variables();
  entries_.reserve(8 * request.inputs.size());
  for_each_layout(request, [&](const OpenLayout& layout, size_t input) {
    add_layout(layout, varying_axes(input));
  });
  for (const auto& [input, elements] : request.elements) {
    for (const int64_t element : elements) entries_.push_back(entry_for(element, true));
  }
}

uint64_t Pattern::varying_axes(size_t input) const {
  const auto& axes = request_.varying_axes;
  if (!axes || input == request_.inputs.size()) return kAllAxes;
  return input < axes->size() ? (*axes)[input] : 0;
}

void Pattern::choose_variables() {
  const auto consider = [&](int64_t size) {
    if (rules_.opens(size) && std::ranges::count(variables_, size) == 0) variables_.push_back(size);
  };
  for (size_t input = 0; input < request_.inputs.size(); ++input) {
    const Sizes& shape = request_.inputs[input].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if ((varying_axes(input) >> axis & 1U) != 0) consider(shape[axis]);
    }
  }
  for (const auto& [input, elements] : request_.elements) {
    for (const int64_t element : elements)
      consider(std::abs(std::max(element, -std::numeric_limits<int64_t>::max())));
  }
  if (std::ssize(variables_) > rules_.most_variables) {
    Dims sorted = variables_;
    std::ranges::sort(sorted, std::greater{});
    std::erase_if(variables_, [&](int64_t size) { return size <= sorted[rules_.most_variables]; });
  }
  extent_variables_ = variables_.size();
}

Pattern::Entry Pattern::entry_for(int64_t size, bool may_vary) const {
  for (size_t i = 0; may_vary && i < extent_variables_; ++i) {
    if (size == variables_[i] || size == -variables_[i])
      return {size < 0 ? -1 : 1, static_cast<int32_t>(i)};
  }
  return {size};
}

void Pattern::add_layout(const OpenLayout& layout, uint64_t varying_axes) {
  const size_t rank = layout.shape.size();
  const size_t first = entries_.size();
  for (size_t dim = 0; dim < rank; ++dim)
    entries_.push_back(entry_for(layout.shape[dim], (varying_axes >> dim & 1U) != 0));
  // The stride of a dimension that never moves says nothing, and is left 0.
  entries_.resize(first + (2 * rank));
  if (std::ranges::count(layout.shape, Size(0)) > 0) return;
  const auto bytes_along = [&](size_t dim) { return std::abs(layout.strides[dim].most()); };
  for (size_t dim = 0; dim < rank; ++dim) {
    const int64_t stride = layout.strides[dim];
    if (layout.shape[dim] == 1 || stride == 0) continue;
    Entry entry = {stride};
    for (size_t inner = 0; inner < rank && entry.inner_dim < 0; ++inner) {
      const int64_t step = layout.shape[inner] > 1 ? layout.strides[inner].most() : 0;
      if (step != 0 && bytes_along(dim) % step == 0 &&
          bytes_along(dim) / bytes_along(inner) == layout.shape[inner])
        entry = {(stride < 0) == (step < 0) ? 1 : -1, -1, static_cast<int32_t>(inner)};
    }
    if (entry.inner_dim < 0 && varying_axes != 0)
      entry = entry_for_gap(stride, item_size(layout.dtype));
    entries_[first + rank + dim] = entry;
  }
}

// A view of a part of an array has strides that its own extents do not explain.
Pattern::Entry Pattern::entry_for_gap(int64_t stride, int64_t item_bytes) {
  const int64_t items = std::abs(stride) / item_bytes;
  if (stride % item_bytes != 0 || !rules_.opens(items)) return {stride};
  const auto strides = std::span(variables_).subspan(extent_variables_);
  const size_t variable = extent_variables_ + (std::ranges::find(strides, items) - strides.begin());
  if (variable == SizeClass::kMostVariables) return {stride};
  if (variable == variables_.size()) variables_.push_back(items);
  return {stride / items, static_cast<int32_t>(variable)};
}

void Pattern::append_to(std::string& key) const {
  append_request_but_sizes(key, request_);
  append_key(key, entries_);
}

PlanRequest Pattern::request_with(const Sizes& variables) const {
  PlanRequest request = request_;
  const Entry* next = entries_.data();
  const auto size_of = [&](const Entry& entry) {
    return entry.variable < 0 ? Size(entry.factor) : entry.factor * variables[entry.variable];
  };
  for_each_layout(request, [&](OpenLayout& layout, size_t /*input*/) {
    for (Size& extent : layout.shape) extent = size_of(*next++);
    const std::function<Size(size_t)> stride_of = [&](size_t dim) {
      const int inner = next[dim].inner_dim;
      return inner < 0 ? size_of(next[dim])
                       : next[dim].factor * stride_of(inner) * layout.shape[inner];
    };
    for (size_t dim = 0; dim < layout.shape.size(); ++dim) layout.strides[dim] = stride_of(dim);
    next += layout.shape.size();
  });
  for (auto& [input, elements] : request.elements) {
    for (Size& element : elements) element = size_of(*next++);
  }
  return request;
}

}  // namespace einjit::jit
