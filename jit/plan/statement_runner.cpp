#include <algorithm>
#include <memory>
#include <utility>

#include "core/error.h"
#include "jit/plan/compiled_step.h"
#include "jit/plan/launch.h"
#include "jit/schedule/stage.h"

namespace einjit::jit {
namespace {

class TiledRunner final : public Runner {
 public:
  explicit TiledRunner(Launch launch)
      : launch_(std::move(launch)), is_one_call_(launch_.is_one_call()) {
    scratch_bytes = is_one_call_ ? 0 : launch_.scratch_bytes();
    keeps_state = launch_.keeps_state();
    cached_bytes = launch_.cached_bytes;
    backend = launch_.backend;
    spread = launch_.spread();
    description = launch_.description;
  }

  bool is_open() const { return launch_.is_open(); }
  RunnerPtr with_sizes(const SizeValues& values) const {
    return std::make_shared<TiledRunner>(launch_.with_sizes(values));
  }

  void run(char* const* buffers, char* scratch, Turn turn) const override {
    is_one_call_ ? launch_.call_once(buffers) : launch_.run(buffers, nullptr, scratch, turn);
  }

 private:
  Launch launch_;
  bool is_one_call_;
};

// A sum whose terms are shared out among threads. Each share has a partial result of its own, and
// they are added in a fixed order, so the bits never depend on which thread ran what.
class SplitRunner final : public Runner {
 public:
  SplitRunner(const Task& task, const Schedule& schedule)
      : SplitRunner(task, schedule, partials_of(task)) {}

  bool is_open() const { return shares_.is_open() || total_.is_open(); }
  RunnerPtr with_sizes(const SizeValues& values) const {
    auto runner = std::make_shared<SplitRunner>(*this);
    if (shares_.is_open()) runner->shares_ = shares_.with_sizes(values);
    if (total_.is_open()) runner->total_ = total_.with_sizes(values);
    return runner;
  }

  void run(char* const* buffers, char* scratch, Turn /*turn*/) const override {
    shares_.run(buffers, scratch, scratch + partials_bytes_, {});
    total_.run(buffers, scratch, scratch + partials_bytes_, {});
  }

 private:
  struct Partials {
    Source source;
    int64_t bytes = 0;
  };

  SplitRunner(const Task& task, const Schedule& schedule, const Partials& partials)
      : shares_(share_of(task, partials), schedule, partials.bytes),
        total_(total_of(task, schedule, partials)),
        partials_bytes_(partials.bytes * schedule.splits) {
    scratch_bytes = partials_bytes_ + std::max(shares_.scratch_bytes(), total_.scratch_bytes());
    cached_bytes = shares_.cached_bytes + total_.cached_bytes;
    backend = shares_.backend;
    const double total_share = std::min(1.0, total_cycles_ / (schedule.cycles * schedule.threads));
    spread = shares_.spread();
    spread.serial += total_share * (total_.spread().serial - spread.serial);
    spread.longest += total_share * (total_.spread().longest - spread.longest);
    description = concat(shares_.description, ", the sum split in ", schedule.splits);
  }

  static Partials partials_of(const Task& task) {
    Partials partials{{{task.dtype(), false, Dims(task.rank(), 0)},
                       Launch::kPartials,
                       0,
                       {.locality = Locality::kNear, .aligned = true}},
                      item_size(task.dtype())};
    for (AxisSet left = task.output.axes(); left != 0;) {
      const int axis = finest_axis(task.output, left);
      partials.source.strides[axis] =
          std::exchange(partials.bytes, partials.bytes * task.extents[axis]);
      left &= ~only(axis);
    }
    partials.bytes = round_up(partials.bytes, 2 * kLineBytes);
    return partials;
  }

  static Task share_of(Task task, const Partials& partials) {
    task.output = partials.source;
    task.epilogue.reset();
    return task;
  }

  // The first folded axis now counts the shares, and the other folded axes are of no length.
  Launch total_of(Task task, const Schedule& schedule, const Partials& partials) {
    const int axis = std::countr_zero(task.folded);
    for_each_axis(task.folded, [&](int folded) {
      task.extents[folded] = folded == axis ? schedule.splits : 1;
      if (!task.exact_extents.empty()) task.exact_extents[folded] = task.extents[folded];
    });
    StridedFormula shares{.inputs = {partials.source}, .axes = partials.source.axes() | only(axis)};
    shares.inputs[0].strides[axis] = partials.bytes;
    shares.expr.load(0, task.dtype());
    task.factors = {std::move(shares)};
    task.dot.reset();
    simplify_axes(task);
    Effort effort(0);
    const Schedule adding = find_schedules(task, {.threads = schedule.threads}, effort).front();
    total_cycles_ = adding.cycles * adding.threads;
    return {task, adding, 0};
  }

  double total_cycles_ = 0;
  Launch shares_;
  Launch total_;
  int64_t partials_bytes_;
};

template <class SomeRunner>
CompiledStep step_of(const std::shared_ptr<SomeRunner>& runner) {
  CompiledStep step = CompiledStep::of(runner);
  if (runner->is_open())
    step.runner_for = [runner](const SizeValues& values) { return runner->with_sizes(values); };
  return step;
}

}  // namespace

CompiledStep compile_statement(const Task& task, const Schedule& schedule) {
  if (schedule.splits > 1) return step_of(std::make_shared<SplitRunner>(task, schedule));
  CompiledStep step = step_of(std::make_shared<TiledRunner>(Launch(task, schedule, 0)));
  if (schedule.onednn && task.is_open()) step.bytes_per_size += step.cached_bytes;
  return step;
}

}  // namespace einjit::jit
