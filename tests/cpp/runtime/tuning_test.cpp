#include <functional>
#include <random>
#include <thread>

#include "core/error.h"
#include "jit/runtime/system.h"
#include "jit/tuning/search.h"
#include "jit/tuning/stand_ins.h"
#include "jit/tuning/store.h"
#include "tests/cpp/runtime/helpers.h"

namespace einjit::jit::testing {
namespace {

class SimulatedPlan final : public Plan {
 public:
  explicit SimulatedPlan(double seconds) { summary_.estimated_seconds = seconds; }
  void run(char* const*, char* const*) const override {}
  std::vector<double> profile(char* const*, char* const*) const override { return {}; }
  std::vector<StepReport> steps() const override { return {}; }
};

// A machine on a simulated clock, whose plans take the time that `cost` gives for their choices.
class SimulatedBench final : public TestBench {
 public:
  SimulatedBench(std::function<double(Choices&)> cost, double noise, int seed = 0)
      : cost_(std::move(cost)), jitter_(1, 1 + noise), random_(seed) {}

  PlanPtr compile(Choices& choices) override {
    return std::make_shared<SimulatedPlan>(cost_(choices));
  }
  double time(const Plan& plan, int64_t runs) override {
    const double seconds = plan.summary().estimated_seconds * jitter_(random_);
    elapsed_ += seconds * runs;
    return seconds;
  }
  double elapsed_seconds() const override { return elapsed_; }

  std::vector<int> winning_picks() {
    const Contender start = compile_contender(*this, {});
    const auto winner = search_picks(*this, *start.plan, start);
    return winner ? winner->picks : std::vector<int>();
  }

 private:
  std::function<double(Choices&)> cost_;
  std::uniform_real_distribution<double> jitter_;
  std::mt19937 random_;
  double elapsed_ = 0;
};

TEST(TuningSearch, FindsTheBestPicksAndThoseTheyUncover) {
  SimulatedBench bench(
      [](Choices& choices) {
        double seconds = choices.pick(4, 1e-4) == 2 ? 0.8e-4 : 1e-4;
        const int second = choices.pick(3, 2e-4);
        if (second == 1) throw MemoryError("too large");
        if (second == 2) seconds *= choices.pick(2, 1e-4) == 1 ? 0.5 : 0.8;
        return seconds;
      },
      0.03);
  EXPECT_EQ(bench.winning_picks(), (std::vector{2, 2, 1}));
}

TEST(TuningSearch, NoiseDoesNotMakeAWinner) {
  for (int seed = 0; seed < 20; ++seed) {
    SimulatedBench bench([](Choices& choices) { return choices.pick(30, 1) > 0 ? 1.01e-4 : 1e-4; },
                         0.1, seed);
    EXPECT_TRUE(bench.winning_picks().empty());
  }
}

TEST(TuningSearch, SpendsItsBudgetWhereMostIsAtStake) {
  SimulatedBench bench(
      [](Choices& choices) {
        choices.pick(100000, 0.01);
        return choices.pick(2, 0.1) == 1 ? 0.05 : 0.1;
      },
      0.01);
  EXPECT_EQ(bench.winning_picks(), (std::vector{0, 1}));
  EXPECT_LE(bench.elapsed_seconds(), kLongestBudget);
}

TEST(TuningStandIns, HonourStridesAndMisalignment) {
  const std::vector<Layout> layouts = {{DType::kFloat32, {3, 4}, {-101, 8}, false, false}};
  const StandIns arrays(layouts);
  const char* first = arrays.pointers()[0];
  EXPECT_EQ(first[-202], first[27]);
  EXPECT_GE(StandIns::bytes_for(layouts), 230);
}

const TuningRecord kRecord{0xabc, {{0, 1}, {12, 30}}};

TEST(TuningRecord, AnyDamageIsNoticed) {
  const std::string text = format_record(kRecord);
  EXPECT_EQ(parse_record(text), kRecord);
  for (size_t at = 0; at < text.size(); ++at) {
    std::string changed = text;
    changed[at] ^= 1;
    EXPECT_EQ(parse_record(changed), std::nullopt);
    EXPECT_EQ(parse_record(text.substr(0, at)), std::nullopt);
  }
}

class TuningStore : public ::testing::Test {
 protected:
  TuningStore() {
    warnings = 0;
    set_warning_handler([](std::string_view) { ++warnings; });
  }
  ~TuningStore() override { set_warning_handler(nullptr); }

  static inline std::atomic<int> warnings;
  TemporaryFolder folder_;
  ScopedConfig settings_{[this](Config& changed) { changed.cache_dir = folder_.path() + "/a/b"; }};
};

TEST_F(TuningStore, ACorruptFileWarnsOnceAndIsReplaced) {
  EXPECT_EQ(load_record(kRecord.problem), std::nullopt);
  save_record(kRecord);
  EXPECT_EQ(load_record(kRecord.problem), kRecord);
  EXPECT_EQ(warnings, 0);
  folder_.write("a/b/0000000000000abc.v1.tuning", "nonsense");
  for (int i = 0; i < 2; ++i) EXPECT_EQ(load_record(kRecord.problem), std::nullopt);
  save_record(kRecord);
  EXPECT_EQ(load_record(kRecord.problem), kRecord);
  EXPECT_EQ(warnings, 1);
}

TEST_F(TuningStore, AnUnwritableFolderWarnsOnce) {
  folder_.write("a", "a file where the folder should be");
  for (int i = 0; i < 2; ++i) save_record(kRecord);
  EXPECT_EQ(load_record(kRecord.problem), std::nullopt);
  EXPECT_EQ(warnings, 1);
}

TEST_F(TuningStore, ConcurrentWritersNeverShowAPartialFile) {
  const auto rewrite = [](size_t picks) {
    for (int i = 0; i < 100; ++i) {
      save_record({7, std::vector<TuningRecord::Pick>(picks)});
      EXPECT_TRUE(load_record(7));
    }
  };
  {
    const std::jthread other(rewrite, 2000);
    rewrite(3);
  }
  EXPECT_EQ(warnings, 0);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(config().cache_dir), {}), 1);
}

}  // namespace
}  // namespace einjit::jit::testing
