#include "jit/plan/workspace.h"

#include "jit/plan/arena.h"
#include "jit/schedule/planning.h"

namespace einjit::jit {

int Workspace::take(int64_t bytes) {
  const auto room = static_cast<int>(bytes_.size());
  bytes_.push_back(bytes);
  events_.push_back({room, true});
  return room;
}

int Workspace::take(const OpenLayout& layout) {
  const int room = take(round_up(span_of(layout), kLineBytes));
  if (layout.shape.is_open()) open_rooms_.emplace_back(room, layout);
  return room;
}

Workspace::Map Workspace::map(const SizeValues& values) const {
  Dims bytes = bytes_;
  for (const auto& [room, layout] : open_rooms_) {
    const OpenLayout own = {layout.dtype, values(layout.shape), values(layout.strides)};
    bytes[room] = round_up(span_of(own), kLineBytes);
  }
  return map_of(bytes);
}

Workspace::Map Workspace::map_of(const Dims& bytes) const {
  Arena arena;
  Dims offsets(bytes.size());
  for (const auto& [room, takes] : events_) {
    if (takes) offsets[room] = arena.take(bytes[room]);
    if (!takes) arena.release(offsets[room], bytes[room]);
  }
  return {std::move(offsets), arena.size()};
}

}  // namespace einjit::jit
