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
TurnPlan plan_turn(const ops::Repeat& repeat, const ops::Repeat::Form& form, PlanRequest request,
                   const Target& target, bool only_patches) {
  const Graph& body = *repeat.body;
  const std::vector<ValueInfo> infos = infer_graph(body, form.inputs);
  TurnPlan turn = {.form = form};
  for (const ValueInfo& input : form.inputs)
    request.inputs.push_back(dense_layout(input.dtype, input.shape));
  request.outputs.resize(form.outputs.size());
  int input = 0;
  for (size_t state = 0; state < repeat.lags.size(); ++state) {
    turn.is_in_place.push_back(
        repeat.lags[state] == 1 && repeat.kept[state] <= 1 &&
        (!only_patches || is_patched(body, infos, body.inputs[input], body.outputs[state])));
    if (turn.is_in_place.back()) request.outputs[state].updates = input;
    input += static_cast<int>(repeat.lags[state]);
  }
  Choices choices;
  turn.plan = compile(body, request, target, choices);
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
    TurnPlan apart = plan_turn(*repeat, form, options, target, true);
    TurnPlan in_place = plan_turn(*repeat, form, options, target, false);
    const auto seconds = [](const TurnPlan& turn) {
      return turn.plan->summary().estimated_seconds;
    };
    call->turn = std::make_shared<TurnPlan>(
        std::move(seconds(in_place) <= seconds(apart) ? in_place : apart));
    call->cycles = static_cast<double>(repeat->turns) * seconds(*call->turn) * kCyclesPerSecond;
  }
}

}  // namespace einjit::jit
