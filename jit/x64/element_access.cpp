#include "jit/x64/element_access.h"

#include <algorithm>
#include <array>
#include <utility>

#include "jit/x64/tile_rows.h"

namespace einjit::jit::x64 {
namespace {

Value shuffle(VectorCode& code, int width, bool is_double, Value a, Value b, int selector) {
  return code.issue({.opcode = Opcode::kShuffle,
                     .is_double = is_double,
                     .width = static_cast<uint8_t>(width),
                     .immediate = selector,
                     .args = {a, b, kNone, kNone}});
}

int selector_of(int a, int b, int c, int d) { return a | b << 2 | c << 4 | d << 6; }

Value insert_group(VectorCode& code, int width, Value vector, Value group, int index) {
  if (index == 0) return group;
  return code.issue({.opcode = Opcode::kInsert,
                     .width = static_cast<uint8_t>(width),
                     .bytes = 16,
                     .immediate = index,
                     .args = {vector, group, kNone, kNone}});
}

// Every other element of two vectors' worth of memory fits one vector: the first half of them in
// its even places, and the second half, read from one element earlier, in its odd ones.
struct Alternation {
  int width = 0;
  std::array<int, 2> masks = {};
  std::array<int64_t, 2> offsets = {};
  std::array<uint32_t, 16> in_memory = {};  // For each 4-byte lane of the strip, its place there.
  std::array<uint32_t, 16> in_strip = {};   // The inverse.

