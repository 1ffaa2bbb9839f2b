#include "jit/loops/chain.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "jit/ir/pieces.h"

namespace einjit::jit {
namespace {

// Apart, each of so many steps waits for its slowest thread and passes its result between cores.
bool is_long_on_threads(const Chain& chain, const Apart& apart) {
  constexpr int kManySteps = 12;
  return chain.group.size() >= kManySteps && apart.threads > 1 && !apart.is_one_pass;
}

// Whole register tiles fit these extents, and a divisor needs no code for a remainder.
int64_t rounded_slice(int64_t extent, double wanted) {
  const auto most = static_cast<int64_t>(std::clamp(wanted, 1.0, static_cast<double>(extent)));
  if (most == extent) return most;
  int64_t unit = 1;
  for (const int64_t multiple : {16, 64}) unit = most >= multiple ? multiple : unit;
  const int64_t even =
      std::min(most / unit * unit, round_up(ceil_div(extent, ceil_div(extent, most)), unit));
  for (int64_t size = even, tries = 0; 3 * size >= 2 * even && tries < 64; size -= unit, ++tries) {
    if (extent % size == 0) return size;
  }
  return even;
}

// The sizes of slice to try. One pass is best in small ones, unless they cut its runs short.
std::vector<double> rooms_for(const Apart& apart, const Target& target) {
  const Costs& costs = target.costs;
  std::vector<double> rooms =
      apart.is_one_pass
          ? std::vector{costs.pass_small_room, costs.pass_medium_room, costs.large_room}
          : std::vector{costs.product_tiny_room, costs.product_small_room,
                        costs.product_medium_room, costs.large_room};
  for (double& room : rooms) room *= target.l2_bytes;
  // A small second level holds too few long rows to repay packing a product's other operand.
  if (!apart.is_one_pass && 2 * rooms.back() <= costs.long_row_bytes &&
      apart.shared_bytes > target.l3_bytes)
    rooms.push_back(costs.long_row_bytes);
  return rooms;
}

double rough_cycles(const LoopOption& option, const Planning& planning) {
  Step loop = option.loop(*planning.target);
  const Planning rough = planning.roughly();
  Likeness question = rough.question_about(option.chain->group.program().buffers);
  return rough.memo->loop_cycles.to(question.add_step(loop).bytes(), [&] {
    estimate_loop(std::get<Loop>(loop), rough);
    return cycles_of(loop);
  });
}

// Slices of a few channels write parts of each line of an image whose channels are innermost.
double shared_line_cycles(const LoopOption& option, const Costs& costs) {
  const Group& group = option.chain->group;
  double pieces = 0;
  for (int member = 0; member < group.size() && option.threads > 1; ++member) {
    const Statement& statement = group.statement(member);
    if (group.owns(statement.output.buffer)) continue;
    const Buffer& buffer = group.program().buffers[statement.output.buffer];
    int64_t run = kLineBytes;
    for (const Cut& cut : option.cuts) {
      const int64_t stride =
          stride_along(statement.output, buffer, group.own_axis(member, cut.axis)).estimate();
      if (stride != 0) run = std::min(run, std::abs(stride) * cut.slice);
    }
    if (run < kLineBytes)
      pieces += bytes_touched(statement, statement.output, buffer) / static_cast<double>(run);
  }
  return pieces * costs.shared_line_cycles;
}

void add_sizes(const Chain& chain, const Apart& apart, const Planning& planning,
               std::vector<LoopOption>& options) {
  const Target& target = *planning.target;
  const double fewest = apart.threads > 1 ? 2.0 * apart.threads : 1;
  double previous = 0;
  for (const double room : rooms_for(apart, target)) {
    LoopOption option = {&chain, chain.cut_into(std::max(apart.shared_bytes / room, fewest)),
                         apart.threads};
    const double bytes = option.in_one_slice(apart.shared_bytes);
    if (bytes == std::exchange(previous, bytes) || bytes > planning.resources.scratch_bytes / 2)
      continue;
    double cycles = rough_cycles(option, planning) + shared_line_cycles(option, target.costs);
    if (apart.is_one_pass)
      cycles *= 1 + (target.costs.slice_crowding * std::min(1.0, bytes / target.l2_bytes));
    option.cycles = cycles;
    option.gain = apart.cycles - cycles;
    options.push_back(std::move(option));
    if (apart.is_one_pass && cycles < 0.6 * apart.cycles) break;
  }
}

// Each slice reads all the weights, so few rows are best in as few slices as there are threads.
void add_one_slice_each(const Chain& chain, const Apart& apart, const Planning& planning,
                        std::vector<LoopOption>& options) {
  const int axis = chain.axes.front();
  const double most_bytes =
      std::min(planning.target->costs.long_row_bytes, planning.resources.scratch_bytes / 2);
  if (chain.extent(axis) < apart.threads || apart.shared_bytes / apart.threads > most_bytes) return;
  LoopOption option = {
      &chain, {{axis, ceil_div(chain.extent(axis), apart.threads)}}, apart.threads};
  option.cycles = rough_cycles(option, planning);
  option.gain = apart.cycles - option.cycles;
  options.push_back(std::move(option));
}

}  // namespace

Chain::Chain(const Program& program, const BufferUses& uses, std::vector<int> members)
    : group(program, uses, std::move(members)) {
  const int last = group.size() - 1;
  for (const int own_axis : axes_of(group.statement(last).output)) {
    const int axis = group.axis_of(last, own_axis);
    if (std::ranges::count(group.effects(axis), Effect::kDivided) == group.size())
      axes.push_back(axis);
  }
}

std::vector<Cut> Chain::cut_into(double slices) const {
  std::vector<Cut> cuts;
  for (const int axis : axes) {
    const auto whole = static_cast<double>(extent(axis));
    cuts.push_back({axis, rounded_slice(extent(axis), whole / slices)});
    slices = cuts.back().slice == 1 ? slices / whole : 1;
    if (slices <= 1.3) break;
  }
  return cuts;
}

double Chain::shared_bytes() const {
  std::map<int, int> first_users;  // -1 once counted.
  double total = 0;
  for_each_touch([&](int member, const Access& access, double bytes) {
    int& first = first_users.try_emplace(access.buffer, member).first->second;
    const auto is_cut = [&](int axis) { return moves(access, group.own_axis(member, axis)); };
    const bool is_piece = &access == &group.statement(member).output &&
                          is_in_pieces(group.program(), group.uses(), access.buffer);
    if (is_piece && member + 1 < group.size()) return;
    if (first < 0 || first == member || std::ranges::none_of(axes, is_cut)) return;
    first = -1;
    total += bytes;
  });
  return total;
}

double Chain::cost_of_cutting(int axis) const {
  double total = 0;
  for_each_touch([&](int member, const Access& access, double bytes) {
    if (group.owns(access.buffer)) return;
    const auto stride = static_cast<double>(std::abs(
        stride_along(access, group.program().buffers[access.buffer], group.own_axis(member, axis))
            .estimate()));
    total += bytes * (stride == 0 ? 1 : kLineBytes / (kLineBytes + stride));
  });
  return total;
}

Loop LoopOption::loop(const Target& target) const {
  Loop made = make_loop(chain->group, cuts, target);
  made.threads = threads;
  return made;
}

double LoopOption::in_one_slice(double bytes) const {
  for (const Cut& cut : cuts)
    bytes *= static_cast<double>(cut.slice) / static_cast<double>(chain->extent(cut.axis));
  return bytes;
}

double LoopOption::cycles_saved() const {
  double saved = -cycles;
  for (int member = 0; chain != nullptr && member < chain->group.size(); ++member)
    saved += chain->group.statement(member).schedule.value().cycles;
  return saved;
}

int LoopOption::end_of_crowding(const Target& target) const {
  if (chain == nullptr) return -1;
  double largest = target.costs.crowding_room * target.l2_bytes / in_one_slice(1);
  int end = -1;
  chain->for_each_touch([&](int member, const Access& access, double bytes) {
    if (!chain->group.owns(access.buffer) || bytes < largest) return;
    largest = bytes;
    end = chain->group.members()[member];
  });
  return end;
}

Apart cost_apart(const Chain& chain, const Planning& planning) {
  const Target& target = *planning.target;
  const Costs& costs = target.costs;
  Apart total{.shared_bytes = chain.shared_bytes()};
  double single_threaded = 0;
  for (int member = 0; member < chain.group.size(); ++member) {
    const Statement& statement = chain.group.statement(member);
    const Schedule& schedule = statement.schedule.value();
    total.cycles += schedule.cycles;
    single_threaded += schedule.cycles * schedule.threads;
    total.is_one_pass &=
        statement.factors.size() != 2 ||
        !make_task(statement, chain.group.program().buffers, target).is_matrix_product();
  }
  total.threads = target.threads_worth(single_threaded, planning.resources.threads);
  if (total.is_one_pass)
    total.cycles = (costs.unfused_pass_factor * total.cycles) + costs.unfused_pass_cycles;
  // Where the third level holds a long chain's results, a loop saves less than fresh memory.
  if (is_long_on_threads(chain, total) && total.shared_bytes < target.l3_bytes / 2) {
    total.cycles *= std::sqrt(costs.unfused_large_factor);
  } else if (total.shared_bytes > 8 * target.l2_bytes) {
    total.cycles *= costs.unfused_large_factor;
  }
  return total;
}

void add_loop_options(Chain& chain, const Apart& apart, const Planning& planning,
                      std::vector<LoopOption>& options) {
  std::vector<int>& axes = chain.axes;
  std::ranges::stable_sort(axes, {}, [&](int axis) { return chain.cost_of_cutting(axis); });
  add_sizes(chain, apart, planning, options);
  if (is_long_on_threads(chain, apart)) add_one_slice_each(chain, apart, planning, options);
  // Even the innermost axis leaves long runs, when it is long enough.
  const auto longest =
      std::ranges::max_element(axes, {}, [&](int axis) { return chain.extent(axis); });
  if (chain.extent(*longest) < 8 * chain.extent(axes.front()) || apart.is_one_pass) return;
  std::rotate(axes.begin(), longest, longest + 1);
  add_sizes(chain, apart, planning, options);
}

const LoopOption& pick_option(std::vector<LoopOption>& options, const Group& longest,
                              const Planning& planning) {
  std::ranges::stable_sort(options, std::greater{}, &LoopOption::gain);
  if (!planning.is_tuning()) return options.front();
  const Program& program = longest.program();
  Likeness question(program.buffers);
  for (const int member : longest.members()) question.add_step(program.steps[member]);
  const double stake = 2 * cycles_of(program.steps[longest.members().back()]) / kCyclesPerSecond;
  return options[planning.choices->pick(static_cast<int>(options.size()), stake, question.bytes())];
}

}  // namespace einjit::jit
