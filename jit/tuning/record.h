#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace einjit::jit {

inline constexpr int kTuningVersion = 1;

// The outcome of one search. With no picks, it says that level 2's plan won.
struct TuningRecord {
  struct Pick {
    int option = 0;
    int options = 1;  // Tells when a newer compiler offers other choices.

    bool operator==(const Pick&) const = default;
  };

  uint64_t problem = 0;  // A digest. Any picks give a correct plan, so a collision is harmless.
  std::vector<Pick> picks;

  bool operator==(const TuningRecord&) const = default;
};

// The same in every process and release.
uint64_t stable_digest(std::string_view bytes);
std::string hexadecimal(uint64_t value);

std::string format_record(const TuningRecord& record);
// Accepts exactly what `format_record` writes.
std::optional<TuningRecord> parse_record(std::string_view text);

}  // namespace einjit::jit
