#include "jit/plan/compiled_step.h"

#include <memory>
#include <utility>

#include "jit/ir/open_program.h"
#include "jit/plan/line_runner.h"
#include "jit/runtime/buffer_pool.h"
#include "jit/schedule/line_schedule.h"
#include "jit/schedule/words.h"

namespace einjit::jit {
namespace {

// For a runner that needs more than its plan could know.
class RunnerWithScratch final : public Runner {
 public:
  explicit RunnerWithScratch(RunnerPtr runner) : Runner(*runner), runner_(std::move(runner)) {}

  void run(char* const* buffers, char* /*scratch*/, Turn turn) const override {
    const Block scratch(scratch_bytes);
    runner_->run(buffers, scratch.data(), turn);
  }

 private:
  RunnerPtr runner_;
};

// Of a call, a check or a line.
RunnerPtr routine_runner(const Program& excerpt, const Target& target, bool is_one_of_many) {
  const Step& step = excerpt.steps.front();
  if (const auto* call = std::get_if<Call>(&step)) return make_runner(*call, excerpt.buffers);
  if (const auto* check = std::get_if<Check>(&step))
    return make_runner(*check, excerpt.buffers, target);
  const auto& statement = std::get<Statement>(step);
  Task task = make_task(statement, excerpt.buffers, target);
  task.is_one_of_many = is_one_of_many;
  const Schedule& planned = statement.schedule.value();
  return make_line_runner(
      task, is_one_of_many ? schedule_lines(task, {.threads = planned.threads}) : planned);
}

}  // namespace

CompiledStep CompiledStep::of(RunnerPtr runner) {
  return {[runner](const SizeValues&) { return runner; }, runner->scratch_bytes,
          runner->keeps_state, runner->cached_bytes};
}

CompiledStep compile_step(const Program& excerpt, const Target& target) {
  const Step& step = excerpt.steps.front();
  if (const auto* loop = std::get_if<Loop>(&step))
    return compile_loop(*loop, excerpt.buffers, target);
  if (const auto* statement = std::get_if<Statement>(&step);
      statement != nullptr && !statement->line) {
    const Schedule& schedule = statement->schedule.value();
    const Task task = make_task(*statement, excerpt.buffers, target);
    return compile_statement(schedule.in_words ? in_words(task).value() : task, schedule);
  }
  if (!has_open_sizes(excerpt)) return CompiledStep::of(routine_runner(excerpt, target, false));
  // Routines take their sizes as arguments already, so they are simply set up for each call's.
  return {[excerpt, target](const SizeValues& values) -> RunnerPtr {
    RunnerPtr runner = routine_runner(with_sizes(excerpt, values), target, true);
    if (runner->scratch_bytes == 0) return runner;
    return std::make_shared<RunnerWithScratch>(std::move(runner));
  }};
}

}  // namespace einjit::jit
