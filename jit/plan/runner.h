#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "jit/kernel/kernel.h"
#include "jit/schedule/task.h"

namespace einjit::jit {

// Which slice a step runs on, and which it last ran on with the same scratch memory, if any.
struct Turn {
  int64_t slice = 0;
  int64_t previous = -1;

  bool continues(int64_t period) const {
    return previous >= 0 && period > 1 && slice / period == previous / period;
  }
};

// How a step's work is spread over threads, in shares of all of it.
struct Spread {
  int threads = 1;
  double serial = 1;   // What one thread does while the others wait.
  double longest = 1;  // What the busiest does.
};

// A step, compiled and given one call's sizes. It keeps its state in the scratch memory that it is
// given.
class Runner {
 public:
  virtual ~Runner() = default;

  virtual void run(char* const* buffers, char* scratch, Turn turn) const = 0;

  int64_t scratch_bytes = 0;
  bool keeps_state = false;  // Whether it reuses what it packed for an earlier slice.
  int64_t cached_bytes = 0;
  Backend backend = Backend::kPortable;
  Spread spread;
  std::string description;
};

using RunnerPtr = std::shared_ptr<const Runner>;

RunnerPtr make_runner(const Call& call, const std::vector<Buffer>& buffers);
RunnerPtr make_runner(const Check& check, const std::vector<Buffer>& buffers, const Target& target);

// A few pointers on the stack, or more on the heap.
class PointerArray {
 public:
  explicit PointerArray(size_t size) : heap_(size > kInline ? size : 0) {}
  char** data() { return heap_.empty() ? inline_.data() : heap_.data(); }

 private:
  static constexpr size_t kInline = 96;
  std::array<char*, kInline> inline_;  // NOLINT(*-member-init): filling it would cost every call.
  std::vector<char*> heap_;
};

}  // namespace einjit::jit
