#include "jit/schedule/kernel_model.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "jit/kernel/lane_type.h"

namespace einjit::jit {
namespace {

constexpr int kRowsOfALine = 8;
constexpr int kStrandsWithoutSums = 4;

// Per register, where that differs from the same mode on floats.
double integer_operations(const Expr& expr, const ExprNode& node) {
  const double effort = item_size(node.dtype) == 8 ? 2 : 1;
  const auto by_constant = [&] {
    return expr.nodes[node.args[1]].kind == ExprNode::Kind::kConstant;
  };
  switch (node.mode) {
    case Pointwise::kMul:
      return 2 * effort - 1;
    case Pointwise::kFloorDiv:
    case Pointwise::kMod:
      return effort * (by_constant() ? 10 : 24);
    case Pointwise::kPow:
      return effort * (by_constant() ? 4 : 24);
    default:
      return instructions_of(node.mode);
  }
}

// With the portable kernels, integers are divided one by one.
double operations_of(const Expr& expr, const ExprNode& node, bool is_generated) {
  constexpr double kModulus = 24;
  constexpr double kComplexFunction = 100;
  if (node.kind != ExprNode::Kind::kApply) return node.kind == ExprNode::Kind::kCast ? 1 : 0;
  if (is_generated && is_integer(node.dtype)) return integer_operations(expr, node);
  if (node.mode == Pointwise::kAbs && is_complex(expr.nodes[node.args[0]].dtype)) return kModulus;
  if (is_complex(node.dtype) && (node.mode == Pointwise::kExp || node.mode == Pointwise::kDiv))
    return kComplexFunction;
  return node.mode == Pointwise::kMul && is_complex(node.dtype) ? 5 : instructions_of(node.mode);
}

}  // namespace

double operations_of(const Expr& expr) {
  double operations = 0;
  for (const ExprNode& node : expr.nodes) operations += operations_of(expr, node, true);
  return operations;
}

AxisSet variant_axes(const Nest& nest) {
  constexpr int64_t kMostFields = 8;
  AxisSet numbering = 0;
  AxisSet lacked = 0;
  for (const Operand& input : nest.inputs) {
    if (!is_integer(input.dtype) || !input.lookups.empty()) continue;
    const AxisSet axes = input.axes();
    const bool is_short = std::has_single_bit(axes) && (axes & nest.open_extents) == 0 &&
                          nest.extents[std::countr_zero(axes)] <= kMostFields;
    if (is_short) numbering |= axes;
    if (!is_short && axes != 0 && !input.is_index) lacked |= ~axes;
  }
  return nest.output.lookups.empty() && std::has_single_bit(numbering & lacked) ? numbering & lacked
                                                                                : 0;
}

struct KernelModel::Counts {
  double arithmetic = 0;
  double shuffles = 0;
  double loads = 0;
  double vector_loads = 0;  // Those of the loads that are no broadcast.
  double stores = 0;
  double scalar = 0;
};

KernelModel::KernelModel(const StageNest& stage, int vector_axis)
    : costs_(stage.target->costs),
      nest_(stage.nest),
      unit_(stage.target->portable_unit),
      vector_axis_(vector_axis) {
  folded_ = (only(nest_.rank()) - 1) & ~nest_.output.axes();
  const auto lane = stage.target->generates_code()
                        ? lane_type(nest_.body, nest_.inputs, nest_.output, accumulates())
                        : std::nullopt;
  if (lane) unit_ = stage.target->generated_unit();
  if (lane && vector_axis >= 0) variants_ = variant_axes(nest_) & ~only(vector_axis);
  has_dot_instruction_ = nest_.dot && nest_.dot->is_instruction_of(*stage.target);
  const int64_t item_bytes = item_size(lane.value_or(nest_.body.dtype()));
  if (vector_axis >= 0) {
    vector_bytes_ = unit_.bytes;
    while (vector_bytes_ > 16 && nest_.extents[vector_axis] * item_bytes <= vector_bytes_ / 2)
      vector_bytes_ /= 2;
    lanes_ = static_cast<int>(vector_bytes_ / item_bytes);
  }
  inputs_.reserve(nest_.inputs.size());
  // The tables come last, and count towards the operands that they lead to.
  size_t tables = nest_.output.lookups.size();
  for (const Operand& input : nest_.inputs) tables += input.lookups.size();
  for (size_t i = 0; i + tables < nest_.inputs.size(); ++i)
    inputs_.push_back(stream_of(nest_.inputs[i], stage.traits[i], false));
  output_ = stream_of(nest_.output, stage.traits.back(), true);
  count_work();
  unpacks_ = operations_ > 0 && is_inexact(nest_.body.dtype()) &&
             std::ranges::any_of(nest_.body.nodes, is_integer, &ExprNode::dtype);
  const auto is_long = [](const Operand& input) {
    return is_integer(input.dtype) && item_size(input.dtype) == 8;
  };
  may_select_ =
      !nest_.dot && (operations_ > 0 ||
                     (lane && (!is_inexact(nest_.body.dtype()) ||
                               std::any_of(nest_.inputs.begin(),
                                           nest_.inputs.begin() + std::ssize(inputs_), is_long))));
}

KernelModel::Stream KernelModel::stream_of(const Operand& operand, BufferTraits traits,
                                           bool is_output) const {
  Stream stream{.axes = operand.axes(), .item_bytes = static_cast<int>(item_size(operand.dtype))};
  int64_t stride = vector_axis_ < 0 ? 0 : operand.strides[vector_axis_];
  if (vector_axis_ >= 0 && has(operand.looked_up, vector_axis_))
    stride = operand.distance(vector_axis_);
  stream.looked_up = operand.looked_up;
  stream.lookup_operations = 3 * static_cast<double>(operand.lookups.size());
  stream.strided = stride != 0 && stride != stream.item_bytes && lanes_ > 1;
  stream.is_scratch = traits.locality == Locality::kScratch;
  stream.far = traits.locality == Locality::kFar;
  bool aligned = traits.aligned;
  for_each_axis(stream.axes, [&](int axis) {
    if (operand.distance(axis) == stream.item_bytes) stream.unit_axis = axis;
    if (operand.distance(axis) >= (axis == vector_axis_ ? kLineBytes + 1 : 2 * kLineBytes))
      stream.coarse_axes |= only(axis);
    aligned = aligned && (axis == vector_axis_ || operand.strides[axis] % vector_bytes_ == 0);
  });
  const int finest_fold = finest_axis(operand, folded_);
  stream.folds_across_lines = finest_fold >= 0 && operand.distance(finest_fold) >= kLineBytes;
  if (splits_words() && !is_output) stream.conversions = is_byte(nest_.dot->left) ? 3 : 2;
  if (operand.dtype != nest_.body.dtype() && !(operand.starts_at_zero && stream.axes == variants_))
    stream.conversions =
        stride == 0 ? costs_.broadcast_conversion_operations : costs_.vector_conversion_operations;
  if (stride == 0) {
    if (is_complex(operand.dtype) && !is_output && folded_ != 0) stream.accesses = 2;
    return stream;
  }
  const int64_t extent = nest_.extents[vector_axis_];
  stream.is_narrow_panel = stream.conversions > 0 && finest_fold >= 0 &&
                           operand.distance(finest_fold) == extent * stride;
  if (unit_.generated) stream.accesses = std::max(1, lanes_ * stream.item_bytes / vector_bytes_);
  // An access that straddles two cache lines counts twice.
  if (!aligned)
    stream.accesses +=
        static_cast<double>(std::min<int64_t>(extent, lanes_) * stream.item_bytes) / kLineBytes;
  // Only such loads are the bottleneck, and so worth the smaller tile that can share them.
  if (!aligned && !stream.strided) stream.windows = windows_of(operand);
  if (extent % lanes_ != 0) stream.accesses += 1.0 / static_cast<double>(steps(vector_axis_));
  return stream;
}

std::vector<KernelModel::Window> KernelModel::windows_of(const Operand& operand) const {
  std::vector<Window> windows;
  const AxisSet axes = operand.axes() & ~operand.looked_up;
  for_each_axis(axes & folded_, [&](int tap) {
    for_each_axis(axes & ~folded_, [&](int position) {
      const int64_t step = operand.distance(tap);
      const int64_t distance = operand.distance(position);
      if (distance < step * nest_.extents[tap] && distance % step == 0 &&
          nest_.extents[tap] <= nest_.extents[position])
        windows.push_back({position, tap, distance / step});
    });
  });
  return windows;
}

// Neighbours in a register tile share their loads, where there are registers to hold those from
// one tap to the next.
double KernelModel::distinct_share(const Stream& stream, const Unrolling& unrolling) const {
  const int kept = unrolling.product(~folded_);
  const int held = unrolling.product(stream.axes & ~folded_);
  if (!unit_.generated ||
      (kept * unrolling.partial_sums * sums_per_point_) + held + 2 > unit_.registers)
    return 1;
  double share = 1;
  for (const auto& [position, tap, stride] : stream.windows) {
    const double positions = position == vector_axis_ ? 1 : unrolling.count_of(position);
    const double taps = tap == vector_axis_ ? 1 : unrolling.count_of(tap);
    const double reached = ((positions - 1) * static_cast<double>(stride)) + taps;
    share = std::min(share, reached / (positions * taps));
  }
  return share;
}

// A node is computed once for each point of the axes that move its loads.
void KernelModel::count_work() {
  const std::vector<ExprNode>& nodes = nest_.body.nodes;
  // Generated code has no fused multiply-add of integers.
  product_ = accumulates() && nest_.fold == Fold::kSum &&
             (is_inexact(nest_.body.dtype()) || nest_.dot || !unit_.generated) &&
             nodes.back().kind == ExprNode::Kind::kApply && nodes.back().mode == Pointwise::kMul;
  sums_per_point_ = product_ && is_complex(nest_.body.dtype()) ? 2 : 1;
  if (product_ && nodes.size() == 3) return;
  std::vector<AxisSet> axes(nodes.size(), 0);
  std::vector<bool> is_choice(nodes.size());
  for (size_t i = 0; i + (product_ ? 1 : 0) < nodes.size(); ++i) {
    if (nodes[i].kind == ExprNode::Kind::kLoad) axes[i] = inputs_[nodes[i].args[0]].axes;
    for (int arg = 0; arg < nodes[i].arity(); ++arg) axes[i] |= axes[nodes[i].args[arg]];
    const double operations = operations_of(nest_.body, nodes[i], unit_.generated);
    const ExprNode& node = nodes[i];
    if (node.kind == ExprNode::Kind::kLoad) {
      is_choice[i] = nest_.inputs[node.args[0]].starts_at_zero && axes[i] == variants_;
    } else if (node.kind == ExprNode::Kind::kApply && node.mode == Pointwise::kWhere) {
      is_choice[i] = is_choice[node.args[0]] && axes[node.args[0]] == variants_;
    } else if (node.kind == ExprNode::Kind::kApply && node.mode == Pointwise::kEq) {
      is_choice[i] = is_choice[node.args[0]] && axes[i] == variants_;
    }
    if (operations == 0) continue;
    std::vector<Work>& list = is_choice[i] ? choices_ : work_;
    auto work = std::ranges::find(list, axes[i], &Work::axes);
    if (work == list.end()) work = list.insert(work, {axes[i], 0});
    work->operations += operations;
    if (!is_choice[i]) operations_ += operations;
  }
}

int KernelModel::interleave() const {
  if (operations_ < kLongChain) return 1;
  return accumulates() || !unit_.generated ? unit_.registers / 8 : kStrandsWithoutSums;
}

uint64_t KernelModel::reuses(int axis) const {
  uint64_t operands = 0;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!has(inputs_[i].axes, axis)) operands |= uint64_t{1} << i % 64;
  }
  return operands;
}

