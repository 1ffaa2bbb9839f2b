#include <algorithm>
#include <exception>

#include "jit/runtime/threads.h"

// threadpoolctl recognises a library by its symbols, and calls them through ctypes.
namespace einjit::jit {

extern "C" [[gnu::visibility("default")]] int einjit_get_num_threads() noexcept {
  // What it reads it later sets for the whole process, so this thread's own limit must not show.
  const int limit = exchange_thread_limit(0);
  int count = 0;
  try {
    count = num_threads();
  } catch (const std::exception&) {
    count = 1;  // The next call of einjit itself reports the bad variable.
  }
  exchange_thread_limit(limit);
  return count;
}

extern "C" [[gnu::visibility("default")]] void einjit_set_num_threads(int count) noexcept {
  set_num_threads(std::clamp(count, 1, kMaxThreads));
}

}  // namespace einjit::jit
