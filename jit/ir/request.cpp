#include "jit/ir/request.h"

#include "jit/runtime/cache.h"

namespace einjit::jit {
namespace {

template <class AppendSizes>
void append_with(AppendSizes append_sizes, std::string& key, const PlanRequest& request) {
  const auto append_layout = [&](const OpenLayout& layout) {
    append_key(key, layout.dtype);
    append_sizes(layout.shape);
    append_sizes(layout.strides);
    append_key(key, layout.swapped);
    append_key(key, layout.aligned);
  };
  append_key(key, request.inputs.size());
  std::ranges::for_each(request.inputs, append_layout);
  for (const auto& [input, elements] : request.elements) {
    append_key(key, ~input);
    append_sizes(elements);
  }
  append_key(key, request.outputs.size());
  for (const OutputRequest& output : request.outputs) {
    append_key(key, static_cast<uint8_t>(output.updates ? 2 : int{output.fixed.has_value()}));
    if (output.updates) append_key(key, *output.updates);
    if (output.fixed) append_layout(*output.fixed);
    append_key(key, output.order);
    append_key(key, output.may_reorder);
  }
  append_key(key, request.gopt_level);
  append_key(key, request.threads);
  append_key(key, static_cast<uint8_t>((request.allows_winograd ? 4 : 0) +
                                       (request.inputs_on_lines ? 2 : 0) +
                                       (request.highest_precision ? 1 : 0)));
  append_key(key, request.memory_limit.has_value());
  append_key(key, request.memory_limit.value_or(0));
  append_key(key, request.path.has_value());
  if (!request.path) return;
  append_key(key, request.path->size());
  for (const std::vector<int>& step : *request.path) append_key(key, step);
}

}  // namespace

void append_request(std::string& key, const PlanRequest& request) {
  append_with([&](const Dims& sizes) { append_key(key, sizes); }, key, request);
}

void append_request_but_sizes(std::string& key, const PlanRequest& request) {
  append_with([&](const Sizes& sizes) { append_key(key, static_cast<uint16_t>(sizes.size())); },
              key, request);
}

}  // namespace einjit::jit