AxisSet KernelModel::transposing_axes() const {
  AxisSet axes = 0;
  const auto add = [&](const Stream& stream) {
    if (stream.strided && stream.unit_axis >= 0) axes |= only(stream.unit_axis);
  };
  std::ranges::for_each(inputs_, add);
  add(output_);
  return axes;
}

bool KernelModel::fits_registers(const Unrolling& unrolling) const {
  if (!accumulates()) return true;
  // Operands that the slowest unrolled axis does not move stay in registers across it.
  int slowest = -1;
  for (int i = 0; i < unrolling.size; ++i) {
    const int axis = unrolling.axes[i];
    if (has(folded_, axis)) continue;
    if (slowest < 0 || slowest == vector_axis_ || (axis != vector_axis_ && axis < slowest))
      slowest = axis;
  }
  const int sums = unrolling.product(~folded_) * unrolling.partial_sums * sums_per_point_;
  // A selection takes four arguments and, on AVX2, a mask.
  if (may_select_ && sums + 5 > unit_.registers) return false;
  int needed = sums + sums_per_point_;
  const bool folds_lanes = vector_axis_ >= 0 && has(folded_, vector_axis_);
  if (splits_words()) needed += 2;
  if (folds_lanes && unpacks_) needed += 4;
  if ((operations_ > 0 && !nest_.dot) || nest_.fold != Fold::kSum)
    needed += interleave() > 1 ? 4 * interleave() : 2;
  for (const Stream& input : inputs_) {
    const bool stays = slowest < 0 || !has(input.axes, slowest);
    const bool split =
        splits_words() ||
        (sums_per_point_ == 2 && (vector_axis_ < 0 || !has(input.axes, vector_axis_) ||
                                  has(inputs_[0].axes & inputs_.back().axes, vector_axis_)));
    if (stays) needed += unrolling.product(input.axes & ~folded_) * (split ? 2 : 1);
    // A row's scale serves several vectors of its sum, and once widened it cannot be read again.
    if (!stays && folds_lanes && input.conversions > 0 && !has(input.axes, vector_axis_))
      needed += unrolling.product(input.axes & ~folded_);
    if (input.strided)
      needed +=
          stays ? 3 + (unrolling.product(input.axes & ~folded_) * (16 / input.item_bytes - 1)) : 4;
  }
  return needed <= unit_.registers;
}

