#include "jit/compile/turn_plans.h"

#include "jit/compile.h"
#include "jit/ir/indexing.h"
#include "jit/plan/repeat_runner.h"
#include "jit/schedule/planning.h"
#include "ops/ops.h"

namespace einjit::jit {
namespace {

// Whether the output is the input, with less than half of it written over.
bool is_patched(const Graph& body, const std::vector<ValueInfo>& infos, ValueId input,
                ValueId output) {
  double written = 0;
  for (; output != input; output = body.nodes[output].inputs[0]) {
    const Node& node = body.nodes[output];
    const OpKind kind = node.op->kind();
    if (kind != OpKind::kSetSubtensor && kind != OpKind::kIndexingSetMultiAxisVec) return false;
    written += volume(infos[node.inputs[1]].shape);
  }
  return 2 * written < volume(infos[input].shape);
}

// With `only_patches`, a state that is mostly rewritten is read from one room and written to
// another, as a stencil needs.
std::vector<bool> states_in_place(const ops::Repeat& repeat, const std::vector<ValueInfo>& infos,
                                  bool only_patches) {
  const Graph& body = *repeat.body;
  std::vector<bool> is_in_place;
  int64_t input = 0;
  for (size_t state = 0; state < repeat.lags.size(); ++state) {
    is_in_place.push_back(
        repeat.lags[state] == 1 && repeat.kept[state] <= 1 &&
        (!only_patches || is_patched(body, infos, body.inputs[input], body.outputs[state])));
    input += repeat.lags[state];
  }
  return is_in_place;
}

TurnPlan plan_turn(const ops::Repeat& repeat, const ops::Repeat::Form& form, PlanRequest request,
                   const Target& target, const std::vector<bool>& is_in_place) {
  TurnPlan turn = {.form = form, .is_in_place = is_in_place};
  for (const ValueInfo& input : form.inputs)
    request.inputs.push_back(dense_layout(input.dtype, input.shape));
  request.outputs.resize(form.outputs.size());
  int input = 0;
  for (size_t state = 0; state < repeat.lags.size(); ++state) {
    if (is_in_place[state]) request.outputs[state].updates = input;
    input += static_cast<int>(repeat.lags[state]);
  }
  Choices choices;
  turn.plan = compile(*repeat.body, request, target, choices);
  turn.flops = static_cast<double>(repeat.turns) * turn.plan->summary().flops;
  return turn;
}

}  // namespace

void plan_turns(Program& program, const PlanRequest& request, const Target& target) {
  for (Step& step : program.steps) {
    auto* call = std::get_if<Call>(&step);
    const auto* repeat = call != nullptr ? ops::as<ops::Repeat>(*call->op) : nullptr;
    if (repeat == nullptr) continue;
    std::vector<ValueInfo> infos;
    std::vector<const ValueInfo*> inputs;
    infos.reserve(call->inputs.size());
    for (const Access& input : call->inputs) {
      const OpenLayout& layout = program.buffers[input.buffer].layout;
      inputs.push_back(&infos.emplace_back(ValueInfo{layout.dtype, layout.shape}));
    }
    const ops::Repeat::Form form = repeat->form_for(inputs);
    const PlanRequest options = {.gopt_level = request.gopt_level,
                                 .threads = request.threads,
                                 .highest_precision = request.highest_precision};
    const std::vector<ValueInfo> values = infer_graph(*repeat->body, form.inputs);
    const std::vector<bool> patched = states_in_place(*repeat, values, true);
    const std::vector<bool> possible = states_in_place(*repeat, values, false);
    TurnPlan apart = plan_turn(*repeat, form, options, target, patched);
    TurnPlan in_place =
        possible == patched ? apart : plan_turn(*repeat, form, options, target, possible);
    const auto seconds = [](const TurnPlan& turn) {
      return turn.plan->summary().estimated_seconds;
    };
    call->turn = std::make_shared<TurnPlan>(
        std::move(seconds(in_place) <= seconds(apart) ? in_place : apart));
    call->cycles = static_cast<double>(repeat->turns) * seconds(*call->turn) * kCyclesPerSecond;
  }
}

}  // namespace einjit::jit
