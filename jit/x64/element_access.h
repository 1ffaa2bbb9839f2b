#pragma once

#include <functional>
#include <span>
#include <vector>

#include "jit/x64/vector_code.h"

namespace einjit::jit::x64 {

// The elements of one vector: `count` of them from `offset`, a fixed stride apart.
struct Strip {
  int64_t offset = 0;
  int count = 1;
  // In the last vector of an open axis, the lane that it starts at. It is then contiguous, and only
  // at run time is it known how many of its elements there are.
  int masked_from = -1;

  bool is_masked() const { return masked_from >= 0; }
};

// Moves one operand's elements between memory and the lanes of vectors, as raw bits, touching no
// other byte. Strided strips that lie side by side in memory are moved 16 bytes at a time and
// transposed in registers.
class ElementAccess {
 public:
  // `strips` lists all that the block touches.
  ElementAccess(VectorCode& code, int operand, int item_bytes, int64_t stride,
                std::vector<Strip> strips);

  // Lanes past the strip are zero when it is contiguous, and arbitrary otherwise.
  Value load(Strip strip);
  Value broadcast(int64_t offset, int bytes);
  // Of an index operand: the int32 values from the strip's first on, in every lane.
  Value indices(Strip strip);
  // `value_of(i)` is called once, as late as possible, for strip i.
  void store_all(const std::function<Value(int)>& value_of, bool stream);

  // From now on, each cache line touched is fetched `distance` bytes ahead.
  void prefetch_ahead(int64_t distance, Prefetch kind);
  void prefetch_all();

 private:
  // A strip's lanes fall into groups of 16 bytes. An Element is one lane of a strip's first
  // group, and a Chunk is a run of those that are adjacent in memory.
  struct Element {
    int64_t offset = 0;
    int strip = 0;
    int row = 0;
    int chunk = 0;
  };
  struct Chunk {
    int first = 0;
    int size = 0;
  };
  struct Cover {
    int count = 0;
    std::vector<Element> elements;
    std::vector<Chunk> chunks;  // Empty where single elements are faster.
  };

  int group_size() const { return 16 / item_bytes_; }
  const Cover& cover_for(int count);
  void touch(int64_t offset, int bytes);
  Value access(Opcode opcode, int width, int bytes, int64_t offset, Value a = kNone, int part = 0);
  Value access_masked(Opcode opcode, Strip strip, Value a = kNone);

  Value load_run(int64_t offset, int bytes);
  Value load_elements(int64_t offset, int count, int64_t stride);
  bool is_alternate(Strip strip) const;
  Value load_alternate(Strip strip);
  void store_alternate(Strip strip, Value value);
  Value load_chunk(int64_t offset, int bytes, int count);
  Value load_transposed(Strip strip, const Cover& cover);
  void store_run(int64_t offset, int bytes, Value value, bool stream);
  void store_elements(Strip strip, int64_t stride, Value value);
  void store_transposed(const Cover& cover, const std::function<Value(int)>& value_of);

  VectorCode& code_;
  int operand_;
  int item_bytes_;
  int64_t stride_;
  std::vector<Strip> strips_;
  std::vector<Cover> covers_;
  int64_t prefetch_distance_ = 0;
  Prefetch prefetch_kind_ = Prefetch::kNear;
};

struct Lane {
  Value vector = kNone;
  int index = 0;
};

// Builds each 16-byte group from the same group of other vectors: two 8-byte or four 4-byte lanes.
Value pick_lanes(VectorCode& code, int width, std::span<const Lane> lanes);

// Part `index` of `bytes` (16 or 32) bytes.
Value part_of(VectorCode& code, Value vector, int width, int bytes, int index);

}  // namespace einjit::jit::x64