void KernelModel::add_accesses(Counts& counts, const Stream& stream, double vectors,
                               const Unrolling& unrolling, bool is_store) const {
  double accesses = stream.accesses;
  double shuffles = 0;
  if (stream.strided) {
    const int count = static_cast<int>(std::min<int64_t>(lanes_, nest_.extents[vector_axis_]));
    const int group = 16 / stream.item_bytes;
    const int run = stream.unit_axis == vector_axis_ ? group : unrolling.count_of(stream.unit_axis);
    accesses = count;
    shuffles = group == 1 ? (count - 1) / 2.0 : count - 1;
    if (!unit_.generated) {
      accesses *= 2;
    } else if ((group == 2 || group == 4) && run > 1 && count % group == 0) {
      const double waste = static_cast<double>(round_up(run, group)) / run;
      const double ragged = nest_.extents[vector_axis_] % group == 0
                                ? 0
                                : 1.0 / static_cast<double>(steps(vector_axis_));
      accesses += (1 - ragged) * (waste * count / group - accesses);
      shuffles +=
          (1 - ragged) *
          (waste * (group / 2.0 + (run < group ? 1 : 0.5) * (1.0 * count / group - 1)) - shuffles);
    }
  }
  // Stores to a line at a time are quick, and scattered ones are not.
  (is_store ? counts.stores : counts.loads) +=
      vectors * accesses * (is_store && stream.strided ? costs_.scattered_store_factor : 1);
  const bool holds_vectors = vector_axis_ >= 0 && has(stream.axes, vector_axis_);
  // Vectors that lie side by side come from the second-level cache sooner than scattered ones.
  if (holds_vectors && !is_store)
    counts.vector_loads +=
        vectors *
        (unrolling.product(stream.coarse_axes & ~folded_) > 1 ? costs_.scattered_load_factor : 1);
  // Rows of a tile that could share their lines, and do not, each wait for the second level.
  if (!holds_vectors && !stream.is_scratch && stream.folds_across_lines && stream.unit_axis >= 0 &&
      nest_.extents[stream.unit_axis] >= kRowsOfALine && unrolling.count_of(stream.unit_axis) == 1)
    counts.loads += vectors * kLineBytes * costs_.refill_byte_cycles * costs_.loads_per_cycle;
  counts.shuffles += vectors * shuffles;
  if (stream.lookup_operations > 0) {
    // Vectors that follow each other in one row share its address.
    const bool along_rows = holds_vectors && !has(stream.looked_up, vector_axis_);
    const double found =
        along_rows ? vectors / unrolling.count_of(vector_axis_) : vectors * accesses;
    counts.scalar += found * stream.lookup_operations;
  }
  counts.arithmetic += vectors * stream.conversions;
  if (!stream.far && (stream.is_scratch || !holds_vectors)) return;
  // Each row is prefetched, and many rows at once are more than the hardware can follow.
  double rows = unrolling.product(stream.coarse_axes & ~folded_);
  if (vector_axis_ >= 0 && has(stream.coarse_axes, vector_axis_)) rows *= lanes_;
  counts.loads += stream.far ? rows : 0;

  if (stream.far && holds_vectors && has(folded_, vector_axis_)) {
    counts.scalar += vectors * std::max(0.0, costs_.streams_wanted - rows);
  } else if (stream.far && holds_vectors && stream.is_narrow_panel) {
    // Widening hides what loads cost. A tile should still take a few panels, and all their width.
    const bool is_whole = unrolling.count_of(vector_axis_) >= steps(vector_axis_);
    counts.scalar +=
        vectors * (std::abs(costs_.streams_wanted - rows) + (is_whole ? 0 : costs_.streams_wanted));
  }
  if (!accumulates()) counts.scalar += costs_.row_operations * (rows - 1);
  counts.scalar += (stream.far ? costs_.far_stream_operations : costs_.near_stream_operations) *
                   vectors * std::max(0.0, rows - costs_.streams_followed);
}

