#include "jit/schedule/layouts.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/interrupt.h"
#include "jit/ir/buffer_uses.h"
#include "jit/ir/indexing.h"
#include "jit/ir/pieces.h"

namespace einjit::jit {
namespace {

// An unusual layout slows the caller's next op, so a result departs from its own only for the
// first of these gains, or for the second when that also pays for another pass over it.
constexpr double kResultGain = 0.8;
constexpr double kLeastResultGain = 0.93;
constexpr double kLeastCyclesToSearch = 3e5;
constexpr double kLeastCyclesToReorder = 1.5e6;
constexpr double kTaskCycles = 2e4;
constexpr double kLeastFetchedBytes = 32 << 10;
constexpr size_t kOrdersScheduled = 3;
// Among more, one operand's layout decides little, and trying each would take quadratic time.
constexpr size_t kMostReads = 16;

using Order = std::vector<int>;

// What one statement makes of a buffer's dimension.
struct Role {
  int group =
      0;  // 0: in all factors and kept; 1: in the largest factor; 2: in the other; 3: folded.
  int64_t stride = 0;  // In the largest of the statement's other buffers that the dimension moves.
};

class LayoutChooser {
 public:
  LayoutChooser(Program& program, const Planning& planning)
      : program_(program), planning_(planning), uses_(program_) {}

  void run() {
    std::vector<int> free;
    for_each_statement(program_, [&](const Statement& statement) {
      const int buffer = statement.output.buffer;
      const bool in_pieces = is_in_pieces(program_, uses_, buffer);
      if (in_pieces && &statement != &writer_of(buffer)) return;
      const bool unset = layout(buffer).strides.size() != layout(buffer).shape.size();
      if (unset) set_order(buffer, natural_order(buffer));
      if ((unset || program_.buffers[buffer].traits.reorderable) &&
          layout(buffer).shape.size() > 1 && (in_pieces || uses_.writers[buffer].size() == 1)) {
        free.push_back(buffer);
      }
    });
    if (!planning_.optimise) return;
    // From the root down, and once more for what the first round's choices have changed.
    for (int round = 0; round < (free.size() > 2 ? 2 : 1); ++round) {
      bool changed = false;
      for (auto buffer = free.rbegin(); buffer != free.rend(); ++buffer)
        changed = improve(*buffer) || changed;
      if (!changed) break;
    }
  }

 private:
  OpenLayout& layout(int buffer) { return program_.buffers[buffer].layout; }
  const Statement& writer_of(int buffer) const {
    return program_.statement(is_in_pieces(program_, uses_, buffer)
                                  ? main_writer(program_, uses_, buffer)
                                  : uses_.first(buffer));
  }

  void set_order(int buffer, const Order& order) {
    OpenLayout& own = layout(buffer);
    own.strides = program_.buffers[buffer].role == Buffer::Role::kTemporary
                      ? temporary_strides(own, order)
                      : dense_strides(own.shape, item_size(own.dtype), order);
  }

  // The accesses of a statement but `own`, the largest first.
  std::vector<const Access*> others(const Statement& statement, const Access& own) const {
    std::vector<const Access*> list;
    for (const Formula& factor : statement.factors) {
      for (const Access& access : factor.inputs) list.push_back(&access);
    }
    list.push_back(&statement.output);
    std::erase(list, &own);
    std::ranges::stable_sort(list, std::greater{}, [&](const Access* access) {
      return bytes_touched(statement, *access, program_.buffers[access->buffer]);
    });
    return list;
  }

  bool only_moves_table(const Statement& statement, int axis) const {
    constexpr int64_t kFewElements = 4;
    const auto is_table_or_still = [&](const Formula& factor) {
      return std::ranges::all_of(factor.inputs, [&](const Access& access) {
        return !moves(access, axis) ||
               program_.buffers[access.buffer].role == Buffer::Role::kConstant;
      });
    };
    return statement.extents[axis].most() <= kFewElements && statement.factors.size() == 2 &&
           std::ranges::all_of(statement.factors, is_table_or_still);
  }

