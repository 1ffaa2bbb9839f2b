// Any bytes are refused with a ValueError, or give a graph that can be printed, stored, run and
// differentiated with nothing worse than a user's error.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <random>

#include "core/error.h"
#include "ops/bytes.h"
#include "ops/ops.h"
#include "ops/traced/family.h"
#include "ops/transform.h"
#include "ops/windows/pooling.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

using namespace einjit;

constexpr size_t kChecksumBytes = 8;

// Sizes are values of the graph, and a huge array would only exhaust memory.
bool is_small(const ValueInfo& info) {
  constexpr double kMaxSize = 4096;
  double size = 1;
  for (const int64_t extent : info.shape) size *= static_cast<double>(std::max<int64_t>(extent, 1));
  return all_known(info.shape) && size <= kMaxSize;
}

bool is_quick(const Graph& graph, const std::vector<ValueInfo>& inputs, int64_t turns_left = 64) {
  const std::vector<ValueInfo> infos = infer_graph(graph, inputs);
  const auto has_little_work = [&](const Node& node) {
    if (const auto* pooling = ops::as<ops::Pooling>(*node.op))
      return is_small({graph.dtype, pooling->window});
    const auto* loop = ops::as<ops::Repeat>(*node.op);
    if (loop == nullptr) return true;
    std::vector<const ValueInfo*> operands;
    for (const ValueId input : node.inputs) operands.push_back(&infos[input]);
    return loop->turns <= turns_left &&
           is_quick(*loop->body, loop->form_for(operands).inputs, turns_left / loop->turns);
  };
  return std::ranges::all_of(infos, is_small) && std::ranges::all_of(graph.nodes, has_little_work);
}

// Checks that the interpreter gives what inference promised.
void run_if_small(const Graph& graph, const std::vector<ValueInfo>& inputs) {
  if (!is_quick(graph, inputs)) return;
  const std::vector<ValueInfo> infos = infer_graph(graph, inputs);
  std::vector<Tensor> tensors;
  std::vector<View> views;
  for (const ValueInfo& input : inputs) {
    views.push_back(tensors.emplace_back(Tensor::zeros(input.dtype, input.shape)).view());
  }
  const std::vector<Tensor> outputs = interpret(graph, views);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ValueInfo& info = infos[graph.outputs[i]];
    if (outputs[i].shape != info.shape || outputs[i].dtype != info.dtype) std::abort();
    if (known_elements(info) && known_elements(info) != known_elements(info_of(outputs[i]))) {
      std::abort();
    }
  }
}

void exercise(const Graph& graph) {
  std::vector<ValueInfo> inputs;
  for (const ValueId input : graph.inputs) {
    const int rank = ops::as<ops::Input>(*graph.nodes[input].op)->ndim.value_or(2);
    inputs.push_back({graph.dtype, Dims(std::clamp(rank, 0, 4), 2)});
  }
  run_if_small(graph, inputs);
  run_if_small(expand_einsums(simplify(graph), inputs), inputs);
  const std::vector<int> first = {0};
  const Graph forward = jvp_graph(graph, inputs, first);
  const Graph reverse = vjp_graph(graph, inputs, first, first);
  const ValueInfo output = infer_graph(graph, inputs)[graph.outputs[0]];
  inputs.push_back(inputs[0]);
  run_if_small(forward, inputs);
  inputs.back() = {output.dtype, output.shape};
  run_if_small(reverse, inputs);
}

