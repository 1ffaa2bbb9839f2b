// A call starts in the class that the rules give its sizes. Compiling for a class gives a plan, or
// a verdict on how to narrow it. Either is cached, so a call follows verdicts until it finds a
// plan.
#include "jit/classes/shared_plans.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <string>
#include <utility>

#include "core/error.h"
#include "jit/compile.h"
#include "jit/plan/class_plan.h"
#include "jit/runtime/cache.h"
#include "jit/runtime/float_mode.h"
#include "ops/transform.h"

namespace einjit::jit {
namespace {

using Remedy = ClassTooWide::Remedy;

// Keys hold the graph's address, so each entry keeps that from being reused.
struct Verdict {
  GraphPtr graph;
  std::shared_ptr<const SizeClass> sizes;
  ClassTooWide narrowing;
  std::string text;            // Of a variable's derivation.
  int classes_per_octave = 1;  // If more, in place of `narrowing`.
};
using VerdictPtr = std::shared_ptr<const Verdict>;

struct WorkTooLong {
  int classes_per_octave = 1;
};

struct Compiled {
  GraphPtr graph;
  std::shared_ptr<const ClassPlan> plan;
};

// The class that a call has come to.
class Whereabouts {
 public:
  Whereabouts(const Dims& values, const SizeRules& rules) : values_(values) {
    ranges_.reserve(values.size());
    for (const int64_t value : values) ranges_.push_back(rules.range_of(value));
  }

  bool is_open() const {
    return std::ranges::any_of(ranges_, [](SizeRange range) { return range.least < range.most; });
  }

  bool is_narrow() const { return is_narrow_; }

  void append_to(std::string& key) const {
    append_key(key, is_narrow_);
    append_key(key, ranges_);
    for (const auto& [verdict, offset] : derivations_) {
      append_key(key, verdict->text);
      append_key(key, offset);
    }
  }

  // A derivation has only the variables that were still free when it was found.
  Sizes variables_in(SizeClass& sizes) const {
    Sizes variables;
    for (int i = 0; i < std::ssize(ranges_); ++i)
      variables.push_back(sizes.variable(i, ranges_[i]));
    for (auto each = derivations_.rbegin(); each != derivations_.rend(); ++each) {
      const ClassTooWide& narrowing = each->verdict->narrowing;
      variables[std::countr_zero(narrowing.variables)] =
          substitute<Size>(narrowing.value, variables) + each->offset;
    }
    return variables;
  }

  void follow(const VerdictPtr& verdict) {
    // A condition that comes and goes with a size would split its range ever further.
    constexpr int kMostSplits = 4;
    const auto& [remedy, variables, value] = verdict->narrowing;
    const int first = std::countr_zero(variables);
    if (verdict->classes_per_octave > 1) {
      narrow(verdict->classes_per_octave);
    } else if (remedy == Remedy::kSplit && ++splits_ <= kMostSplits) {
      SizeRange& range = ranges_[first];
      range = values_[first] < value.most() ? SizeRange{range.least, value.most() - 1}
                                            : SizeRange{value.most(), range.most};
    } else if (remedy != Remedy::kDerive) {
      fix(variables);
    } else {
      derive(verdict, first);
    }
  }

 private:
  struct Derivation {
    VerdictPtr verdict;
    int64_t offset = 0;
  };

  // Sizes that are compared and differ by little, as a slice's end and its axis do, keep in step.
  void derive(const VerdictPtr& verdict, int variable) {
    constexpr int64_t kLargestOffset = 8;
    const auto& [remedy, variables, value] = verdict->narrowing;
    const int64_t offset = values_[variable] - substitute<int64_t>(value, values_);
    if (std::abs(offset) > kLargestOffset)
      return fix(variables | (value.is_open() ? value.form()->variables : 0));
    ranges_[variable] = {};
    derivations_.push_back({verdict, offset});
  }

