#include <map>

#include "core/error.h"
#include "tests/cpp/path/networks.h"

namespace einjit::jit::testing {
namespace {

// What the executor must hold at one time.
int64_t peak_bytes(const Program& program) {
  struct Life {
    int first = -1;
    int last = -1;
  };
  std::map<int, Life> lives;
  for (int i = 0; i < program.statements.size(); ++i) {
    const auto use = [&](const Access& access) {
      if (program.buffers[access.buffer].role != Buffer::Role::kTemporary) return;
      lives.try_emplace(access.buffer, Life{i}).first->second.last = i;
    };
    for_each_read(program.statements[i], use);
    use(program.statements[i].output);
  }
  Dims alive(program.statements.size());
  for (auto [buffer, life] : lives) {
    Layout layout = program.buffers[buffer].layout;
    for (const Slicing& slicing : program.slicings) {
      if (life.last < slicing.first || life.first >= slicing.last) continue;
      if (life.first < slicing.first || life.last >= slicing.last) {
        life = {std::min(life.first, slicing.first), std::max(life.last, slicing.last - 1)};
        continue;
      }
      for (const IndexTerm& term : program.statements[life.first].output.terms) {
        for (const Slicing::Axis& axis : slicing.axes) {
          if (axis.statement_axis[life.first - slicing.first] == term.axis) {
            layout.shape[term.dim] = axis.step;
          }
        }
      }
    }
    for (int i = life.first; i <= life.last; ++i) {
      alive[i] += element_count(layout.shape) * item_size(layout.dtype);
    }
  }
  return alive.empty() ? 0 : std::ranges::max(alive);
}

Program sliced(Program program, int64_t bytes) {
  slice_to_fit(program, bytes);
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
  ASSERT_EQ(program.slicings.size(), 1);
  ASSERT_EQ(program.slicings[0].axes.size(), 1);
  EXPECT_EQ(program.slicings[0].axes[0].step, 10);
  EXPECT_TRUE(program.slicings[0].independent);
  builder.check(program);
}

TEST(SliceToFit, FitsTheTetrahedronWithNoRepeatedWork) {
  const Program program =
      sliced(ordered(einsum_of(problem_of("ab,ac,ad,bc,bd,cd->", Dims(4, 300)))), 16 << 20);
  ASSERT_EQ(program.slicings.size(), 1);
  const Slicing& slicing = program.slicings[0];
  for (int i = slicing.first; i < slicing.last; ++i) {
    if (program.statements[i].extents.size() < 4) continue;
    for (const Slicing::Axis& axis : slicing.axes) {
      EXPECT_GE(axis.statement_axis[i - slicing.first], 0);
    }
  }
}

TEST(SliceToFit, SumsSlicesInDoubleAndThenAppliesTheEpilogue) {
  GraphBuilder builder = einsum_of(problem_of("ab,bc,ca->", {12, 12, 12}));
  ValueId& result = builder.graph.outputs[0];
  result = builder.apply(Pointwise::kAbs, {result});
  const Program program = sliced(ordered(builder), 100);
  ASSERT_EQ(program.slicings.size(), 1);
  EXPECT_FALSE(program.slicings[0].independent);
  EXPECT_EQ(program.buffers.back().layout.dtype, DType::kFloat64);
  builder.check(program);
}

TEST(SliceToFit, HoistsWhatNoSliceChanges) {
  const GraphBuilder builder = einsum_of(problem_of("ab,bc,cd,de->ae", {200, 3, 3, 20, 3}));
  const PlanRequest request = {.path = ContractionPath{{0, 1}, {2, 3}, {4, 5}}};
  const Program program = sliced(ordered(builder, request), 300);
  ASSERT_EQ(program.slicings.size(), 1);
  EXPECT_EQ(program.slicings[0].first, 1);
  builder.check(program);
}

TEST(SliceToFit, FitsRandomEinsumsInAFewElements) {
  std::mt19937 random(1);
  int slicings = 0;
  for (int trial = 0; trial < 200; ++trial) {
    PathProblem problem = random_problem(random, 3 + trial % 6, 6, 5);
    problem.dtype = trial % 2 == 0 ? DType::kInt32 : DType::kFloat32;
    const GraphBuilder builder = einsum_of(problem);
    const Program whole = ordered(builder);
    const Program program = sliced(whole, std::max<int64_t>(peak_bytes(whole) / 3, 32));
    builder.check(program);
    slicings += static_cast<int>(program.slicings.size());
  }
  EXPECT_GT(slicings, 100);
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
    EXPECT_TRUE(program.slicings.at(0).independent);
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
  EXPECT_THROW(slice_to_fit(program, 3), MemoryError);
}

}  // namespace
}  // namespace einjit::jit::testing
