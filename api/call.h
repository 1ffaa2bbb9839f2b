#pragma once

#include <span>
#include <vector>

#include "core/graph.h"
#include "einjit/array.h"
#include "einjit/runtime.h"

// From the public arguments to a run of a plan.
namespace einjit::api {

// Throws ValueError for an array that cannot exist.
View view_of(const ConstArrayRef& array);

template <class Array>
std::vector<View> views_of(const std::vector<Array>& arrays) {
  std::vector<View> views;
  views.reserve(arrays.size());
  for (const Array& array : arrays) views.push_back(view_of(array));
  return views;
}

// Throws unless `output` can hold a result of this dtype and shape.
void check_output(const View& output, DType dtype, const Dims& shape);

// The outputs must have passed `check_output`.
void run_graph(const GraphPtr& graph, std::span<const View> inputs, std::span<const View> outputs,
               const Options& options);

}  // namespace einjit::api
