#include "jit/runtime/config.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>
#include <forward_list>
#include <utility>

#include "core/error.h"
#include "jit/runtime/cache.h"
#include "jit/runtime/code_memory.h"
#include "jit/runtime/sync.h"
#include "jit/runtime/system.h"

namespace einjit::jit {
namespace {

using Names = std::array<std::string_view, 3>;
constexpr Names kBackendNames = {"xbyak", "onednn", "portable"};
constexpr Names kIsaNames = {"portable", "avx2", "avx512"};
constexpr int64_t kDefaultCacheBytes = int64_t{1} << 30;
constexpr int64_t kMostVerbose = 4;

// Replaced configurations are kept, because callers hold references to them.
constinit Lazy<std::forward_list<Config>> history;
constinit std::atomic<const Config*> current = nullptr;
constinit Lazy<std::vector<std::string>> folders;
constinit std::atomic<void (*)(std::string_view)> warning_handler = nullptr;
constinit std::atomic<bool> refusal_reported = false;

template <class Choice>
std::optional<Choice> read_choice(const char* variable, const Names& names) {
  const auto value = environment(variable);
  if (!value) return std::nullopt;
  const auto same_letter = [](unsigned char a, char b) { return std::tolower(a) == b; };
  for (size_t i = 0; i < names.size(); ++i) {
    if (std::ranges::equal(*value, names[i], same_letter)) return static_cast<Choice>(i);
  }
  throw ValueError(concat(variable, " must be ", names[0], ", ", names[1], " or ", names[2],
                          ", not '", *value, "'"));
}

int64_t read_number(const char* variable, std::optional<int64_t> (*parse)(std::string_view),
                    const char* expected, int64_t fallback) {
  const auto value = environment(variable);
  if (!value) return fallback;
  if (const auto number = parse(*value)) return *number;
  throw ValueError(concat(variable, " must be ", expected, ", not '", *value, "'"));
}

std::string read_cache_dir() {
  if (const auto folder = environment("EINJIT_CACHE_DIR")) return *folder;
  if (const auto folder = environment("XDG_CACHE_HOME")) return *folder + "/einjit";
  if (const auto folder = environment("HOME")) return *folder + "/.cache/einjit";
  return "";
}

Config read_config() {
  const Isa cap = read_choice<Isa>("EINJIT_ISA", kIsaNames).value_or(Isa::kAvx512);
  const int64_t debug = read_number("EINJIT_DEBUG", parse_count, "a level from 0 to 4", 0);
  return {
      .backend = read_choice<Backend>("EINJIT_BACKEND", kBackendNames),
      .isa = std::min(cap, cpu().widest_isa),
      .cache_bytes = read_number("EINJIT_CACHE_BYTES", parse_bytes,
                                 "a number of bytes, such as 1000000 or 512M", kDefaultCacheBytes),
      .cache_dir = expand_home(read_cache_dir()),
      .debug = static_cast<int>(std::min(debug, kMostVerbose))};
}

void publish(const Config& replacement) {
  const Lock lock(LockName::kConfig);
  current.store(&history.get().emplace_front(replacement), std::memory_order_release);
}

void fall_back_to_portable(Config settings) {
  settings.isa = Isa::kPortable;
  publish(settings);
  if (refusal_reported.exchange(true)) return;
  warn(
      "this process may not create executable memory, so einjit runs its slower portable "
      "kernels; set EINJIT_ISA=portable to silence this warning");
}

void print_line(std::string_view prefix, std::string_view line) {
  std::fprintf(stderr, "%.*s%.*s\n", static_cast<int>(prefix.size()), prefix.data(),
               static_cast<int>(line.size()), line.data());
}

}  // namespace

std::string_view name_of(Backend backend) { return kBackendNames[static_cast<int>(backend)]; }
std::string_view name_of(Isa isa) { return kIsaNames[static_cast<int>(isa)]; }

const Config& config() {
  if (const Config* known = current.load(std::memory_order_acquire)) return *known;
  const Config settings = read_config();
  const bool generates_code =
      settings.isa != Isa::kPortable && settings.backend != Backend::kPortable;
  if (generates_code && !can_seal_code()) {
    fall_back_to_portable(settings);
  } else {
    publish(settings);
  }
  return *current.load(std::memory_order_acquire);
}

void set_config(const Config& replacement) {
  publish(replacement);
  cache_clear();
}

void note_executable_memory_refused() {
  if (config().isa != Isa::kPortable) fall_back_to_portable(config());
}

void add_library_folder(std::string folder) {
  const Lock lock(LockName::kConfig);
  folders.get().push_back(std::move(folder));
}

std::vector<std::string> library_folders() {
  const Lock lock(LockName::kConfig);
  return folders.get();
}

void debug_log(std::string_view line) { print_line("einjit: ", line); }

void warn(std::string_view message) {
  if (const auto handler = warning_handler.load()) {
    try {
      handler(message);
      return;
    } catch (const std::exception& failure) {
      print_line("einjit: the warning handler failed: ", failure.what());
    }
  }
  print_line("einjit: warning: ", message);
}

void set_warning_handler(void (*handler)(std::string_view message)) {
  warning_handler.store(handler);
}

}  // namespace einjit::jit