  void narrow(int classes_per_octave) {
    is_narrow_ = true;
    for (size_t i = 0; i < ranges_.size(); ++i) {
      const auto [least, most] = SizeRules::narrow_range_of(values_[i], classes_per_octave);
      if (ranges_[i].most > 0)
        ranges_[i] = {std::max(least, ranges_[i].least), std::min(most, ranges_[i].most)};
    }
  }

  void fix(uint64_t variables) {
    for (size_t i = 0; i < ranges_.size(); ++i) {
      if ((variables >> i & 1U) != 0 && ranges_[i].most > 0) ranges_[i] = {values_[i], values_[i]};
    }
  }

  const Dims& values_;
  std::vector<SizeRange> ranges_;  // Empty for a variable that is derived.
  std::vector<Derivation> derivations_;
  int splits_ = 0;
  bool is_narrow_ = false;
};

// Gives a plan or a verdict, and caches it.
std::pair<std::shared_ptr<const void>, std::shared_ptr<const void>> try_class(
    const GraphPtr& graph, const Pattern& pattern, const Whereabouts& place, const Target& target,
    const std::string& key) {
  constexpr int64_t kVerdictBytes = 1024;
  const FloatModeScope standard(FE_DFL_ENV);
  const auto sizes = std::make_shared<SizeClass>();
  Verdict verdict = {graph, sizes, {.variables = ~uint64_t{0}}};
  try {
    const PlanRequest request = pattern.request_with(place.variables_in(*sizes));
    const auto plan = compile_class(*graph, request, target, [&](const Program& program) {
      const int classes = place.is_narrow() ? 1 : pattern.rules().classes_per_octave(program);
      if (classes > 1) throw WorkTooLong{classes};
    });
    plan->sizes = sizes;
    return {
        cache_insert(CacheKind::kClassPlan, key, std::make_shared<Compiled>(Compiled{graph, plan}),
                     plan->cached_bytes + bytes_of(*graph)),
        nullptr};
  } catch (const ClassTooWide& narrowing) {
    verdict.narrowing = narrowing;
    verdict.text = concat(narrowing.variables, '=', narrowing.value);
  } catch (const WorkTooLong& work) {
    verdict.classes_per_octave = work.classes_per_octave;
    verdict.text = "its work is long";
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    // Only the call's own sizes can tell whether it is wrong, and how.
    verdict.text = error.what();
  }
  if (is_debugging(1))
    debug_log(concat("a class of ", graph->name, " is too wide: ", verdict.text));
  return {nullptr,
          cache_insert(CacheKind::kVerdict, key, std::make_shared<Verdict>(std::move(verdict)),
                       kVerdictBytes + bytes_of(*graph))};
}

}  // namespace

PlanPtr shared_plan(const GraphPtr& graph, const PlanRequest& request, const SizeRules& rules,
                    const Target& target) {
  const Pattern pattern(request, rules);
  if (pattern.variables().empty()) return nullptr;
  std::string key;
  key.reserve(512);
  append_key(key, reinterpret_cast<uintptr_t>(graph.get()));
  append_key(key, request.varying_axes.has_value());
  pattern.append_to(key);
  const size_t pattern_bytes = key.size();
  for (Whereabouts place(pattern.variables(), rules); place.is_open(); key.resize(pattern_bytes)) {
    place.append_to(key);
    std::shared_ptr<const void> verdict = cache_find(CacheKind::kVerdict, key);
    std::shared_ptr<const void> compiled =
        verdict ? nullptr : cache_find(CacheKind::kClassPlan, key);
    if (!verdict && !compiled)
      std::tie(compiled, verdict) = try_class(graph, pattern, place, target, key);
    if (compiled)
      return plan_of(static_cast<const Compiled*>(compiled.get())->plan, {pattern.variables()});
    place.follow(std::static_pointer_cast<const Verdict>(verdict));
  }
  return nullptr;
}

}  // namespace einjit::jit
