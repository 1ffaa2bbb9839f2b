#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "jit/ir/schedule.h"

namespace einjit::jit {

template <class Answer>
class Answers {
 public:
  // The question must state all that `find` depends on.
  template <class Find>
  const Answer& to(const std::string& question, Find find) {
    const auto known = answers_.find(question);
    return (known != answers_.end() ? known : answers_.emplace(question, find()).first)->second;
  }

 private:
  std::unordered_map<std::string, Answer> answers_;
};

// What the searches have found for one Target, so that a model's equal layers are planned once.
struct Memo {
  Answers<std::vector<Schedule>> schedules;
  Answers<Sizes> strides;
  Answers<double> loop_cycles;
};

}  // namespace einjit::jit
