#include <algorithm>
#include <numeric>
#include <utility>

#include "jit/ir/buffer_uses.h"
#include "jit/lower/overwrites.h"
#include "jit/lower/phases.h"

namespace einjit::jit {
namespace {

// As a call takes it. A bool from outside may hold any byte.
bool is_dense(const OpenLayout& layout) {
  const Sizes strides = dense_strides(layout.shape, item_size(layout.dtype));
  for (size_t dim = 0; dim < strides.size(); ++dim) {
    if (layout.shape[dim] > 1 && layout.strides[dim] != strides[dim]) return false;
  }
  return layout.aligned && !layout.swapped && layout.dtype != DType::kBool;
}

bool will_be_dense(const Buffer& result, const PlanRequest& request) {
  if (!result.layout.strides.empty()) return is_dense(result.layout);
  return request.outputs.empty() || std::ranges::is_sorted(request.outputs[result.index].order);
}

}  // namespace

void bypass_call_copies(Program& program, const PlanRequest& request) {
  const auto is_call = [](const Step& step) { return std::holds_alternative<Call>(step); };
  if (std::ranges::none_of(program.steps, is_call)) return;
  const BufferUses uses(program);
  const auto is_only_a_call = [&](const std::vector<int>& steps) {
    return steps.size() == 1 && is_call(program.steps[steps[0]]);
  };
  std::vector<int> homes(program.buffers.size());
  std::iota(homes.begin(), homes.end(), 0);
  std::vector<bool> is_dropped(program.steps.size(), false);
  for (size_t step = 0; step < program.steps.size(); ++step) {
    const int from =
        program.is_statement(step) ? copied_buffer(program, program.statement(step)) : -1;
    if (from < 0) continue;
    const int to = program.statement(step).output.buffer;
    const Buffer& source = program.buffers[from];
    const Buffer& target = program.buffers[to];
    if (uses.writers[to].size() != 1) continue;
    const bool is_settled = uses.writers[from].empty() || is_only_a_call(uses.writers[from]);
    if (target.role == Buffer::Role::kTemporary && is_only_a_call(uses.readers[to]) && is_settled &&
        !source.is_index && source.layout.strides.size() == source.layout.shape.size() &&
        is_dense(source.layout)) {
      homes[to] = from;
      is_dropped[step] = true;
    } else if (target.role == Buffer::Role::kOutput && is_only_a_call(uses.writers[from]) &&
               homes[from] == from && will_be_dense(target, request)) {
      homes[from] = to;
      is_dropped[step] = true;
    }
  }
  auto dropped = is_dropped.begin();
  for (Step& step : std::exchange(program.steps, {})) {
    if (!*dropped++) program.steps.push_back(std::move(step));
  }
  for (int& home : homes) home = homes[home];
  redirect_buffers(program, homes);
}

}  // namespace einjit::jit
