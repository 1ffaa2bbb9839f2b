#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace einjit::jit {

// Copies position-independent code to pooled pages and seals them: no page is ever writable and
// executable at once. The code starts on a 64-byte boundary and lives as long as the pointer.
// Null where executable memory is refused.
std::shared_ptr<const void> install_code(std::span<const uint8_t> code);

// The memory that `bytes` of installed code occupies.
int64_t code_footprint(int64_t bytes);

// Returns the pages of freed code to the system.
void trim_code_memory();

// Whether a written page may be made executable, and whether it may stay writable as well.
bool can_seal_code();
bool can_write_running_code();

}  // namespace einjit::jit