  std::vector<Role> roles(const Statement& statement, const Access& own) const {
    const std::vector<const Access*> list = others(statement, own);
    std::vector<Role> result(program_.buffers[own.buffer].layout.shape.size());
    std::vector<Motion> motions = own.motions;
    // Of a window's position and its tap, the longer comes last and decides.
    if (overlaps_itself(statement.extents, own))
      std::ranges::stable_sort(motions, {},
                               [&](const Motion& m) { return statement.extents[m.axis].most(); });
    for (const Motion& motion : motions) {
      const auto moved = [&](const Access& access) { return moves(access, motion.axis); };
      const bool shared = std::ranges::all_of(statement.factors, [&](const Formula& factor) {
        return std::ranges::any_of(factor.inputs, moved);
      });
      Role& role = result[motion.dim];
      // A small table spreads each element over a few, which stay beside it.
      if (&own == &statement.output && motion.dim > 0 && only_moves_table(statement, motion.axis)) {
        if (role.stride == 0) role = result[motion.dim - 1];
        continue;
      }
      if (!moved(statement.output)) {
        role.group = 3;
      } else if (!shared) {
        role.group = &own != &statement.output || moved(*list.front()) ? 1 : 2;
      }
      const auto leader =
          std::ranges::find_if(list, [&](const Access* access) { return moved(*access); });
      if (leader != list.end())
        role.stride = std::abs(
            stride_along(**leader, program_.buffers[(*leader)->buffer], motion.axis).estimate());
    }
    return result;
  }

  template <class Key>
  Order sorted_dims(int buffer, Key key) {
    Order order(layout(buffer).shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int dim) { return std::pair(key(dim), dim); });
    return order;
  }

  // Whether a product's largest operand is ready to be read as vectors that are kept: it is an
  // aligned input with such rows, or lies in panels, whose short rows follow each other in the sum.
  bool has_vector_rows(const Statement& writer, const std::vector<Role>& written) const {
    if (writer.factors.size() != 2) return false;
    const Access& largest = *others(writer, writer.output).front();
    const Buffer& operand = program_.buffers[largest.buffer];
    const auto run_from = [&](int64_t lane_bytes) {
      int64_t bytes = lane_bytes;
      const auto continues = [&](const Motion& motion) {
        return written[motion.dim].group == 1 && written[motion.dim].stride == bytes &&
               writer.extents[motion.axis].most() > 1;
      };
      while (true) {
        const auto next = std::ranges::find_if(writer.output.motions, continues);
        if (next == writer.output.motions.end()) return bytes;
        bytes *= writer.extents[next->axis].most();
      }
    };
    const int64_t item_bytes = item_size(operand.layout.dtype);
    const int64_t row_bytes =
        std::max(run_from(item_bytes), run_from(std::max(item_bytes, kWordBytes)));
    const int vector_bytes = planning_.target->generated_unit().bytes;
    if (row_bytes < vector_bytes) return false;
    if (operand.role == Buffer::Role::kInput && operand.traits.aligned) return true;
    if (row_bytes > 4 * vector_bytes) return false;
    return std::ranges::any_of(axes_of(largest), [&](int axis) {
      return !moves(writer.output, axis) && stride_along(largest, operand, axis) == Size(row_bytes);
    });
  }

  // The writer's largest operand's order, with the dimensions that it lacks innermost. But an
  // operand that is ready to be read as vectors keeps its rows innermost.
  Order natural_order(int buffer) {
    if (layout(buffer).shape.size() < 2) return {};
    const Statement& writer = writer_of(buffer);
    const std::vector<Role> written = roles(writer, writer.output);
    const int inner = has_vector_rows(writer, written) ? 1 : 2;
    return sorted_dims(buffer, [&](int dim) {
      return std::pair(written[dim].group == inner, -written[dim].stride);
    });
  }

