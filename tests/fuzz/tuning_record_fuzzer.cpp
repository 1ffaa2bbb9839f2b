#include <cstdlib>

#include "core/error.h"
#include "jit/tuning/record.h"

namespace {

void check(std::string_view text) {
  const auto record = einjit::jit::parse_record(text);
  if (!record) return;
  if (einjit::jit::format_record(*record) != text) std::abort();
  for (const auto& [option, options] : record->picks) {
    if (option < 0 || option >= options) std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using einjit::concat;
  using namespace einjit::jit;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  check(text);
  // Again as the picks of an otherwise sound file, since mutation will not find a checksum.
  const std::string body =
      concat("einjit-tuning ", kTuningVersion, "\nproblem ", hexadecimal(size), "\npicks", text);
  check(concat(body, "\nchecksum ", hexadecimal(stable_digest(body)), "\n"));
  return 0;
}