// Mutation alone would take long to find the ops' names and parameters.
OpPtr random_op(std::minstd_rand& random) {
  const auto small = [&random] { return static_cast<int64_t>(random() % 5) - 2; };
  const auto list = [&](size_t length) {
    Dims values(length);
    std::ranges::generate(values, [&] { return small() + 1; });
    return values;
  };
  const auto one_of = [&](std::initializer_list<const char*> names) {
    return std::string(names.begin()[random() % names.size()]);
  };
  const auto sliding = [&](std::vector<Attribute> attributes) {
    attributes.insert(attributes.end(), {{"stride", list(1)}, {"padding", list(2)}});
    if (random() % 2 == 0) attributes.push_back({"dilation", list(1)});
    return attributes;
  };
  std::vector<OpKind> kinds = op_kinds();
  std::erase(kinds, OpKind::kInput);
  std::erase(kinds, OpKind::kCustomGrad);
  kinds.insert(kinds.end(), {OpKind::kExternal, OpKind::kUnpack});
  const OpKind kind = kinds[random() % kinds.size()];
  const auto dtype = static_cast<DType>(random() % kDTypeCount);
  const std::string dtype_name(name_of(dtype));
  const auto named = [kind](const std::vector<Attribute>& attributes) {
    return ops::make_op(name_of(kind), attributes);
  };
  switch (kind) {
    case OpKind::kConstant:
      return ops::make(ops::Constant{Tensor::vector_of(list(random() % 3)).as(dtype)});
    case OpKind::kReduce:
      return ops::make(ops::Reduce{static_cast<ops::ReduceMode>(random() % 6),
                                   small() > 0 ? std::nullopt : std::optional<int>(small())});
    case OpKind::kRemoveAxis:
    case OpKind::kAddAxis:
      return named({{"axis", list(1)}});
    case OpKind::kDimshuffle:
      return named({{"pattern", list(1 + random() % 3)}});
    case OpKind::kSubtensor:
    case OpKind::kSetSubtensor:
      return named({{"items", Dims{small(), small() / 2, small() / 2, small() / 2, small() / 2}}});
    case OpKind::kDiagonal:
      return named({{"axes", list(2)}, {"offset", small()}});
    case OpKind::kEinsum:
      return ops::make(ops::Einsum{std::array{"ii", "...i,j...", "ij,jk,k..."}.at(random() % 3)});
    case OpKind::kElemwise:
      return ops::make(ops::Elemwise{static_cast<Pointwise>(random() % pointwise_modes().size())});
    case OpKind::kTypeCvt:
    case OpKind::kIota:
      return named({{"dtype", dtype_name}});
    case OpKind::kIndexingMultiAxisVec:
    case OpKind::kIndexingSetMultiAxisVec:
      return named({{"axes", list(1 + random() % 2)}});
    case OpKind::kSlidingWindow:
      return named(sliding({{"window", list(1 + random() % 2)}}));
    case OpKind::kSlidingWindowTranspose:
      return named(sliding({{"window", list(1)}, {"extents", list(random() % 2)}}));
    case OpKind::kPooling:
      return named(sliding({{"mode", one_of({"max", "average", "average_count_exclude_padding"})},
                            {"window", list(1 + random() % 2)},
                            {"ceil_mode", small() > 0}}));
    case OpKind::kConvolution:
    case OpKind::kConvolutionBackwardData:
    case OpKind::kConvolutionBackwardFilter:
      return named(sliding({{"groups", int64_t{small() > 1 ? 2 : 1}},
                            {"mode", one_of({"cross_correlation", "convolution"})},
                            {"sparse", one_of({"dense", "dense", "group"})}}));
    case OpKind::kCumsum:
      return named({{"axis", small()},
                    {"exclusive", small() > 0},
                    {"reverse", small() > 0},
                    {"mode", one_of({"sum", "product", "max", "min"})}});
    case OpKind::kSort:
    case OpKind::kArgsort:
      return named({{"order", one_of({"ascending", "descending"})}, {"axis", small()}});
    case OpKind::kTopK:
      return named({{"axis", small()}, {"indices", small() > 0}});
    case OpKind::kExternal:
      return ops::make(ops::External{"numpy.i0", "", dtype, list(random() % 3)});
    case OpKind::kUnpack:
      return ops::make(ops::Unpack{small() * ops::Unpack::kAlignment, dtype, list(random() % 3)});
    default:
      return named({});
  }
}

OpPtr random_valid_op(std::minstd_rand& random) {
  while (true) {
    try {
      return random_op(random);
    } catch (const ValueError&) {
      continue;
    }
  }
}

// A loop with this body, whose one input is a state, a table, a list or fixed.
Graph as_loop(const Graph& body, std::minstd_rand& random) {
  ops::Repeat loop = {std::make_shared<Graph>(body), static_cast<int64_t>(1 + random() % 2)};
  const auto role = random() % 4;
  if (role == 0) {
    loop.lags = {1};
    loop.kept = {static_cast<int64_t>(random() % (loop.turns + 1))};
  }
  loop.tables = role == 1 ? 1 : 0;
  loop.lists = role == 2 ? 1 : 0;
  Graph graph = {.dtype = body.dtype, .output_has_grad = {true}};
  graph.inputs = {graph.add(body.nodes[body.inputs[0]].op, {})};
  graph.outputs = {graph.add(ops::make(loop), std::vector<ValueId>(role == 2 ? loop.turns : 1))};
  return graph;
}

// The graph in `bytes`, or else a new one, with one more node as its output.
std::string grow(std::string_view bytes, std::minstd_rand& random) {
  Graph graph;
  try {
    graph = deserialize(bytes);
  } catch (const ValueError&) {
    graph.dtype = static_cast<DType>(random() % kDTypeCount);
  }
  if (graph.nodes.empty()) {
    // A convolution needs three axes or more.
    const auto ndim = random() % 2 == 0 ? std::nullopt : std::optional<int>(3 + random() % 2);
    graph.inputs = {graph.add(ops::make(ops::Input{.ndim = ndim}), {})};
  }
  OpPtr op = random_valid_op(random);
  std::vector<ValueId> inputs(op->kind() == OpKind::kConstant ? 0 : 1 + random() % 3);
  for (ValueId& input : inputs) input = static_cast<ValueId>(random() % graph.nodes.size());
  graph.outputs = {graph.add(std::move(op), std::move(inputs))};
  graph.output_has_grad = {true};
  if (random() % 8 != 0 || graph.inputs.size() != 1) return serialize(graph);
  if (random() % 2 == 0) return serialize(as_loop(graph, random));
  Graph backward = graph;
  backward.inputs.push_back(backward.add(ops::make(ops::Input{}), {}));
  return serialize(with_custom_grad(graph, std::make_shared<Graph>(backward)));
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::minstd_rand random(seed);
  const auto* text = reinterpret_cast<const char*>(data);
  std::string bytes;
  if (size <= kChecksumBytes || random() % 2 == 0) {
    bytes = grow({text, size}, random);
  } else {
    const size_t length = LLVMFuzzerMutate(data, size - kChecksumBytes, size);
    bytes = with_checksum({text, length});
  }
  const size_t length = std::min(bytes.size(), max_size);
  std::copy_n(bytes.begin(), length, data);
  return length;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ops::External::set_host([](const ops::External&, ops::Tensors, const Tensor&) {});
  Graph graph;
  try {
    graph = deserialize({reinterpret_cast<const char*>(data), size});
  } catch (const ValueError&) {
    return 0;
  }
  if (to_string(deserialize(serialize(graph))) != to_string(graph)) std::abort();
  try {
    exercise(graph);
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {
    return 0;  // The ops do not fit these inputs.
  }
  return 0;
}
