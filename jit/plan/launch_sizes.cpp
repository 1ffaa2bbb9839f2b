// Gives a launch with open sizes those of one call.
#include <algorithm>

#include "jit/plan/launch.h"

namespace einjit::jit {
namespace {

int64_t tile_for(const OpenLaunch::Cut& cut, int64_t extent) {
  if (!cut.extent.is_open()) return cut.longest_tile;
  const int64_t count = std::max(ceil_div(extent, cut.longest_tile), cut.wanted_tiles);
  const int64_t even = ceil_div(extent, count);
  int64_t tile = round_up(even, cut.unit);
  if (8 * tile > 9 * even) tile = round_up(even, cut.fine_unit);
  tile = std::min(tile, cut.longest_tile);
  return ceil_div(extent, tile) < cut.needed_tiles ? extent / cut.needed_tiles : tile;
}

}  // namespace

Launch Launch::with_sizes(SizeValues values) const {
  const OpenLaunch& open = *open_;
  Launch sized = *this;
  Dims tile = values(open.extents);
  sized.loops_ = {};
  if (std::ranges::count(tile, 0) > 0) {
    sized.tasks_ = 0;
    return sized;
  }
  Dims last = tile;
  for (size_t loop = 0; loop < axes_.size(); ++loop) {
    const int axis = axes_[loop];
    const int64_t extent = tile[axis];
    tile[axis] = std::min(extent, tile_for(open.cuts[loop], extent));
    last[axis] = ((extent - 1) % tile[axis]) + 1;
    sized.loops_.add(extent, tile[axis], open.cuts[loop].extent.is_open());
  }
  sized.count_tiles();

  const auto place = [&](Slot& slot, const OpenLaunch::Place& where) {
    if (slot.buffer == kScratch) return;
    slot.offset = values(where.offset);
    for (size_t loop = 0; loop < axes_.size(); ++loop)
      slot.steps[loop] = values(where.strides[axes_[loop]]) * tile[axes_[loop]];
  };
  for (size_t i = 0; i < stages_.size(); ++i) {
    CompiledStage& stage = sized.stages_[i];
    const OpenLaunch::Stage& open_stage = open.stages[i];
    stage.period = values(open_stage.period);
    for (size_t slot = 0; slot < stage.slots.size(); ++slot)
      place(stage.slots[slot], open_stage.places[slot]);
    sized.number_tiles(stage);
    sized.size_kernels(stage, open_stage, values, tile, last);
  }
  for (size_t i = 0; i < fetches_.size(); ++i) {
    Fetch& fetch = sized.fetches_[i];
    const OpenLaunch::Fetch& open_fetch = open.fetches[i];
    place(fetch.slot, open_fetch.place);
    fetch.next_slice = values(open_fetch.next_slice);
    fetch.list = FetchList({open_fetch.dtype, false, values(open_fetch.place.strides)}, tile);
    if (fetch.list.lines() <= 2 * open_fetch.most_pieces * lookahead_lines_)
      fetch.list.cut(lookahead_lines_);
    fetch.list.keep_at_most(open_fetch.most_pieces);
  }
  return sized;
}

void Launch::size_kernels(CompiledStage& stage, const OpenLaunch::Stage& open, SizeValues& values,
                          const Dims& tile, const Dims& last) const {
  const std::vector<int>& ragged = loops_.ragged();
  for (size_t bits = 0; bits < stage.variants.size(); ++bits) {
    size_t relevant = 0;
    for (size_t i = 0; i < ragged.size(); ++i) {
      const int axis = axes_[ragged[i]];
      const bool is_shorter =
          (bits >> i & 1U) != 0 && has(stage.axes, axis) && last[axis] < tile[axis];
      values.set_part(tile_part(axis), (is_shorter ? last : tile)[axis]);
      relevant |= is_shorter ? size_t{1} << i : 0;
    }
    Variant& variant = stage.variants[bits];
    const OpenLaunch::Kernels& kernels = open.variants[bits];
    if (relevant != bits) {
      variant = stage.variants[relevant];
    } else if (!kernels.sizes.empty()) {
      variant.kernel = variant.kernel->with_sizes(values(kernels.sizes));
      variant.iterations = variant.kernel->iterations();
      const auto is_whole_lines = [&](Size stride) { return values(stride) % kLineBytes == 0; };
      if (!std::ranges::all_of(kernels.output_strides, is_whole_lines)) variant.streaming.reset();
      if (variant.streaming && !kernels.streaming_sizes.empty())
        variant.streaming = variant.streaming->with_sizes(values(kernels.streaming_sizes));
    }
  }
}

}  // namespace einjit::jit
