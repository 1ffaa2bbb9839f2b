#pragma once

#include <functional>
#include <vector>

#include "core/size_class.h"
#include "jit/plan/runner.h"

namespace einjit::jit {

// A step's kernels and its need of memory, for all the sizes of its class.
struct CompiledStep {
  // With nothing open.
  static CompiledStep of(RunnerPtr runner);

  std::function<RunnerPtr(const SizeValues&)> runner_for;
  int64_t scratch_bytes = 0;
  bool keeps_state = false;
  int64_t cached_bytes = 0;
  int64_t bytes_per_size = 2048;  // Roughly, what each of its runners takes.
};

// Of a program of one scheduled step.
CompiledStep compile_step(const Program& excerpt, const Target& target);
CompiledStep compile_statement(const Task& task, const Schedule& schedule);
CompiledStep compile_loop(const Loop& loop, const std::vector<Buffer>& buffers,
                          const Target& target);

}  // namespace einjit::jit