  Alternation(Strip strip, int item_bytes)
      : width(register_width(int64_t{strip.count} * item_bytes)),
        offsets{strip.offset, strip.offset + width - item_bytes} {
    const int dwords = item_bytes / 4;
    const int half = width / item_bytes / 2;
    for (int lane = 0; lane < strip.count * dwords; ++lane) {
      const int element = lane / dwords;
      const int place = (((2 * (element % half)) + (element / half)) * dwords) + (lane % dwords);
      masks.at(element / half) |= 1 << place;
      in_memory.at(lane) = place;
      in_strip.at(place) = lane;
    }
  }
};

Value permuted(VectorCode& code, int width, const std::array<uint32_t, 16>& sources, Value value) {
  const Value lanes = code.constant_pattern(sources.data(), sizeof(sources));
  return code.issue({.opcode = Opcode::kPermute,
                     .width = static_cast<uint8_t>(width),
                     .args = {lanes, value, kNone, kNone}});
}

}  // namespace

Value pick_lanes(VectorCode& code, int width, std::span<const Lane> lanes) {
  if (lanes.size() == 2) {
    const int selector = (lanes[0].index | lanes[1].index << 1) * 0x55 & ((1 << width / 8) - 1);
    return shuffle(code, width, true, lanes[0].vector, lanes[1].vector, selector);
  }
  // Taking aligned pairs first lets the vectors of one transposition share these shuffles.
  const auto join = [&](Lane a, Lane b) -> std::array<Lane, 2> {
    if (a.vector == b.vector) return {a, b};
    const Value both = shuffle(code, width, false, a.vector, b.vector,
                               selector_of(a.index & 2, a.index | 1, b.index & 2, b.index | 1));
    return {Lane{both, a.index & 1}, Lane{both, 2 + (b.index & 1)}};
  };
  const auto low = join(lanes[0], lanes[1]);
  const auto high = join(lanes[2], lanes[3]);
  return shuffle(code, width, false, low[0].vector, high[0].vector,
                 selector_of(low[0].index, low[1].index, high[0].index, high[1].index));
}

Value part_of(VectorCode& code, Value vector, int width, int bytes, int index) {
  if (index == 0) return vector;
  return code.issue({.opcode = Opcode::kExtract,
                     .width = static_cast<uint8_t>(width),
                     .bytes = static_cast<uint8_t>(bytes),
                     .immediate = index,
                     .args = {vector, kNone, kNone, kNone}});
}

ElementAccess::ElementAccess(VectorCode& code, int operand, int item_bytes, int64_t stride,
                             std::vector<Strip> strips)
    : code_(code),
      operand_(operand),
      item_bytes_(item_bytes),
      stride_(stride),
      strips_(std::move(strips)) {}

void ElementAccess::prefetch_ahead(int64_t distance, Prefetch kind) {
  prefetch_distance_ = distance;
  prefetch_kind_ = kind;
}

void ElementAccess::prefetch_all() {
  for (const Strip& strip : strips_) {
    for (int i = 0; i < strip.count; ++i) touch(strip.offset + (i * stride_), item_bytes_);
  }
}

void ElementAccess::touch(int64_t offset, int bytes) {
  if (prefetch_distance_ == 0) return;
  for (const int64_t byte : {offset, offset + bytes - 1}) {
    code_.issue({.opcode = Opcode::kPrefetch,
                 .width = 16,
                 .immediate = static_cast<int>(prefetch_kind_),
                 .location = {operand_, (byte & ~int64_t{63}) + prefetch_distance_}});
  }
}

Value ElementAccess::access(Opcode opcode, int width, int bytes, int64_t offset, Value a,
                            int part) {
  touch(offset, bytes);
  return code_.issue({.opcode = opcode,
                      .width = static_cast<uint8_t>(width),
                      .bytes = static_cast<uint8_t>(bytes),
                      .immediate = part,
                      .args = {a, kNone, kNone, kNone},
                      .location = {operand_, offset}});
}

Value ElementAccess::access_masked(Opcode opcode, Strip strip, Value a) {
  const int bytes = strip.count * item_bytes_;
  touch(strip.offset, bytes);
  return access(opcode, register_width(bytes), item_bytes_, strip.offset, a, strip.masked_from);
}

const ElementAccess::Cover& ElementAccess::cover_for(int count) {
  const auto known = std::ranges::find(covers_, count, &Cover::count);
  if (known != covers_.end()) return *known;
  Cover& cover = covers_.emplace_back(Cover{.count = count});
  const int group = group_size();
  if ((group != 2 && group != 4) || count % group != 0) return cover;

  auto& elements = cover.elements;
  for (int strip = 0; strip < std::ssize(strips_); ++strip) {
    if (strips_[strip].count != count) continue;
    for (int row = 0; row < group; ++row)
      elements.push_back({strips_[strip].offset + (row * stride_), strip, row});
  }
  std::ranges::sort(elements, {}, &Element::offset);
  const auto coincide = [](const Element& a, const Element& b) { return a.offset == b.offset; };
  elements.erase(std::unique(elements.begin(), elements.end(), coincide), elements.end());

  for (int first = 0, last = 0; first < std::ssize(elements); first = last) {
    last = first + 1;
    while (last < std::ssize(elements) &&
           elements[last].offset == elements[last - 1].offset + item_bytes_)
      ++last;
    if (last - first == 1) {
      cover.chunks.clear();
      break;
    }
    const int size = std::min(group, last - first);
    for (int at = first; at < last; at += size) {
      for (int i = at; i < std::min(at + size, last); ++i)
        elements[i].chunk = static_cast<int>(cover.chunks.size());
      // The last chunk of a run overlaps the one before, so as to be whole.
      cover.chunks.push_back({std::min(at, last - size), size});
    }
  }
  return cover;
}

Value ElementAccess::broadcast(int64_t offset, int bytes) {
  return access(Opcode::kBroadcast, code_.format().width, bytes, offset);
}

Value ElementAccess::indices(Strip strip) {
  const auto issue = [&](Opcode opcode, Value a, Value b, Location location = {}) {
    return code_.issue({.opcode = opcode,
                        .width = static_cast<uint8_t>(code_.format().width),
                        .args = {a, b, kNone, kNone},
                        .location = location});
  };
  const auto index_at = [&](int64_t at) {
    return issue(Opcode::kIndex, kNone, kNone, {operand_, at});
  };
  const Value first = index_at(strip.offset);
  const bool is_open = TileRows::row_of(stride_) != 0;
  if (stride_ == 0 || (is_open && strip.count == 1)) return first;
  std::array<uint32_t, 16> pattern;
  for (int64_t lane = 0; lane < std::ssize(pattern); ++lane)
    pattern[lane] = is_open ? lane : lane * stride_ / item_bytes_;
  Value steps = code_.constant_pattern(pattern.data(), sizeof(pattern));
  if (is_open) {
    const Value origin = index_at(0);
    steps = issue(Opcode::kIntMul, issue(Opcode::kIntSub, index_at(stride_), origin), steps);
  }
  return issue(Opcode::kIntAdd, first, steps);
}

Value ElementAccess::load(Strip strip) {
  if (strip.is_masked()) return access_masked(Opcode::kLoadMasked, strip);
  if (stride_ == item_bytes_ || strip.count == 1)
    return load_run(strip.offset, strip.count * item_bytes_);
  if (is_alternate(strip)) return load_alternate(strip);
  const Cover& cover = cover_for(strip.count);
  return cover.chunks.empty() ? load_elements(strip.offset, strip.count, stride_)
                              : load_transposed(strip, cover);
}

Value ElementAccess::load_run(int64_t offset, int bytes) {
  if (bytes % 4 != 0) return load_elements(offset, bytes / item_bytes_, item_bytes_);
  return access(Opcode::kLoad, register_width(bytes), bytes, offset);
}

Value ElementAccess::load_elements(int64_t offset, int count, int64_t stride) {
  const int width = register_width(int64_t{count} * item_bytes_);
  Value vector = kNone;
  for (int first = 0; first < count; first += group_size()) {
    if (item_bytes_ == 16 && first > 0) {
      vector = access(Opcode::kInsert, width, 16, offset + (first * stride), vector, first);
      continue;
    }
    Value group = item_bytes_ < 4 ? code_.zero() : load_run(offset + (first * stride), item_bytes_);
    for (int i = item_bytes_ < 4 ? 0 : 1; i < std::min(group_size(), count - first); ++i) {
      group = access(Opcode::kInsert, 16, item_bytes_, offset + ((first + i) * stride), group, i);
    }
    vector = insert_group(code_, width, vector, group, first / group_size());
  }
  return vector;
}

bool ElementAccess::is_alternate(Strip strip) const {
  const int bytes = strip.count * item_bytes_;
  return code_.format().avx512 && stride_ == int64_t{2} * item_bytes_ &&
         (item_bytes_ == 4 || item_bytes_ == 8) && bytes > 16 && bytes <= code_.format().width;
}

Value ElementAccess::load_alternate(Strip strip) {
  const Alternation parts(strip, item_bytes_);
  Value both = kNone;
  for (int i = 0; i < 2; ++i)
    both = access(Opcode::kLoadLanes, parts.width, parts.width, parts.offsets[i], both,
                  parts.masks[i]);
  return permuted(code_, parts.width, parts.in_memory, both);
}

void ElementAccess::store_alternate(Strip strip, Value value) {
  const Alternation parts(strip, item_bytes_);
  const Value both = permuted(code_, parts.width, parts.in_strip, value);
  for (int i = 0; i < 2; ++i)
    access(Opcode::kStoreLanes, parts.width, parts.width, parts.offsets[i], both, parts.masks[i]);
}

Value ElementAccess::load_chunk(int64_t offset, int bytes, int count) {
  const int width = register_width(int64_t{count} * item_bytes_);
  Value vector = kNone;
  for (int index = 0; index < count / group_size(); ++index) {
    const int64_t at = offset + (stride_ * index * group_size());
    vector = bytes == 16 && index > 0
                 ? access(Opcode::kInsert, width, 16, at, vector, index)
                 : insert_group(code_, width, vector, load_run(at, bytes), index);
  }
  return vector;
}

Value ElementAccess::load_transposed(Strip strip, const Cover& cover) {
  std::array<Lane, 4> lanes;
  for (int row = 0; row < group_size(); ++row) {
    const auto element = std::ranges::lower_bound(cover.elements, strip.offset + (row * stride_),
                                                  {}, &Element::offset);
    const Chunk& chunk = cover.chunks[element->chunk];
    lanes[row] = {
        load_chunk(cover.elements[chunk.first].offset, chunk.size * item_bytes_, strip.count),
        static_cast<int>(element - cover.elements.begin()) - chunk.first};
  }
  return pick_lanes(code_, register_width(int64_t{strip.count} * item_bytes_),
                    std::span(lanes).first(group_size()));
}

void ElementAccess::store_all(const std::function<Value(int)>& value_of, bool stream) {
  std::vector<int> transposed_counts;
  for (int i = 0; i < std::ssize(strips_); ++i) {
    const Strip strip = strips_[i];
    if (strip.is_masked()) {
      access_masked(Opcode::kStoreMasked, strip, value_of(i));
    } else if (stride_ == item_bytes_ || strip.count == 1) {
      store_run(strip.offset, strip.count * item_bytes_, value_of(i), stream);
    } else if (is_alternate(strip)) {
      store_alternate(strip, value_of(i));
    } else if (cover_for(strip.count).chunks.empty()) {
      store_elements(strip, stride_, value_of(i));
    } else if (std::ranges::find(transposed_counts, strip.count) == transposed_counts.end()) {
      transposed_counts.push_back(strip.count);
      store_transposed(cover_for(strip.count), value_of);
    }
  }
}

void ElementAccess::store_run(int64_t offset, int bytes, Value value, bool stream) {
  const int width = register_width(bytes);
  if (bytes % 4 != 0) return store_elements({offset, bytes / item_bytes_}, item_bytes_, value);
  if (bytes == width || (code_.format().avx512 && bytes > 8)) {
    access(Opcode::kStore, width, bytes, offset, value,
           stream && bytes == code_.format().width ? 1 : 0);
    return;
  }
  // AVX2's masked stores are very slow on AMD processors.
  if (bytes > 16) {
    store_run(offset, 16, value, false);
    store_run(offset + 16, bytes - 16, part_of(code_, value, width, 16, 1), false);
    return;
  }
  access(Opcode::kStorePart, 16, std::min(bytes, 8), offset, value);
  if (bytes == 12) access(Opcode::kStorePart, 16, 4, offset + 8, value, 2);
}

void ElementAccess::store_elements(Strip strip, int64_t stride, Value value) {
  const int width = register_width(int64_t{strip.count} * item_bytes_);
  for (int i = 0; i < strip.count; ++i) {
    const int64_t at = strip.offset + (i * stride);
    if (item_bytes_ == 16) {
      access(Opcode::kStorePart, width, 16, at, value, i);
    } else {
      const Value group = part_of(code_, value, width, 16, i / group_size());
      access(Opcode::kStorePart, 16, item_bytes_, at, group, i % group_size());
    }
  }
}

void ElementAccess::store_transposed(const Cover& cover,
                                     const std::function<Value(int)>& value_of) {
  const int width = register_width(int64_t{cover.count} * item_bytes_);
  std::vector<Value> values(strips_.size(), kNone);
  for (const Chunk& chunk : cover.chunks) {
    std::array<Lane, 4> lanes;
    for (int i = 0; i < group_size(); ++i) {
      const Element& element = cover.elements[chunk.first + std::min(i, chunk.size - 1)];
      if (values[element.strip] == kNone) values[element.strip] = value_of(element.strip);
      lanes[i] = {values[element.strip], element.row};
    }
    const Value vector = pick_lanes(code_, width, std::span(lanes).first(group_size()));
    for (int index = 0; index < cover.count / group_size(); ++index) {
      const int64_t at = cover.elements[chunk.first].offset + (stride_ * index * group_size());
      if (chunk.size == group_size()) {
        access(Opcode::kStorePart, width, 16, at, vector, index);
      } else {
        store_run(at, chunk.size * item_bytes_, part_of(code_, vector, width, 16, index), false);
      }
    }
  }
}

}  // namespace einjit::jit::x64
