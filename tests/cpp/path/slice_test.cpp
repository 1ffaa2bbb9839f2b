
#include "core/error.h"
#include "jit/ir/buffer_uses.h"
#include "jit/loops/slicer.h"
#include "tests/cpp/path/networks.h"

namespace einjit::jit::testing {
namespace {

const PlanRequest kEveryProductStored = {.gopt_level = 1};

// What the executor must hold at one time.
int64_t peak_bytes(const Program& program) {
  const BufferUses uses(program);
  int64_t peak = 0;
  for (int step = 0; step < std::ssize(program.steps); ++step) {
    const auto* loop = std::get_if<Loop>(&program.steps[step]);
    int64_t alive = loop != nullptr ? peak_bytes(loop->bodies.front()) : 0;
    for (int buffer = 0; buffer < std::ssize(program.buffers); ++buffer) {
      if (!uses.writers[buffer].empty() && uses.first(buffer) <= step && step <= uses.last(buffer))
        alive += static_cast<int64_t>(temporary_bytes(program.buffers[buffer]));
    }
    peak = std::max(peak, alive);
  }
  return peak;
}

std::vector<Loop> loops_of(const Program& program) {
  std::vector<Loop> loops;
  for (const Step& step : program.steps) {
    if (const auto* loop = std::get_if<Loop>(&step)) loops.push_back(*loop);
  }
  return loops;
}

// Whether each slice writes a part of the results, and reads nothing that another wrote.
bool slices_are_independent(const Program& program, const Loop& loop) {
  const BufferUses uses(program);
  bool are = true;
  const Step step = loop;
  for_each_use(step, [&](const Access& origin, bool writes) {
    are &= !writes ||
           (uses.writers[origin.buffer].size() == 1 && origin.motions.size() == loop.axes.size());
  });
  return are;
}

Program sliced(Program program, int64_t bytes) {
  slice_to_fit(program, static_cast<double>(bytes), named_target("zen3"));
  verify(program);
  EXPECT_LE(peak_bytes(program), bytes) << to_string(program);
  return program;
}

TEST(SliceToFit, LeavesAloneWhatFits) {
  const Program program = ordered(einsum_of(problem_of("ab,bc,cd->ad", {8, 8, 8, 8})));
  EXPECT_EQ(to_string(sliced(program, 256)), to_string(program));
}

TEST(SliceToFit, PrefersAnAxisOfTheResultAndTheLargestStep) {
  const GraphBuilder builder = einsum_of(problem_of("ab,bc,cd->ad", {30, 8, 8, 8}));
  const PlanRequest left_first = {.path = ContractionPath{{0, 1}, {2, 3}}};
  const Program program = sliced(ordered(builder, left_first), 10 * 8 * 4);
  ASSERT_EQ(loops_of(program).size(), 1);
  ASSERT_EQ(loops_of(program)[0].axes.size(), 1);
  EXPECT_EQ(loops_of(program)[0].axes[0].slice, 10);
  EXPECT_TRUE(slices_are_independent(program, loops_of(program)[0]));
  builder.check(program);
}

TEST(SliceToFit, FitsTheTetrahedronWithNoRepeatedWork) {
  const Program program = sliced(
      ordered(einsum_of(problem_of("ab,ac,ad,bc,bd,cd->", Dims(4, 300))), kEveryProductStored),
      16 << 20);
  ASSERT_EQ(loops_of(program).size(), 1);
  const Loop loop = loops_of(program)[0];
  for (size_t i = 0; i < loop.bodies[0].steps.size(); ++i) {
    if (loop.bodies[0].statement(i).extents.size() < 4) continue;
    for (const Loop::Axis& axis : loop.axes) EXPECT_GE(axis.statement_axis[i], 0);
  }
}

TEST(SliceToFit, SumsSlicesInDoubleAndThenAppliesTheEpilogue) {
  GraphBuilder builder = einsum_of(problem_of("ab,bc,ca->", {12, 12, 12}));
  ValueId& result = builder.graph.outputs[0];
  result = builder.apply(Pointwise::kAbs, {result});
  const Program program = sliced(ordered(builder), 100);
  ASSERT_EQ(loops_of(program).size(), 1);
  EXPECT_FALSE(slices_are_independent(program, loops_of(program)[0]));
  EXPECT_EQ(program.buffers.back().layout.dtype, DType::kFloat64);
  builder.check(program);
}

TEST(SliceToFit, HoistsWhatNoSliceChanges) {
  const GraphBuilder builder = einsum_of(problem_of("ab,bc,cd,de->ae", {200, 3, 3, 20, 3}));
  const PlanRequest request = {.path = ContractionPath{{0, 1}, {2, 3}, {4, 5}}};
  const Program program = sliced(ordered(builder, request), 300);
  ASSERT_EQ(loops_of(program).size(), 1);
  EXPECT_TRUE(std::holds_alternative<Loop>(program.steps.at(1)));
  builder.check(program);
}

TEST(SliceToFit, FitsRandomEinsumsInAFewElements) {
  std::mt19937 random(1);
  int loops = 0;
  for (int trial = 0; trial < 200; ++trial) {
    PathProblem problem = random_problem(random, 3 + trial % 6, 6, 5);
    problem.dtype = trial % 2 == 0 ? DType::kInt32 : DType::kFloat32;
    const GraphBuilder builder = einsum_of(problem);
    const Program whole = ordered(builder, kEveryProductStored);
    const Program program = sliced(whole, std::max<int64_t>(peak_bytes(whole) / 3, 32));
    builder.check(program);
    loops += static_cast<int>(loops_of(program).size());
  }
  EXPECT_GT(loops, 100);
}

TEST(SliceToFit, SlicesAttentionByRows) {
  GraphBuilder builder;
  const ValueId q = builder.input({24, 3});
  const ValueId scores = builder.matmul(q, builder.input({3, 24}));
  const ValueId top = builder.reduce(ops::ReduceMode::kMax, scores, 1);
  const ValueId p = builder.apply(Pointwise::kExp, {builder.apply(Pointwise::kSub, {scores, top})});
  const ValueId total = builder.reduce(ops::ReduceMode::kSum, p, 1);
  builder.output(
      builder.apply(Pointwise::kDiv, {builder.matmul(p, builder.input({24, 3})), total}));
  for (const int level : {1, 2}) {
    const Program program = sliced(ordered(builder, {.gopt_level = level}), 700);
    EXPECT_TRUE(slices_are_independent(program, loops_of(program).at(0)));
    builder.check(program);
  }
}

TEST(SliceToFit, GathersEveryKindOfFold) {
  using enum ops::ReduceMode;
  for (const DType dtype : {DType::kFloat64, DType::kInt8, DType::kInt64, DType::kUInt64}) {
    for (const auto mode : {kMax, kMin, kProduct}) {
      GraphBuilder builder;
      const ValueId left = builder.input({40, 2}, dtype);
      const ValueId product = builder.matmul(left, builder.input({2, 2}, dtype));
      builder.output(builder.reduce(mode, product, 0));
      builder.check(sliced(ordered(builder), 48));
    }
  }
}

TEST(SliceToFit, KeepsTheValueOfRandomProgramsOrRefuses) {
  std::mt19937 random(2);
  int fitted = 0;
  for (int trial = 0; trial < 300; ++trial) {
    GraphBuilder builder(trial);
    std::vector<ValueId> values = {builder.input({6, 6}, DType::kInt64),
                                   builder.input({6, 6}, DType::kInt64)};
    for (int i = 0; i < 2 + trial % 5; ++i) {
      const ValueId a = values.back();
      const ValueId b = values[draw(random, 0, static_cast<int>(values.size()) - 1)];
      const auto mode = draw(random, 0, 1) == 0 ? ops::ReduceMode::kMax : ops::ReduceMode::kSum;
      const std::array next = {
          builder.matmul(a, b), builder.matmul(builder.shuffle(a, {1, 0}), b),
          builder.apply(Pointwise::kMax, {a, b}),
          builder.apply(Pointwise::kSub, {b, builder.reduce(mode, a, draw(random, 0, 1))}),
          builder.reshape(builder.shuffle(builder.reshape(a, {4, 9}), {1, 0}), {6, 6})};
      values.push_back(next[draw(random, 0, 4)]);
    }
    builder.output(builder.reduce(ops::ReduceMode::kSum, values.back(), trial % 2));
    const Program whole = ordered(builder, {.gopt_level = 1 + trial % 2});
    try {
      builder.check(sliced(whole, peak_bytes(whole) * draw(random, 3, 9) / 10));
      ++fitted;
    } catch (const MemoryError& error) {
      EXPECT_NE(std::string(error.what()).find("memory_limit"), std::string::npos);
    }
  }
  EXPECT_GT(fitted, 50);
}

TEST(SliceToFit, RefusesALimitThatNothingMeets) {
  Program program = ordered(einsum_of(problem_of("ab,bc,cd->ad", {8, 8, 8, 8})));
  EXPECT_THROW(slice_to_fit(program, 3, named_target("zen3")), MemoryError);
}

}  // namespace
}  // namespace einjit::jit::testing
