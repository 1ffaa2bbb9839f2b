#include "jit/tuning/record.h"

#include <charconv>

#include "core/error.h"

namespace einjit::jit {
namespace {

// Takes a prefix and the number after it from the front of `text`.
template <class Number>
bool take(std::string_view& text, std::string_view prefix, Number& number, int base = 10) {
  if (!text.starts_with(prefix)) return false;
  const auto [end, error] = std::from_chars(text.begin() + prefix.size(), text.end(), number, base);
  if (error != std::errc()) return false;
  text.remove_prefix(end - text.begin());
  return true;
}

bool take_word(std::string_view& text, std::string_view word) {
  if (!text.starts_with(word)) return false;
  text.remove_prefix(word.size());
  return true;
}

}  // namespace

// FNV-1a.
uint64_t stable_digest(std::string_view bytes) {
  uint64_t digest = 0xcbf29ce484222325;
  for (const char byte : bytes) digest = (digest ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return digest;
}

std::string hexadecimal(uint64_t value) {
  std::string digits(16, '0');
  for (auto digit = digits.rbegin(); value != 0; ++digit, value /= 16) {
    *digit = "0123456789abcdef"[value % 16];
  }
  return digits;
}

std::string format_record(const TuningRecord& record) {
  std::string text = concat("einjit-tuning ", kTuningVersion, "\nproblem ",
                            hexadecimal(record.problem), "\npicks");
  for (const auto& [option, options] : record.picks) text += concat(" ", option, "/", options);
  return text + concat("\nchecksum ", hexadecimal(stable_digest(text)), "\n");
}

std::optional<TuningRecord> parse_record(std::string_view text) {
  TuningRecord record;
  std::string_view rest = text;
  int version = 0;
  if (!take(rest, "einjit-tuning ", version) || !take(rest, "\nproblem ", record.problem, 16) ||
      !take_word(rest, "\npicks")) {
    return std::nullopt;
  }
  for (TuningRecord::Pick pick; take(rest, " ", pick.option) && take(rest, "/", pick.options);) {
    if (pick.option < 0 || pick.option >= pick.options) return std::nullopt;
    record.picks.push_back(pick);
  }
  // This checks the version, the checksum and the end at once.
  if (format_record(record) != text) return std::nullopt;
  return record;
}

}  // namespace einjit::jit
