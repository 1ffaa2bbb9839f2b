#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "jit/ir/buffer_uses.h"
#include "jit/ir/indexing.h"
#include "jit/lower/overwrites.h"
#include "jit/lower/phases.h"
#include "ops/ops.h"

namespace einjit::jit {
namespace {

Statement copy_between(const Program& program, int from, int to) {
  const OpenLayout& layout = program.buffers[to].layout;
  Statement copy = {
      .factors = {load_of(identity_access(from, layout.shape), carrier_of(layout.dtype))},
      .output = identity_access(to, layout.shape)};
  keep_axes(copy, layout.shape, axes_of(copy.output));
  return copy;
}

int add_temporary_like(Program& program, int buffer) {
  const OpenLayout& layout = program.buffers[buffer].layout;
  program.buffers.push_back({.layout = dense_layout(layout.dtype, layout.shape)});
  return static_cast<int>(program.buffers.size()) - 1;
}

bool may_fail(const Step& step) {
  if (const auto* call = std::get_if<Call>(&step))
    return call->op->kind() == OpKind::kExternal || call->op->kind() == OpKind::kRepeat;
  const auto* check = std::get_if<Check>(&step);
  return check != nullptr && check->may_fail;
}

// All the updates are planned on the steps as they stand, and then made in one pass.
class Updater {
 public:
  explicit Updater(Program& program)
      : program_(program),
        uses_(program),
        before_(program.steps.size() + 1),
        is_dropped_(program.steps.size(), false) {
    for (int step = 0; step < std::ssize(program.steps); ++step) {
      if (may_fail(program.steps[step])) last_check_ = step;
    }
  }

  void update(int input, int output) {
    program_.buffers[output].is_updated = true;
    std::vector<int> writers = uses_.writers[output];
    if (writers.empty()) return;
    const auto is_statement = [&](int step) { return program_.is_statement(step); };
    const int first = writers.front();
    const bool starts_as_copy =
        is_statement(first) && copied_buffer(program_, program_.statement(first)) == input;
    if (starts_as_copy) writers.erase(writers.begin());
    const int start = writers.empty() ? static_cast<int>(program_.steps.size()) : writers.front();
    const std::vector<int>& readers = uses_.readers[input];
    const std::span later(std::ranges::lower_bound(readers, start), readers.end());
    if (start < last_check_ || !std::ranges::all_of(writers, is_statement) ||
        !std::ranges::all_of(later, is_statement)) {
      write_at_the_end(output);
    } else {
      is_dropped_[first] = starts_as_copy;
      std::ranges::reverse(writers);
      keep_for(disturbed_reads(program_, input, later, writers), input, start);
    }
    inputs_.emplace_back(input, output);
  }

  // Later passes must see that the input and the output are one.
  void finish() {
    std::vector<Step> steps;
    for (size_t step = 0; step < before_.size(); ++step) {
      std::ranges::move(before_[step], std::back_inserter(steps));
      if (step < is_dropped_.size() && !is_dropped_[step])
        steps.push_back(std::move(program_.steps[step]));
    }
    std::vector<int> homes(program_.buffers.size());
    std::iota(homes.begin(), homes.end(), 0);
    for (const auto& [input, output] : inputs_) homes[input] = output;
    program_.steps = std::move(steps);
    redirect_buffers(program_, homes);
  }

 private:
  void keep_for(const std::vector<Read>& reads, int input, int step) {
    std::vector<Statement>& saves = before_[step];
    if (elements_of(reads) <= volume(program_.buffers[input].layout.shape) &&
        can_save_before(step, reads, uses_)) {
      std::ranges::move(save_reads(program_, reads), std::back_inserter(saves));
      return;
    }
    const int snapshot = add_temporary_like(program_, input);
    saves.push_back(copy_between(program_, input, snapshot));
    for (const Read& read : reads) read.access->buffer = snapshot;
  }

  // Until nothing more can fail, the caller's array must stay as it was.
  void write_at_the_end(int output) {
    const int stand_in = add_temporary_like(program_, output);
    for (const auto* steps : {&uses_.writers[output], &uses_.readers[output]}) {
      for (const int step : *steps) {
        for_each_use(program_.steps[step], [&](Access& access, bool) {
          if (access.buffer == output) access.buffer = stand_in;
        });
      }
    }
    before_.back().push_back(copy_between(program_, stand_in, output));
  }

  Program& program_;
  BufferUses uses_;
  int last_check_ = -1;
  std::vector<std::vector<Statement>> before_;  // Each step, and then the end.
  std::vector<bool> is_dropped_;
  std::vector<std::pair<int, int>> inputs_;  // With the outputs that update them.
};

}  // namespace

void update_inputs(Program& program, const PlanRequest& request) {
  if (!request.updates_inputs()) return;
  Updater updater(program);
  for (size_t i = 0; i < request.outputs.size(); ++i) {
    if (const std::optional<int> input = request.outputs[i].updates)
      updater.update(*input, static_cast<int>(request.inputs.size() + i));
  }
  updater.finish();
}

}  // namespace einjit::jit