double KernelModel::cycles(const Counts& counts) const {
  // With 64-byte vectors, shuffles take one of the two ports that do the arithmetic.
  const double shared = vector_bytes_ == 64 ? counts.shuffles : counts.shuffles / 2;
  const double issued =
      counts.arithmetic + counts.shuffles + counts.loads + counts.stores + counts.scalar;
  const double bound =
      std::max({(counts.arithmetic + shared) / unit_.operations_per_cycle, counts.shuffles,
                counts.loads / costs_.loads_per_cycle, counts.stores, issued / costs_.issue_width});
  return bound + (costs_.load_cycles * counts.loads) +
         (costs_.vector_load_cycles * counts.vector_loads) +
         (costs_.scalar_cycles * counts.scalar) + (costs_.store_cycles * counts.stores);
}

KernelCost KernelModel::cost(const Unrolling& unrolling) const {
  // Remainders are accounted for by the average size of a tile.
  std::array<double, Unrolling::kMaxAxes> average{};
  double kept_tiles = 1;
  double fold_steps = 1;
  for (int axis = 0; axis < nest_.rank(); ++axis)
    (has(folded_, axis) ? fold_steps : kept_tiles) *= static_cast<double>(steps(axis));
  for (int i = 0; i < unrolling.size; ++i) {
    const int64_t total = steps(unrolling.axes[i]);
    average[i] =
        static_cast<double>(total) / static_cast<double>(ceil_div(total, unrolling.counts[i]));
    (has(folded_, unrolling.axes[i]) ? fold_steps : kept_tiles) /= average[i];
  }
  // The largest extent of a class fills its vectors. The others leave one half empty, and end in a
  // narrow tile.
  if (vector_axis_ >= 0 && has(nest_.open_extents, vector_axis_))
    kept_tiles *= 1 + (1.0 / static_cast<double>(steps(vector_axis_)));
  const auto points = [&](AxisSet axes) {
    double product = 1;
    for (int i = 0; i < unrolling.size; ++i)
      product *= has(axes, unrolling.axes[i]) ? average[i] : 1;
    return product;
  };
  const double loop_overhead = 2.0 + static_cast<double>(inputs_.size());
  const double kept = points(~folded_);

  Counts body{.scalar = loop_overhead};
  for (const Stream& input : inputs_) {
    const double share = input.windows.empty() ? 1 : distinct_share(input, unrolling);
    add_accesses(body, input, share * points(input.axes), unrolling, false);
  }
  for (const Work& work : work_) body.arithmetic += work.operations * points(work.axes);
  if (unrolling.product(variants_) == 1) {
    for (const Work& choice : choices_) body.arithmetic += choice.operations * points(choice.axes);
  }
  const int strands = unrolling.product(~AxisSet{0});
  body.arithmetic *= 1 + (costs_.idle_strand_share *
                          static_cast<double>(round_up(strands, interleave()) - strands) / strands);
  if (!accumulates()) {
    add_accesses(body, output_, kept, unrolling, true);
    return {.storing = kept_tiles * cycles(body)};
  }

  const bool is_extremum = nest_.fold == Fold::kMax || nest_.fold == Fold::kMin;
  double per_fold = product_ ? sums_per_point_ * unit_.operations_per_product : 1;
  if (splits_words()) per_fold = is_byte(nest_.dot->left) ? 4 : 2;
  body.arithmetic += kept * points(folded_) * (is_extremum ? 3 : per_fold);
  if (sums_per_point_ == 2 && vector_axis_ >= 0 && !inputs_.empty() &&
      has(inputs_[0].axes & inputs_.back().axes, vector_axis_)) {
    body.shuffles += 2 * points(inputs_[0].axes);
  }

  const double chain = points(folded_) / unrolling.partial_sums;
  const double waiting = chain * (is_extremum ? costs_.extremum_latency : costs_.sum_latency) *
                         std::min(1.0, fold_steps * chain / costs_.overlapped_chain);

  const double sums = kept * unrolling.partial_sums * sums_per_point_;
  Counts ending{.arithmetic = sums - kept,
                .shuffles = kept * (sums_per_point_ - 1),
                .scalar = sums + loop_overhead};
  if (fold_steps > 1)
    ending.scalar += loop_overhead + (fold_steps > 16 ? costs_.loop_exit_operations : 0);
  if (vector_axis_ >= 0 && has(folded_, vector_axis_)) {
    const double group = 16.0 * lanes_ / vector_bytes_;
    const double groups = std::ceil(kept / group);
    const double rounds = std::log2(vector_bytes_ / 16.0);
    ending.shuffles += groups * (2 * (group - 1) + rounds);
    ending.arithmetic += groups * (group - 1 + rounds);
    ending.stores +=
        output_.unit_axis >= 0 && unrolling.count_of(output_.unit_axis) > 1 ? groups : kept;
  } else {
    add_accesses(ending, output_, kept, unrolling, true);
  }
  return {.folding = kept_tiles * fold_steps * std::max(cycles(body), waiting),
          .storing = kept_tiles * cycles(ending)};
}

}  // namespace einjit::jit
