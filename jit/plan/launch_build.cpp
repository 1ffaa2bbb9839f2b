#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/error.h"
#include "jit/plan/kernel_cache.h"
#include "jit/plan/launch.h"
#include "jit/plan/report.h"
#include "jit/plan/streams.h"

namespace einjit::jit {

namespace {

bool can_stream(const Nest& nest, const Tiling& tiling) {
  const int axis = tiling.vector_axis;
  const int64_t item_bytes = item_size(nest.output.dtype);
  if (nest.may_accumulate || axis < 0 || nest.output.strides[axis] != item_bytes ||
      nest.extents[axis] * item_bytes < kLineBytes)
    return false;
  for (int other = 0; other < nest.rank(); ++other) {
    if (other != axis && !has(nest.output.open_strides, other) &&
        nest.output.strides[other] % kLineBytes != 0)
      return false;
  }
  // Half a line stored around the cache costs far more than a whole one.
  return item_bytes >= 4 && tiling.unroll[axis] * tiling.vector_bytes % kLineBytes == 0 &&
         nest.output.dtype == nest.body.dtype();
}

// Whether each call changes anything, if only where the operands start.
bool has_open_sizes(const Task& task) {
  const auto is_open = [](const Source& source) {
    return source.offset.is_open() || source.traits.period.is_open() ||
           source.traits.next_slice.is_open();
  };
  const auto reads_open = [&](const StridedFormula& formula) {
    return std::ranges::any_of(formula.inputs, is_open);
  };
  return task.is_open() || is_open(task.output) || std::ranges::any_of(task.tables, is_open) ||
         std::ranges::any_of(task.factors, reads_open) ||
         (task.epilogue && reads_open(*task.epilogue));
}

OpenLaunch::Place place_of(const Task& task, const Source& source) {
  OpenLaunch::Place place = {source.offset};
  for (int axis = 0; axis < task.rank(); ++axis) place.strides.push_back(task.stride(source, axis));
  return place;
}

OpenLaunch::Cut cut_of(const Task& task, const Schedule& schedule, int axis) {
  constexpr int64_t kFewTilesPerThread = 16;
  OpenLaunch::Cut cut = {task.extent(axis), schedule.tile[axis]};
  const int64_t count = ceil_div(task.extents[axis], schedule.tile[axis]);
  if (has(task.folded, axis))
    cut.needed_tiles = std::min(count, std::max<int64_t>(schedule.splits, 2));
  if (cut.extent < cut.needed_tiles) cut.extent.fix();
  const bool are_shared = schedule.threads > 1 && (!has(task.folded, axis) || schedule.splits > 1);
  cut.wanted_tiles =
      are_shared && count <= kFewTilesPerThread * schedule.threads ? count : cut.needed_tiles;
  return cut;
}

}  // namespace

Launch::Launch(const Task& task, const Schedule& schedule, int64_t split_stride)
    : threads_(schedule.threads),
      parts_(schedule.parts),
      splits_(schedule.splits),
      split_stride_(split_stride),
      widened_(schedule.widened),
      accumulates_(task.accumulates) {
  if (has_open_sizes(task)) open_ = std::make_shared<OpenLaunch>();
  for (int axis = 0; open_ && axis < task.rank(); ++axis) {
    const Size extent = open_->extents.emplace_back(task.extent(axis));
    // With no points nothing runs, which is wrong for an empty fold.
    if (extent < (has(task.folded, axis) ? 1 : 0)) extent.fix();
  }
  add_loops(task, schedule);
  const Staging staging = stages_of(task, schedule);
  const std::optional<JoinedStage> joined =
      JoinedStage::of(task, schedule, staging, fold_tiles_ > 1);
  if (schedule.looks_ahead) add_fetches(task, schedule, staging, joined && fold_tiles_ == 1);
  for (const Stage& stage : staging.stages) {
    const bool finishes = joined && stage.role == Stage::Role::kCompute &&
                          add_stage(task, schedule, joined->stage, &*joined);
    if (!finishes || fold_tiles_ > 1) add_stage(task, schedule, stage);
    if (finishes) break;
  }
  for (size_t i = fetches_.size(); i-- > 0;) {
    if (open_) open_->fetches[i].most_pieces = fetches_[i].list.pieces();
    if (!stages_.back().variants.front().streaming || fetches_[i].slot.buffer != task.output.buffer)
      continue;
    fetches_.erase(fetches_.begin() + static_cast<ptrdiff_t>(i));
    if (open_) open_->fetches.erase(open_->fetches.begin() + static_cast<ptrdiff_t>(i));
  }
  kernel_scratch_at_ = staging.scratch_bytes > 0 ? kHeaderBytes + staging.scratch_bytes : 0;
  table_at_ = kernel_scratch_at_ + round_up(kernel_scratch_bytes_, kLineBytes);
  int64_t entries = 2 * lookahead_entries_;
  for (Fetch& fetch : fetches_) {
    entries += fetch.list.pieces();
    if (open_) fetch.list.keep_at_most(0);
  }
  cached_bytes += 8 * entries;
  worker_bytes_ = table_at_ + round_up(8 * entries, kLineBytes);
  if (threads_ > 1) description += concat(", on ", threads_, " threads");
}

void Launch::add_loops(const Task& task, const Schedule& schedule) {
  const auto inner = schedule.tile_order.end() - schedule.inner_tile_loops;
  const auto add_loop = [&](int axis) {
    if (schedule.tile[axis] == task.extents[axis]) return;
    loops_.add(task.extents[axis], schedule.tile[axis], task.extent(axis).is_open());
    if (open_) open_->cuts.push_back(cut_of(task, schedule, axis));
    axes_.push_back(axis);
  };
  std::for_each(schedule.tile_order.begin(), inner, add_loop);
  first_folded_ = loops_.size();
  std::for_each(schedule.kernel_order.end() - std::popcount(task.folded),
                schedule.kernel_order.end(), add_loop);
  first_inner_ = loops_.size();
  std::for_each(inner, schedule.tile_order.end(), add_loop);
  count_tiles();
}

void Launch::count_tiles() {
  tasks_ = checked_mul(loops_.count(0, first_folded_), parts_ * splits_);
  fold_tiles_ = loops_.count(first_folded_, first_inner_);
  inner_tiles_ = loops_.count(first_inner_, loops_.size());
  threads_ = static_cast<int>(std::min<int64_t>(threads_, tasks_));
}

void Launch::number_tiles(CompiledStage& stage) const {
  stage.tile_number.clear();
  int64_t tiles = 1;
  for (int loop = 0; loop < loops_.size(); ++loop) {
    stage.tile_number.push_back(
        has(stage.axes, axes_[loop]) ? std::exchange(tiles, tiles * loops_.count(loop)) : 0);
  }
}

Spread Launch::spread() const {
  if (threads_ == 1 || tasks_ == 0) return {};
  const int64_t tiles =
      ceil_div(tasks_, threads_) * ceil_div(fold_tiles_, splits_) * ceil_div(inner_tiles_, parts_);
  return {threads_, 0, loops_.share_of(static_cast<double>(tiles))};
}

bool Launch::keeps_state() const {
  return std::ranges::any_of(stages_, [](const CompiledStage& stage) { return stage.period > 1; });
}

bool Launch::is_one_call() const {
  return tasks_ == 1 && loops_.size() == 0 && stages_.size() == 1 && kernel_scratch_bytes_ == 0 &&
         fetches_.empty() && !stages_[0].variants[0].streaming;
}

Launch::Slot Launch::slot_of(const Source& source, const Schedule& schedule) const {
  if (source.buffer == kScratch) return {kScratch, kHeaderBytes + source.offset.most(), {}};
  Slot slot{source.buffer, source.offset.most(), {}};
  for (const int axis : axes_) slot.steps.push_back(source.strides[axis] * schedule.tile[axis]);
  return slot;
}

void Launch::add_fetches(const Task& task, const Schedule& schedule, const Staging& staging,
                         bool is_joined) {
  for (const Stage& stage : staging.stages) {
    for (const Source& source : stage.operands) {
      const bool for_finish = stage.role == Stage::Role::kFinish && !is_joined;
      const bool has_next = loops_.size() > 0 || source.traits.next_slice != Size(0) || for_finish;
      if (source.traits.locality != Locality::kFar || source.traits.is_recent || !has_next ||
          !source.lookups.empty())
        continue;

      Fetch fetch{slot_of(source, schedule), FetchList(source, schedule.tile),
                  source.traits.next_slice.estimate(), for_finish};
      if (static_cast<double>(fetch.list.lines() * kLineBytes) > task.target->l2_bytes) continue;
      fetches_.push_back(std::move(fetch));
      if (open_)
        open_->fetches.push_back({place_of(task, source), source.dtype, source.traits.next_slice});
    }
  }
}

// Enough prefetches in each iteration for the arrays that move from tile to tile, in pieces that
// waste little on the shortest runs.
void Launch::pace_lookahead(int64_t iterations, const Costs& costs) {
  constexpr int kMostLines = 16;
  double lines = 0;
  int64_t shortest_run = kMostLines;
  for (const Fetch& fetch : fetches_) {
    const bool every_tile = fetch.for_finish || loops_.size() == 0 || fetch.slot.steps.back() != 0;
    lines +=
        static_cast<double>(fetch.list.lines()) * (every_tile ? 1 : costs.occasional_fetch_share);
    shortest_run = std::min(shortest_run, fetch.list.run_lines());
  }
  const double wanted =
      std::min<double>(lines / static_cast<double>(iterations) * costs.lookahead_pace, kMostLines);
  while (lookahead_lines_ < 4 && lookahead_lines_ < wanted &&
         4 * lookahead_lines_ <= shortest_run + 1)
    lookahead_lines_ *= 2;
  lookahead_entries_ = static_cast<int>(std::ceil(wanted / lookahead_lines_));
  for (Fetch& fetch : fetches_) fetch.list.cut(lookahead_lines_);
}

void Launch::fit_cuts_to(const Schedule& schedule, const StageNest& nest, const TiledNest& tiled) {
  for (size_t loop = 0; loop < axes_.size(); ++loop) {
    const int axis = nest.axis_of[axes_[loop]];
    if (axis < 0) continue;
    OpenLaunch::Cut& cut = open_->cuts[loop];
    cut.unit =
        std::gcd(schedule.onednn ? kTileSide : tiled.block(axis), schedule.tile[axes_[loop]]);
    const bool is_in_vectors = schedule.onednn || axis == tiled.tiling.vector_axis;
    cut.fine_unit = std::gcd(cut.unit, is_in_vectors ? tiled.lanes : 2);
  }
}

bool Launch::add_stage(const Task& task, const Schedule& schedule, const Stage& stage,
                       const JoinedStage* joined) {
  OpenLaunch::Stage open = {.period = 1};
  if (stage.role == Stage::Role::kPack)
    open.period = period_of(std::span(stage.operands).first(stage.operands.size() - 1));
  CompiledStage compiled = {stage.role, joined != nullptr, stage.axes, open.period.most()};
  Sizes next_tile;
  for (const Source& source : stage.operands) {
    compiled.slots.push_back(slot_of(source, schedule));
    if (open_) open.places.push_back(place_of(task, source));
    Size& next = next_tile.emplace_back(source.traits.next_slice);
    for (const int axis : axes_) {
      if (source.buffer != kScratch && source.strides[axis] != 0)
        next = task.stride(source, axis) * schedule.tile[axis];
    }
  }
  number_tiles(compiled);
  const std::vector<int>& ragged = loops_.ragged();
  for (size_t variant = 0; variant < size_t{1} << ragged.size(); ++variant) {
    Dims extents = schedule.tile;
    size_t relevant = 0;
    for (size_t i = 0; i < ragged.size(); ++i) {
      const int axis = axes_[ragged[i]];
      if ((variant >> i & 1U) == 0 || !has(stage.axes, axis) || task.extent(axis).is_open())
        continue;
      extents[axis] = task.extents[axis] % schedule.tile[axis];
      relevant |= size_t{1} << i;
    }
    OpenLaunch::Kernels& kernels = open.variants.emplace_back();
    if (relevant != variant) kernels = open.variants[relevant];
    compiled.variants.push_back(
        relevant == variant ? compile(task, schedule, stage, joined, extents, next_tile, kernels)
                            : compiled.variants[relevant]);
    if (!compiled.variants.back().kernel) return false;
  }
  stages_.push_back(std::move(compiled));
  if (open_) open_->stages.push_back(std::move(open));
  return true;
}

Launch::Variant Launch::compile(const Task& task, const Schedule& schedule, const Stage& stage,
                                const JoinedStage* joined, const Dims& extents,
                                const Sizes& next_tile, OpenLaunch::Kernels& open) {
  const bool computes = stage.role == Stage::Role::kCompute;
  const bool is_main = computes && extents == schedule.tile;
  const bool may_accumulate = computes ? joined == nullptr && (fold_tiles_ > 1 || accumulates_)
                                       : stage.role == Stage::Role::kWiden;
  StageNest nest = nest_of(task, schedule, stage, extents, may_accumulate);
  const int axis = schedule.vector_axis < 0 ? -1 : nest.axis_of[schedule.vector_axis];
  const bool keeps_axis = computes && (axis >= 0 || schedule.vector_axis < 0);
  if (joined != nullptr && !keeps_axis) return {};
  TiledNest tiled = !keeps_axis         ? best_tiling(nest)
                    : joined != nullptr ? joined->tiling_of(nest, axis)
                                        : best_tiling(nest, axis);
  plan_prefetch(nest, next_tile, tiled);
  if (computes && !schedule.onednn) spread_rows(nest, tiled);

  Variant variant;
  for (int loop = 0; loop < nest.nest.rank(); ++loop)
    variant.iterations *= ceil_div(nest.nest.extents[loop], tiled.block(loop));
  if (is_main && !fetches_.empty() && lookahead_entries_ == 0)
    pace_lookahead(variant.iterations, task.costs());
  if (computes) {
    tiled.tiling.lookahead_entries = lookahead_entries_;
    tiled.tiling.lookahead_lines = lookahead_lines_;
  }
  variant.kernel =
      joined != nullptr
          ? kernel_with_epilogue(nest.nest, joined->epilogue, tiled.tiling, *task.target)
          : kernel_for(nest.nest, tiled.tiling, *task.target, computes && schedule.onednn);
  if (!variant.kernel) return variant;
  open.sizes = open_sizes_of(nest, tiled);
  if (variant.kernel->backend() == Backend::kXbyak && stage.operands.back().traits.bypasses_cache &&
      can_stream(nest.nest, tiled.tiling)) {
    tiled.tiling.stream_output = true;
    if (!tiled.tiling.prefetch.empty())
      tiled.set_distance(nest.nest.inputs.size(), nest.traits.size(), 0);
    variant.streaming = kernel_for(nest.nest, tiled.tiling, *task.target, false);
    open.streaming_sizes = open_sizes_of(nest, tiled);
    for_each_axis(nest.nest.output.open_strides,
                  [&](int other) { open.output_strides.push_back(nest.strides.back()[other]); });
    cached_bytes += variant.streaming->cached_bytes();
  }
  kernel_scratch_bytes_ = std::max(kernel_scratch_bytes_, variant.kernel->scratch_bytes());
  cached_bytes += variant.kernel->cached_bytes();
  if (is_debugging(2)) debug_log(describe_nest(nest.nest, tiled));
  if (is_main) {
    if (open_) fit_cuts_to(schedule, nest, tiled);
    backend = variant.kernel->backend();
    description = describe_schedule(task, schedule, nest.nest, tiled);
  }
  return variant;
}

}  // namespace einjit::jit