  // Kernels merge the dimensions that play one role, so good layouts keep such groups together:
  // the writer's groups in some order and the reader's within them, or the other way round.
  std::vector<Order> candidates(int buffer) {
    const Statement& writer = writer_of(buffer);
    const std::vector<Role> written = roles(writer, writer.output);
    std::vector<Role> read = written;
    if (!uses_.readers[buffer].empty()) {
      const Statement& reader = program_.statement(uses_.readers[buffer].front());
      for_each_read(reader, [&](const Access& access) {
        if (access.buffer == buffer) read = roles(reader, access);
      });
    }
    using Ranks = std::array<int, 4>;
    constexpr std::array<Ranks, 4> kWriterRanks = {
        {{0, 1, 2, 0}, {0, 2, 1, 0}, {2, 0, 1, 0}, {1, 1, 0, 0}}};
    constexpr std::array<Ranks, 3> kReaderRanks = {{{0, 1, 1, 2}, {0, 2, 2, 1}, {2, 0, 0, 1}}};
    std::vector<Order> orders;
    const auto add = [&](Order order) {
      if (std::ranges::find(orders, order) == orders.end()) orders.push_back(std::move(order));
    };
    for (int variant = 0; variant < 3; ++variant) {
      for (const Ranks& by_reader : kReaderRanks) {
        for (const Ranks& by_writer : kWriterRanks) {
          add(sorted_dims(buffer, [&](int dim) {
            const int first = by_writer[written[dim].group];
            const int second = uses_.readers[buffer].empty() ? 0 : by_reader[read[dim].group];
            if (variant == 0) return std::tuple(first, second, -written[dim].stride);
            return std::tuple(second, variant == 1 ? first : 0,
                              -(variant == 1 ? written : read)[dim].stride);
          }));
        }
      }
    }
    return orders;
  }

  Task task_of(int statement) const {
    return make_task(program_.statement(statement), program_.buffers, *planning_.target);
  }

  template <class Cost>
  double cycles_of(const std::vector<int>& statements, double each, Effort& total,
                   Cost cost) const {
    double cycles = 0;
    for (const int statement : statements) {
      check_interrupt();
      Effort effort(each);
      cycles += cost(task_of(statement), effort);
      total.spend(kTaskCycles + each - effort.left());
    }
    return cycles;
  }

  bool improve(int buffer) {
    std::vector<int> statements = uses_.writers[buffer];
    statements.insert(statements.end(), uses_.readers[buffer].begin(), uses_.readers[buffer].end());
    if (std::ranges::any_of(statements, [&](int statement) { return reads_many(statement); }))
      return false;
    Likeness question = planning_.question_about(program_.buffers);
    question.add(uses_.writers[buffer].size()).add_buffer(buffer);
    for (const int statement : statements) question.add_step(program_.steps[statement]);
    const Sizes initial = layout(buffer).strides;
    layout(buffer).strides = planning_.memo->strides.to(
        question.bytes(), [&] { return best_strides_for(buffer, statements); });
    return layout(buffer).strides != initial;
  }

  bool reads_many(int index) const {
    const Statement& statement = program_.statement(index);
    size_t reads = statement.epilogue ? statement.epilogue->inputs.size() : 0;
    for (const Formula& factor : statement.factors) reads += factor.inputs.size();
    return reads > kMostReads;
  }

