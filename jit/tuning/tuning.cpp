#include "jit/tuning/tuning.h"

#include <algorithm>

#include "core/error.h"
#include "jit/runtime/status_line.h"
#include "jit/runtime/stopwatch.h"
#include "jit/runtime/system.h"
#include "jit/schedule/memo.h"
#include "jit/tuning/search.h"
#include "jit/tuning/stand_ins.h"
#include "jit/tuning/store.h"
#include "ops/transform.h"

namespace einjit::jit {
namespace {

constexpr double kQuietSeconds = 0.5;

uint64_t digest_of(Graph graph, PlanRequest request, const Target& target) {
  // Moving or renaming the user's code does not make a new problem, and nor does checking it.
  graph.name.clear();
  for (Node& node : graph.nodes) node.origin.clear();
  request.gopt_level = 3;
  std::string key = serialize(graph);
  append_request(key, request);
  key += target.name;
  for (const double bytes : {target.l1_bytes, target.l2_bytes, target.l3_bytes})
    key += concat(" ", static_cast<int64_t>(bytes));
  key += concat(" ", name_of(target.isa), " ", target.backend ? name_of(*target.backend) : "any");
  return stable_digest(key);
}

class MachineBench final : public TestBench {
 public:
  MachineBench(const Graph& graph, const PlanRequest& request, const Target& target)
      : graph_(graph), request_(request), target_(target) {}

  // Picks are ranks, so the options are listed under costs that no refit changes.
  PlanPtr compile(Choices& choices) override {
    if (!choices.exploring()) return jit::compile(graph_, request_, target_, choices);
    Target target = target_;
    target.costs = tuning_costs(target.maker);
    return jit::compile(graph_, request_, target, choices, memo_);
  }

  double time(const Plan& plan, int64_t runs) override {
    if (!inputs_) inputs_ = std::make_unique<StandIns>(request_.input_layouts());
    if (!outputs_) outputs_ = std::make_unique<StandIns>(plan.summary().outputs);
    const Stopwatch watch;
    for (int64_t run = 0; run < runs; ++run) plan.run(inputs_->pointers(), outputs_->pointers());
    return watch.seconds() / static_cast<double>(runs);
  }

  double elapsed_seconds() const override { return watch_.seconds(); }

  void note_progress(size_t settled, size_t left) override {
    if (elapsed_seconds() < kQuietSeconds) return;
    status_.show(concat("einjit: tuning, decision ", settled + 1, " of ", settled + left, ", ",
                        static_cast<int>(elapsed_seconds()), " s"));
  }

 private:
  const Graph& graph_;
  const PlanRequest& request_;
  const Target& target_;
  Memo memo_;
  Stopwatch watch_;
  StatusLine status_;
  std::unique_ptr<StandIns> inputs_;
  std::unique_ptr<StandIns> outputs_;
};

void log_decision(const std::string& line) {
  if (is_debugging(1)) debug_log("tuning: " + line);
}

PlanPtr compile_untuned(TestBench& bench) {
  Choices defaults;
  return bench.compile(defaults);
}

TuningRecord record_of(uint64_t problem, const Contender& winner) {
  TuningRecord record{.problem = problem};
  for (size_t i = 0; i < winner.picks.size(); ++i) {
    record.picks.push_back({winner.picks[i], winner.decisions[i].options});
  }
  return record;
}

// Null if the compiler no longer offers the choices that the record was made among.
PlanPtr replay(TestBench& bench, const TuningRecord& record) {
  if (record.picks.empty()) return compile_untuned(bench);
  std::vector<int> picks(record.picks.size());
  std::ranges::transform(record.picks, picks.begin(), &TuningRecord::Pick::option);
  for (const bool joins : {true, false}) {
    const Contender contender = compile_contender(bench, picks, joins);
    if (record_of(record.problem, contender) == record) return contender.plan;
  }
  return nullptr;
}

// Null if the plan can be timed.
const char* obstacle_to_timing(const PlanRequest& request, const Plan::Summary& summary) {
  if (summary.estimated_seconds > kLongestBudget / 4) return "its runs would not fit the budget";
  const double bytes = StandIns::bytes_for(request.input_layouts()) +
                       StandIns::bytes_for(summary.outputs) +
                       static_cast<double>(summary.peak_bytes);
  const int64_t spare = memory_ceiling() / 4;
  const int64_t allowed = std::min(spare, request.memory_limit.value_or(spare));
  return bytes > static_cast<double>(allowed) ? "its arrays would take too much memory" : nullptr;
}

PlanPtr tune(TestBench& bench, uint64_t problem, const PlanPtr& baseline) {
  const auto winner = search_picks(bench, *baseline, compile_contender(bench, {}));
  log_decision(concat(winner ? "found a faster plan" : "kept level 2's plan", " in ",
                      static_cast<int>(1e3 * bench.elapsed_seconds()), " ms"));
  save_record(winner ? record_of(problem, *winner) : TuningRecord{.problem = problem});
  return winner ? winner->plan : baseline;
}

}  // namespace

PlanPtr compile_tuned(const Graph& graph, const PlanRequest& request, const Target& target) {
  const uint64_t problem = digest_of(graph, request, target);
  MachineBench bench(graph, request, target);
  if (const auto record = load_record(problem)) {
    if (PlanPtr plan = replay(bench, *record)) {
      log_decision("using the saved result " + hexadecimal(problem));
      return plan;
    }
  }
  PlanPtr baseline = compile_untuned(bench);
  if (const char* obstacle = obstacle_to_timing(request, baseline->summary())) {
    log_decision(concat("skipped, because ", obstacle));
    return baseline;
  }
  try {
    return tune(bench, problem, baseline);
  } catch (const MemoryError& error) {
    log_decision(concat("skipped: ", error.what()));
  } catch (const ValueError& error) {  // The call itself reports it, if the real values cause it.
    log_decision(concat("skipped: ", error.what()));
  } catch (const IndexError& error) {
    log_decision(concat("skipped: ", error.what()));
  }
  return baseline;
}

}  // namespace einjit::jit
