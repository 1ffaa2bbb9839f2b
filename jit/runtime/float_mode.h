#pragma once

#include <cfenv>

namespace einjit::jit {

// A thread's rounding direction, and whether it flushes subnormal numbers to zero.
inline std::fenv_t current_float_mode() {
  std::fenv_t mode;
  std::fegetenv(&mode);
  return mode;
}

// While it lives, this thread computes in `mode`. FE_DFL_ENV is the standard one.
class FloatModeScope {
 public:
  explicit FloatModeScope(const std::fenv_t* mode) { std::fesetenv(mode); }
  ~FloatModeScope() { std::fesetenv(&outer_); }
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;

 private:
  std::fenv_t outer_ = current_float_mode();
};

}  // namespace einjit::jit
