#include <algorithm>

#include "jit/compile.h"
#include "ops/rolling/roll.h"
#include "ops/transform.h"
#include "tests/cpp/passes/graph_builder.h"

namespace einjit::jit::testing {
namespace {

class RolledLoops : public ::testing::Test, public GraphBuilder {
 protected:
  ValueId rows(ValueId x, int64_t first, int64_t end) {
    return op(ops::Subtensor{{ops::range_on(0)}}, {x, vector({first}), vector({end})});
  }
  ValueId with_rows(ValueId x, ValueId update, int64_t first, int64_t end) {
    return op(ops::SetSubtensor{{ops::range_on(0)}}, {x, update, vector({first}), vector({end})});
  }
  ValueId mean(ValueId a, ValueId b) {
    return apply(Pointwise::kMul, {apply(Pointwise::kAdd, {a, b}), scalar(0.5)});
  }

  // Rolls the graph, stores it, and expects both its plan and its reference to give the same.
  Graph expect_same_when_rolled() {
    std::vector<ValueInfo> infos;
    std::vector<char*> inputs;
    PlanRequest request = {.threads = 2};
    for (const View& view : views()) {
      infos.push_back({view.layout.dtype, view.layout.shape});
      request.inputs.push_back(view.layout);
      inputs.push_back(view.data);
    }
    Graph rolled = deserialize(serialize(roll_loops(graph, infos, 16).value_or(graph)));
    const std::vector<Tensor> expected = interpret(graph, views());
    const std::vector<Tensor> referred = interpret(rolled, views());
    std::vector<Tensor> results;
    std::vector<char*> outputs;
    outputs.reserve(expected.size());
    for (const Tensor& like : expected)
      outputs.push_back(results.emplace_back(Tensor::zeros(like.dtype, like.shape)).data.get());
    Choices choices;
    compile(rolled, request, host_target(2), choices)->run(inputs.data(), outputs.data());
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(agree(referred[i], expected[i], 0)) << to_string(rolled);
      EXPECT_TRUE(agree(results[i], expected[i], 1e-5)) << to_string(rolled);
    }
    return rolled;
  }
};

TEST_F(RolledLoops, AStencilReadsTheLastTwoTurns) {
  ValueId before = input({70, 70});
  ValueId now = input({70, 70});
  for (int turn = 0; turn < 40; ++turn) {
    const ValueId inner = mean(mean(rows(now, 0, 68), rows(now, 2, 70)), rows(before, 1, 69));
    before = std::exchange(now, with_rows(now, inner, 1, 69));
  }
  output(before);
  output(now);
  EXPECT_LT(expect_same_when_rolled().nodes.size(), 8);
}

TEST_F(RolledLoops, TurnsHaveTheirOwnNumbersRowsAndArrays) {
  ValueId table = input({81, 5});
  std::vector<ValueId> history;
  for (int turn = 0; turn < 80; ++turn) {
    const ValueId row = mean(mean(rows(table, turn, turn + 1), input({5})), scalar(turn));
    table = with_rows(table, row, turn + 1, turn + 2);
    history.push_back(apply(Pointwise::kNeg, {row}));
  }
  output(table);
  output(op(ops::Concat{1}, history));
  EXPECT_LT(expect_same_when_rolled().nodes.size(), graph.inputs.size() + 20);
}

TEST_F(RolledLoops, AShiftedCopyIsReadThrough) {
  const ValueId x = input({90, 50});
  const auto shifted = [&](int64_t cut) {
    return op(ops::Concat{0}, {rows(x, cut, 90), rows(x, 0, cut)});
  };
  output(mean(shifted(1), shifted(88)));
  const Program program = checked();
  EXPECT_EQ(std::ranges::count(program.buffers, Buffer::Role::kTemporary, &Buffer::role), 0);
}

}  // namespace
}  // namespace einjit::jit::testing
