#include "jit/tuning/store.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>
#include <system_error>

#include "core/error.h"
#include "jit/runtime/config.h"
#include "jit/runtime/sync.h"
#include "jit/runtime/system.h"

namespace einjit::jit {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kLargestFile = 4 << 20;

constinit Lazy<std::set<std::string>> reported_troubles;

void warn_once(std::string_view trouble, const std::string& message) {
  std::string key = concat(trouble, config().cache_dir);
  {
    const Lock lock(LockName::kConfig);
    if (!reported_troubles.get().insert(std::move(key)).second) return;
  }
  warn(message);
}

// Releases that share a folder keep their formats apart by the name.
fs::path file_of(uint64_t problem) {
  return fs::path(config().cache_dir) /
         concat(hexadecimal(problem), ".v", kTuningVersion, ".tuning");
}

std::error_code replace_file(const fs::path& path, std::string_view text) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) return error;
  // Process numbers alone repeat between the machines and containers that may share the folder.
  const fs::path unfinished = concat(path.string(), ".", getpid(), "-", std::random_device()());
  std::ofstream file(unfinished);
  file << text;
  file.close();
  if (!file) error = {errno, std::generic_category()};
  if (!error) fs::rename(unfinished, path, error);
  if (error) unlink(unfinished.c_str());
  return error;
}

}  // namespace

std::optional<TuningRecord> load_record(uint64_t problem) {
  if (config().cache_dir.empty()) return std::nullopt;
  const fs::path path = file_of(problem);
  std::error_code error;
  if (!fs::exists(path, error)) return std::nullopt;
  const uintmax_t size = fs::file_size(path, error);
  if (!error && size <= kLargestFile) {
    auto record = parse_record(read_system_file(path));
    if (record && record->problem == problem) return record;
  }
  warn_once("damaged", concat("the tuning file ", path.string(),
                              " is corrupt or unreadable, so its problem is tuned again"));
  return std::nullopt;
}

void save_record(const TuningRecord& record) {
  const std::string& folder = config().cache_dir;
  if (folder.empty()) {
    warn_once("homeless", "tuning results are not saved: set EINJIT_CACHE_DIR to a folder");
  } else if (const auto error = replace_file(file_of(record.problem), format_record(record))) {
    warn_once("unwritable",
              concat("tuning results cannot be saved in ", folder, " (", error.message(),
                     "): set EINJIT_CACHE_DIR to a writable folder"));
  }
}

}  // namespace einjit::jit