  // Ranks the orders by a bound on their time, and schedules only the most promising.
  Sizes best_strides_for(int buffer, const std::vector<int>& statements) {
    Sizes initial = layout(buffer).strides;
    double least = 0;
    bool has_product = false;
    for (const int statement : statements) {
      const Task task = task_of(statement);
      least += least_cycles(task);
      has_product = has_product || task.factors.size() == 2;
    }
    const bool is_result = program_.buffers[buffer].role == Buffer::Role::kOutput;
    if (least * planning_.resources.repeats <
        (is_result ? kLeastCyclesToReorder : kLeastCyclesToSearch))
      return initial;

    if (!has_product && !is_result && statements.size() > 1) return initial;

    const double allowance = planning_.allowance(least);
    Effort effort(allowance);
    const auto bound = [&] {
      return cycles_of(statements, std::min(allowance / 16, 4e5), effort,
                       [&](const Task& task, Effort& own) {
                         return bound_cycles(task, planning_.resources, own);
                       });
    };
    const auto scheduled = [&] {
      Effort spent(0);
      return cycles_of(statements, allowance / 10, spent, [&](const Task& task, Effort& own) {
        return find_schedules(task, planning_.resources, own).front().cycles;
      });
    };
    const double ideal =
        least / planning_.target->threads_worth(least, planning_.resources.threads);
    double best = scheduled();
    const double one_more_pass =
        static_cast<double>(span_of(layout(buffer))) / planning_.target->costs.far_bytes_per_cycle;
    best = is_result ? std::max(kResultGain * best, (kLeastResultGain * best) - one_more_pass)
                     : 0.99 * best;
    std::vector<std::pair<double, Sizes>> ranked;
    for (const Order& order : candidates(buffer)) {
      if (best < 1.1 * ideal || (effort.left() <= 0 && ranked.size() >= 2)) break;
      set_order(buffer, order);
      if (layout(buffer).strides != initial) ranked.emplace_back(bound(), layout(buffer).strides);
    }
    std::ranges::stable_sort(ranked, {}, &std::pair<double, Sizes>::first);
    Sizes best_strides = initial;
    for (size_t i = 0; i < std::min(ranked.size(), kOrdersScheduled * (is_result ? 2 : 1)) &&
                       ranked[i].first < best;
         ++i) {
      layout(buffer).strides = ranked[i].second;
      const double cycles = scheduled();
      if (cycles >= best) continue;
      best = 0.99 * cycles;
      best_strides = ranked[i].second;
    }
    return best_strides;
  }

  Program& program_;
  const Planning& planning_;
  BufferUses uses_;
};

}  // namespace

void place_buffers(Program& program, const PlanRequest& request, const Target& target) {
  // A model's weights push each other out of the caches, however small each one is.
  double small_input_bytes = 0;
  for (const OpenLayout& input : request.inputs) {
    const double bytes = volume(input.shape) * static_cast<double>(item_size(input.dtype));
    if (locality_of(bytes, target) == Locality::kNear) small_input_bytes += bytes;
  }
  const bool outgrow_caches = small_input_bytes > 2 * target.l2_bytes;
  // Where the third level is quick, a product does better not to prefetch from it.
  const double recent_bytes =
      target.costs.recent_time_share < 1 ? target.costs.recent_l3_share * target.l3_bytes : 0;
  for (Buffer& buffer : program.buffers) {
    OpenLayout& layout = buffer.layout;
    const bool is_result = buffer.role == Buffer::Role::kOutput;
    const OutputRequest wish =
        is_result && !request.outputs.empty() ? request.outputs[buffer.index] : OutputRequest{};
    const bool is_new_result = is_result && !wish.fixed && !wish.updates;
    const bool is_ours = buffer.role == Buffer::Role::kTemporary || is_new_result;
    if (is_new_result)
      layout.strides = dense_strides(layout.shape, item_size(layout.dtype), wish.order);
    auto bytes = static_cast<double>(item_size(layout.dtype));
    for (size_t dim = 0; dim < layout.shape.size() && !buffer.is_index; ++dim) {
      if (is_ours || layout.strides[dim] != Size(0))
        bytes *= static_cast<double>(layout.shape[dim]);
    }
    const bool is_evicted = !is_ours && outgrow_caches && bytes >= kLeastFetchedBytes;
    buffer.traits = {.locality = is_evicted ? Locality::kFar : locality_of(bytes, target),
                     .is_recent = buffer.role == Buffer::Role::kTemporary && bytes <= recent_bytes,
                     .aligned = is_ours || request.inputs_on_lines,
                     .bypasses_cache = is_result && is_ours && bytes >= target.costs.uncached_bytes,
                     .reorderable = is_ours && wish.may_reorder};
  }
}

void choose_layouts(Program& program, const Planning& planning) {
  LayoutChooser(program, planning).run();
}

}  // namespace einjit::jit
