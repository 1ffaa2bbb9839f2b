#pragma once

#include <utility>
#include <vector>

#include "core/layout.h"
#include "core/size_class.h"

namespace einjit::jit {

// When each room of one block of memory is taken and released.
class Workspace {
 public:
  struct Map {
    Dims offsets;  // Of each room.
    int64_t bytes = 0;
  };

  // These give the room's number.
  int take(int64_t bytes);
  int take(const OpenLayout& layout);
  void release(int room) { events_.push_back({room, false}); }

  bool is_open() const { return !open_rooms_.empty(); }
  // With space for the largest sizes, or for one call's.
  Map map() const { return map_of(bytes_); }
  Map map(const SizeValues& values) const;

 private:
  struct Event {
    int room = 0;
    bool takes = false;
  };

  Map map_of(const Dims& bytes) const;

  Dims bytes_;
  std::vector<std::pair<int, OpenLayout>> open_rooms_;
  std::vector<Event> events_;
};

}  // namespace einjit::jit
