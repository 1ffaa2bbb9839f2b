#include "api/call.h"

#include "core/error.h"
#include "core/overlap.h"
#include "jit/engine.h"
#include "jit/runtime/cache.h"
#include "jit/runtime/threads.h"

namespace einjit {
namespace api {
namespace {

jit::PlanRequest request_for(const Options& options) {
  if (options.memory_limit.value_or(0) < 0) {
    throw ValueError(concat("memory_limit cannot be negative, as ", *options.memory_limit, " is"));
  }
  return {.gopt_level = options.gopt_level,
          .threads = jit::num_threads(),
          .highest_precision = options.highest_precision,
          .memory_limit = options.memory_limit};
}

}  // namespace

View view_of(const ConstArrayRef& array) {
  if (static_cast<int>(array.dtype) >= kDTypeCount) throw TypeError("an array's dtype is unknown");
  if (!all_known(array.shape)) throw ValueError("an array's shape has a negative size");
  if (array.data == nullptr && element_count(array.shape) != 0) {
    throw ValueError(concat("the array of shape ", format_shape(array.shape), " has no data"));
  }
  if (!array.strides.empty() && array.strides.size() != array.shape.size()) {
    throw ValueError(concat("the array of shape ", format_shape(array.shape), " has ",
                            array.strides.size(), " strides"));
  }
  View view{static_cast<char*>(const_cast<void*>(array.data)),
            dense_layout(array.dtype, array.shape)};
  for (size_t axis = 0; axis < array.strides.size(); ++axis) {
    view.layout.strides[axis] = checked_mul(array.strides[axis], item_size(array.dtype));
  }
  view.layout.aligned =
      reinterpret_cast<uintptr_t>(array.data) % item_size(real_of(array.dtype)) == 0;
  return view;
}

void check_output(const View& output, DType dtype, const Dims& shape) {
  const Layout& layout = output.layout;
  if (layout.shape != shape) {
    throw ValueError(concat("the result has shape ", format_shape(shape), ", but the output has ",
                            format_shape(layout.shape)));
  }
  const auto kind = [](DType of) {
    return int{of != DType::kBool} + int{is_inexact(of)} + int{is_complex(of)};
  };
  if (kind(layout.dtype) < kind(dtype)) {
    throw TypeError(concat("an output of dtype ", name_of(layout.dtype),
                           " cannot hold a result of dtype ", name_of(dtype)));
  }
}

void run_graph(const GraphPtr& graph, std::span<const View> inputs, std::span<const View> outputs,
               const Options& options) {
  jit::PlanRequest request = request_for(options);
  std::vector<char*> sources;
  for (const View& input : inputs) {
    request.inputs.push_back(input.layout);
    sources.push_back(input.data);
  }
  // A plan writes as it goes, so an output that shares memory is made apart and copied in.
  std::vector<Tensor> stand_ins(outputs.size());
  std::vector<char*> targets;
  for (size_t i = 0; i < outputs.size(); ++i) {
    View target = outputs[i];
    if (may_overlap(target, inputs) || may_overlap(target, outputs.first(i)) ||
        may_overlap(target, outputs.subspan(i + 1)) || may_overlap_itself(target.layout)) {
      stand_ins[i] = Tensor::zeros(target.layout.dtype, target.layout.shape);
      target = stand_ins[i].view();
    }
    request.outputs.push_back({.fixed = target.layout});
    targets.push_back(target.data);
  }
  jit::plan_for_call(graph, request)->run(sources.data(), targets.data());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (stand_ins[i].data) copy_view(stand_ins[i].view(), outputs[i]);
  }
}

}  // namespace api

int get_num_threads() { return jit::num_threads(); }
void set_num_threads(int count) { jit::set_num_threads(count); }
void cache_clear() { jit::cache_clear(); }

}  // namespace einjit
