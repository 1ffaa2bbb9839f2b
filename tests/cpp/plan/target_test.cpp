#include <gtest/gtest.h>

#include "core/error.h"
#include "jit/compile.h"
#include "jit/engine.h"
#include "jit/tuning/tuning.h"
#include "tests/cpp/runtime/helpers.h"

namespace einjit::jit::testing {
namespace {

struct Problem {
  Problem(const char* equation, const std::vector<Dims>& shapes, int threads = 64)
      : graph(einsum_graph(bind_ranks(parse_equation(equation), std::nullopt), DType::kFloat32)) {
    for (const Dims& shape : shapes) request.inputs.push_back(dense_layout(graph->dtype, shape));
    request.threads = threads;
  }

  std::vector<StepReport> steps_on(const Target& target) const {
    Choices choices;
    return compile(*graph, request, target, choices)->steps();
  }

  GraphPtr graph;
  PlanRequest request;
};

std::string text_of(const std::vector<StepReport>& steps) {
  std::string text;
  for (const StepReport& step : steps)
    text += concat(step.kernel, step.parts.empty() ? "; " : concat(" (", text_of(step.parts), ")"));
  return text;
}

const Problem& product() {
  static const Problem problem("ik,kj->ij", {{2000, 1500}, {1500, 1800}});
  return problem;
}

TEST(Target, OneProcessPlansForSeveralMachines) {
  const StepReport zen3 = product().steps_on(named_target("zen3")).at(0);
  const StepReport icelake = product().steps_on(named_target("icelake")).at(0);
  const StepReport server = product().steps_on(named_target("server64")).at(0);
  EXPECT_NE(zen3.kernel, icelake.kernel);
  EXPECT_TRUE(zen3.kernel.ends_with("on 16 threads")) << zen3.kernel;
  EXPECT_TRUE(server.kernel.ends_with("on 64 threads")) << server.kernel;
  EXPECT_GT(zen3.estimated_seconds, 1.4 * icelake.estimated_seconds);
  EXPECT_GT(icelake.estimated_seconds, 2.5 * server.estimated_seconds);
  EXPECT_THROW(named_target("zen"), ValueError);
}

TEST(Target, APlanOwesNothingToTheConfiguration) {
  const Problem chain("bqd,bkd,bke->bqe", {{16, 200, 64}, {16, 200, 64}, {16, 200, 300}});
  for (const char* name : {"zen3", "icelake", "server64"}) {
    const std::string usual = text_of(chain.steps_on(named_target(name)));
    const ScopedConfig portable([](Config& changed) {
      changed.isa = Isa::kPortable;
      changed.backend = Backend::kPortable;
    });
    EXPECT_EQ(text_of(chain.steps_on(named_target(name))), usual);
  }
}

TEST(Target, CachesAndCostsDecideThePlan) {
  Target target = named_target("icelake");
  const std::string usual = text_of(product().steps_on(target));
  target.l2_bytes /= 8;
  EXPECT_NE(text_of(product().steps_on(target)), usual);
  target.costs.fork_cycles = 1e12;
  EXPECT_EQ(text_of(product().steps_on(target)).find("threads"), std::string::npos);
}

TEST(Target, RowsThatFillOneVectorAreNotItsLanes) {
  const Problem problem("mk,nk->mn", {{16, 768}, {768, 768}}, 2);
  const std::string kernel = problem.steps_on(named_target("icelake")).at(0).kernel;
  EXPECT_TRUE(kernel.starts_with("dot")) << kernel;
}

// Few rows, a long sum with a small result, and a chain with a short batch.
TEST(Target, ManyCoresAllHaveWork) {
  for (const Problem& problem :
       {Problem("ik,kj->ij", {{3, 4096}, {4096, 16384}}),
        Problem("ki,kj->ij", {{1 << 20, 40}, {1 << 20, 40}}),
        Problem("bqd,bkd,bke->bqe", {{3, 4000, 512}, {3, 4000, 512}, {3, 4000, 512}}),
        Problem("ij->i", {{2, 1 << 26}})}) {
    double work = 0;
    double serial = 0;
    double longest = 0;
    for (const StepReport& step : problem.steps_on(named_target("server64"))) {
      work += step.work_seconds;
      serial += step.serial_seconds;
      longest += step.estimated_seconds;
    }
    EXPECT_LT(serial, 0.01 * work) << problem.graph->equation;
    EXPECT_LT(longest, work / 40) << problem.graph->equation;
  }
}

// Release 0.1.0 wrote these files on a Zen 4, and ran these plans from them.
TEST(Target, TuningFilesOfTheFirstReleaseGiveThePlansThatTheyWereSavedFor) {
  struct Saved {
    Problem problem;
    std::string file;
    std::string plan;
  };
  const std::vector<Saved> results = {
      {{"nj,jk,nk->n", {{40009, 24}, {24, 40}, {40009, 40}}, 2},
       "einjit-tuning 1\nproblem 82a792e4223f01c2\npicks 0/4 6/8 0/2\nchecksum e05edb8fb36193ea\n",
       "45 slices on 2 threads (vector 24x16; vector 16, tiles of 256x24; )"},
      {{"bqd,bkd,bke->bqe", {{16, 200, 64}, {16, 200, 64}, {16, 200, 300}}, 2},
       "einjit-tuning 1\nproblem 2c05eef1244f7ae4\npicks 0/5 3/8 0/8\nchecksum a619d571c06269e1\n",
       "16 slices on 2 threads (vector 14x32, left packed, right packed; "
       "vector 9x48, left packed, right packed, tiles of 300x72x64; )"},
  };
  const TemporaryFolder folder;
  const ScopedConfig settings([&](Config& changed) { changed.cache_dir = folder.path(); });
  Target target = named_target("server64");
  target.name = "AMD EPYC";
  for (const auto& [problem, file, plan] : results) {
    folder.write(file.substr(file.find("problem ") + 8, 16) + ".v1.tuning", file);
    PlanRequest request = problem.request;
    request.gopt_level = 3;
    // A plan that seems this slow is never timed, so no code for the target runs here.
    target.costs.call_cycles = 1e12;
    EXPECT_EQ(text_of(compile_tuned(*problem.graph, request, target)->steps()), plan);
  }
}

}  // namespace
}  // namespace einjit::jit::testing
