#include <memory>

#include "jit/plan/repeat_runner.h"
#include "jit/plan/runner.h"
#include "jit/plan/search_runner.h"
#include "jit/schedule/planning.h"
#include "ops/ops.h"

namespace einjit::jit {
namespace {

class CallRunner final : public Runner {
 public:
  CallRunner(const Call& call, const std::vector<Buffer>& buffers)
      : call_(call),
        external_(ops::as<ops::External>(*call.op)),
        output_(buffers[call.output.buffer].layout) {
    for (const Access& input : call.inputs) inputs_.push_back(buffers[input.buffer].layout);
    // The reference allocates its own result, and this stands for it in the plan's peak.
    if (call.op->kind() != OpKind::kUnpack) scratch_bytes = round_up(span_of(output_), kLineBytes);
    description = external_ != nullptr ? external_->function : to_string(*call.op);
  }

  void run(char* const* buffers, char* /*scratch*/, Turn /*turn*/) const override {
    const auto borrowed = [&](const Access& access, const Layout& layout) {
      return Tensor{layout.dtype, layout.shape, {std::shared_ptr<void>(), buffers[access.buffer]}};
    };
    std::vector<Tensor> inputs;
    inputs.reserve(inputs_.size());
    for (size_t i = 0; i < inputs_.size(); ++i)
      inputs.push_back(borrowed(call_.inputs[i], inputs_[i]));
    if (external_ != nullptr) return external_->run(inputs, borrowed(call_.output, output_));
    const Tensor result = call_.op->evaluate(inputs, {output_.dtype, output_.shape});
    copy_view(result.view(), {buffers[call_.output.buffer], output_});
  }

 private:
  Call call_;
  const ops::External* external_;
  std::vector<Layout> inputs_;
  Layout output_;
};

}  // namespace

RunnerPtr make_runner(const Call& call, const std::vector<Buffer>& buffers) {
  if (call.turn) return make_repeat_runner(call);
  if (RunnerPtr search = make_search_runner(call, buffers)) return search;
  return std::make_unique<CallRunner>(call, buffers);
}

}  // namespace einjit::jit
