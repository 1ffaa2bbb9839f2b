#include "ops/rolling/timeline.h"

#include <string>
#include <unordered_map>

#include "ops/bytes.h"
#include "ops/ops.h"
#include "ops/transform.h"

namespace einjit::rolling {
namespace {

void append_number(std::string& key, int64_t number) {
  key.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

void append_type(std::string& key, const ValueInfo& info) {
  append_number(key, (std::ssize(info.shape) << 8) + static_cast<int64_t>(info.dtype));
  for (const int64_t extent : info.shape) append_number(key, extent);
}

}  // namespace

Timeline::Timeline(const Graph& graph, std::span<const ValueInfo> inputs)
    : graph(graph), infos(infer_graph(graph, inputs)), places(infos.size(), -1) {
  const std::vector<bool> live = live_nodes(graph);
  std::unordered_map<const Op*, int> by_address;
  std::unordered_map<std::string, int> meanings;
  std::unordered_map<std::string, int> known_kinds;
  std::string key;
  for (ValueId id = 0; id < std::ssize(infos); ++id) {
    const Node& node = graph.nodes[id];
    if (!live[id] || node.op->is_input() || node.op->kind() == OpKind::kConstant) continue;
    const auto [meaning, is_new] = by_address.try_emplace(node.op.get());
    if (is_new) meaning->second = meanings.try_emplace(bytes_of(*node.op), size()).first->second;
    key.clear();
    append_number(key, meaning->second);
    append_type(key, infos[id]);
    for (const ValueId input : node.inputs) {
      append_type(key, infos[input]);
      if (places[input] >= 0) last_uses[places[input]] = size();
    }
    kinds.push_back(known_kinds.try_emplace(key, size()).first->second);
    places[id] = size();
    last_uses.push_back(size());
    values.push_back(id);
  }
  for (const ValueId output : graph.outputs) {
    if (places[output] >= 0) last_uses[places[output]] = size();
  }
}

double Timeline::bytes_at(int place) const {
  const ValueInfo& info = infos[values[place]];
  auto bytes = static_cast<double>(item_size(info.dtype));
  for (const Size extent : info.shape) bytes *= static_cast<double>(extent);
  return bytes;
}

bool is_view(const Op& op) {
  using enum OpKind;
  const OpKind kind = op.kind();
  return kind == kSubtensor || kind == kDimshuffle || kind == kReshape || kind == kBroadcast ||
         kind == kAddAxis || kind == kRemoveAxis || kind == kDiagonal || kind == kSlidingWindow;
}

}  // namespace einjit::rolling
